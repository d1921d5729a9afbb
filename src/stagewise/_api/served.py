"""Recall through an endpoint: as a score, or as a run folder to compare with others."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from stagewise._analysis.evidence import Gated
from stagewise._analysis.gate import evidence_of_answers
from stagewise._analysis.means import IS_RECALLED
from stagewise._analysis.served import NO_SPLIT, Recall, recall_by
from stagewise._data.corpus import TRAINED, Corpus
from stagewise._data.sources import Data
from stagewise._errors import InputError
from stagewise._probes.interface import Description, Measurement, Moment, Probe, measure_all
from stagewise._probes.recorder import Recorder
from stagewise._progress import progress_bar
from stagewise._record.corpus import corpus_record, digest, items_table
from stagewise._record.folder import FINISHED
from stagewise._record.opening import choose_folder
from stagewise._scoring.endpoint import Endpoint


@dataclass(frozen=True)
class ServedScore(Recall, Gated):
    """The recall of the trained facts (of the first group, if there are none), and the details."""

    groups: dict[str, Recall]
    kinds: dict[str, Recall]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


class ServedProbe(Probe):
    def __init__(self, endpoint: Endpoint, data: Data) -> None:
        if not (isinstance(data, Corpus) and any(fact.prompt for fact in data.facts)):
            raise InputError("An endpoint can only be asked questions. Give facts that have prompts, or --questions.")
        notes = [*data.notes]
        if any(fact.prompt and fact.turns is None for fact in data.facts):
            notes.append("Prompts that are no chats were sent to /completions as they are. --chat sends them as chats.")
        if passages := sum(not fact.prompt for fact in data.facts):
            notes.append(f"Facts in passages, which cannot be asked for: {passages:,}.")
        self.endpoint, self.data, self.items = endpoint, replace(data, notes=tuple(notes)), items_table(data.facts)

    def describe(self) -> Description:
        origin, files = corpus_record(self.data, self.items, digest(self.data))
        return Description(manifest={"data": origin}, files=files)

    def measure(self, at: Moment) -> Measurement:
        return Measurement(tables={"replies": self.endpoint.replies(self.data, at.advance)})


def _asked(probe: ServedProbe, progress: bool) -> Measurement:
    with progress_bar("Asking", 1, progress) as bar:
        return measure_all([probe], Moment(0, True, bar.reach))


def score_served(endpoint: Endpoint, data: Data, progress: bool) -> ServedScore:
    probe = ServedProbe(endpoint, data)
    table = probe.items.join(_asked(probe, progress).tables["replies"], on="item", maintain_order="left")
    groups = recall_by(table, "group")
    main = TRAINED if TRAINED in groups else next(iter(groups))
    kinds, notes = recall_by(table.filter(group=main), "kind"), (*probe.data.notes, NO_SPLIT)
    model = f"{endpoint.model} at {endpoint.address}"
    evidence = evidence_of_answers(model, groups, probe.items, table)
    table = table.with_columns(recalled=IS_RECALLED)
    return ServedScore(groups[main].items, groups[main].recalled, groups, kinds, notes, table, evidence=(evidence,))


def record_served(endpoint: Endpoint, data: Data, progress: bool) -> Path:
    """Always in a new folder, since nothing tells whether the server's model has changed."""
    measured, path = _asked(probe := ServedProbe(endpoint, data), progress), choose_folder(None, "served")
    settings = {"model": endpoint.model, "endpoint": endpoint.address}
    with closing(Recorder(path)) as recorder:
        recorder.open([probe], source="served", made_by="report", settings=settings, device="the server's")
        recorder.add(0, measured)
        recorder.add_event(0, FINISHED)
    return path
