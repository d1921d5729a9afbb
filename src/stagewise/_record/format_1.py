"""Read a folder of format 1 as the current format. Nothing on disk is changed."""

from dataclasses import replace

import polars as pl

from stagewise._data.corpus import REWORDED, Fact
from stagewise._data.finding.wordings import fact_ids
from stagewise._data.formats.rows import Row
from stagewise._record.folder import Line, RunFolder
from stagewise._record.manifest import GENERAL_LOSS, Manifest

_NO_EDIT = {"name": None, "drop": False, "layers": None, "control": None}


def manifest(old: Manifest) -> Manifest:
    """Return a manifest of format 1 with what the current format would have recorded."""
    if old.source == "pairs" and old.pairs:  # they were stored beside an empty set of facts
        pairs = replace(old.pairs, digest=old.origin.digest)
        return replace(old, data=None, pairs=pairs)
    data = old.data
    if data is not None:
        # Format 1 recorded this only in a note.
        too_few_facts = any("holds too little factual content" in note for note in data.notes)
        data = replace(data, too_few_facts=too_few_facts)
    return replace(old, data=data, measures={"general_loss": GENERAL_LOSS})


def with_ids(facts: list[Fact]) -> list[Fact]:
    """Give the facts the ids that format 1 did not store. A rewording takes its original's."""
    originals = [fact for fact in facts if fact.group != REWORDED]
    ids = fact_ids([_row_of(fact) for fact in originals])
    id_by_place = {fact.place: fact_id for fact, fact_id in zip(originals, ids, strict=True)}
    return [replace(fact, id=id_by_place[fact.place]) for fact in facts]


def _row_of(fact: Fact) -> Row:
    return Row(
        number=fact.row,
        prompt=fact.prompt,
        answers=fact.answers,
        kind=fact.kind,
        subject=fact.subject,
        reworded=(),
        held_out=False,
        turns=fact.turns,
        reply=fact.reply,
    )


class EditsAsSteps(RunFolder):
    """A spectrum's folder, in which the edits were stored as steps, after the unedited model at step 0."""

    def probes(self) -> list[Line]:
        """Return the probe of the unedited model alone, with the number of edits whose results were not finite."""
        if not self.lines:
            return []
        not_finite = sum(event["event"] == "not_finite" for event in self.events)
        return [self.lines[0] | {"not_finite": not_finite}]

    def table(self, name: str) -> pl.DataFrame | None:
        """Read a further table. That of the edits is put together from the results at all the steps."""
        if name != "edits" or not self.manifest.data:
            return super().table(name)
        parts = []
        for line in self.lines:
            edit = line.get("edit", _NO_EDIT)
            edit_columns = pl.DataFrame([edit]).select("layers", "control", band="name", dropped="drop")
            parts.append(edit_columns.join(self.results(line["step"]), how="cross"))
        return pl.concat(parts, how="vertical_relaxed")
