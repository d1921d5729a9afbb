"""Recall through an endpoint: as a score, or as a run folder to compare with others."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from stagewise._analysis.displayed import Displayed
from stagewise._analysis.evidence import Gated
from stagewise._analysis.gate import evidence_of_replies
from stagewise._analysis.recall import (
    Graded,
    Recall,
    graded_of,
    grades_by_item,
    recall_by,
    replies_to_read,
    with_factless_questions,
)
from stagewise._analysis.served import NO_SPLIT
from stagewise._data.corpus import TRAINED, Corpus
from stagewise._data.costs.outside import outside_questions
from stagewise._data.sources import Data
from stagewise._errors import InputError
from stagewise._grading.grader import grader_for
from stagewise._models.endpoint import Endpoint
from stagewise._options.config import Config
from stagewise._paths import PathLike
from stagewise._phrasing import count
from stagewise._probes.interface import Description, Measurement, Moment, Probe, measure_all
from stagewise._probes.recorder import Recorder
from stagewise._progress import progress_bar
from stagewise._record.corpus import corpus_record, digest, items_table
from stagewise._record.folder import FINISHED
from stagewise._record.opening import choose_folder
from stagewise._record.replies import OUTSIDE, REPLIES, questions_table
from stagewise._report.scores import facts_glance
from stagewise._text.thoughts import NO_REPLY


@dataclass(frozen=True)
class ServedScore(Recall, Gated, Graded, Displayed):
    """A server's score: the recall of the trained questions (or else of the first group), and the details."""

    groups: dict[str, Recall]
    kinds: dict[str, Recall]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)
    replies: pl.DataFrame = field(repr=False, compare=False)


class ServedProbe(Probe):
    """Asks a server the data's questions, and those outside the data."""

    def __init__(self, endpoint: Endpoint, data: Data, judge: PathLike | None, outside: Sequence[str]) -> None:
        if not (isinstance(data, Corpus) and data.questions):
            raise InputError("An endpoint can only be asked questions. Give facts that have prompts, or --questions.")
        self.endpoint = endpoint
        self.data = data
        self.items = items_table(data.facts)
        self.outside = outside_questions(data, outside)
        self.grader = grader_for(judge)
        self._unanswered = 0  # of the questions outside the data

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about the data, and about how the server answered."""
        notes = [*self.data.notes]
        if any(question.turns is None for question in self.data.questions):
            notes.append(
                "Prompts that are no chats were sent to /completions. Most servers take them as they are, but Ollama "
                "puts them into its chat template. --chat sends them as chats."
            )
        if "temperature" in self.endpoint.refused:
            notes.append("The server refuses a temperature of 0, so its replies are sampled, and may differ next time.")
        facts_in_passages = sum(not fact.prompt for fact in self.data.facts)
        if facts_in_passages:
            notes.append(f"Facts in passages, which cannot be asked for: {facts_in_passages:,}.")
        if self.endpoint.reused:
            replies = count(self.endpoint.reused, "reply", "replies")
            notes.append(f"{replies} came from an earlier try. If the server's model has changed since, ask again.")
        if self._unanswered:
            questions = count(self._unanswered, "question")
            notes.append(f"The server gave an empty reply or an error for {questions} outside the data.")
        return tuple(notes)

    def describe(self) -> Description:
        origin, files = corpus_record(replace(self.data, notes=self.notes), self.items, digest(self.data))
        return Description(manifest={"data": origin, "judge": self.grader.name}, files=files)

    def measure(self, at: Moment) -> Measurement:
        questions = [*self.data.questions, *self.outside]
        with self.endpoint.replies(self.data, questions, at.advance) as replies:
            graded = self.grader.graded(questions_table(questions).hstack(replies))
        tables = {REPLIES: graded.head(len(self.data.questions))}
        if self.outside:
            tables[OUTSIDE] = graded.tail(len(self.outside))
            self._unanswered = len(tables[OUTSIDE].filter(pl.col("reply").is_in(["", NO_REPLY])))
        return Measurement({"judge": self.grader.name, "questions": self.data.question_counts}, tables)


def _asked(probe: ServedProbe, progress: bool) -> Measurement:
    """Ask the server every question, and return the graded replies."""
    with progress_bar("Asking", 1, progress) as bar:
        return measure_all([probe], Moment(0, thorough=True, advance=bar.reach))


def score_served(probe: ServedProbe, progress: bool) -> ServedScore:
    """Ask the server, and return its recall. Nothing is written."""
    tables = _asked(probe, progress).tables
    graded = graded_of(probe.grader.name, tables[REPLIES], tables.get(OUTSIDE))
    main_group = TRAINED if TRAINED in graded.recall else next(iter(graded.recall))
    facts = probe.items.join(grades_by_item(tables[REPLIES]), on="item", maintain_order="left")
    model = f"{probe.endpoint.model} at {probe.endpoint.address}"
    return ServedScore(
        **vars(graded.recall[main_group]),
        **vars(graded),
        groups=graded.recall,
        kinds=recall_by(facts.filter(group=main_group), "kind"),
        notes=(*probe.notes, NO_SPLIT),
        table=with_factless_questions(facts, tables[REPLIES]),
        replies=replies_to_read(tables.values()),
        glance=facts_glance(graded, {}),
        evidence=(evidence_of_replies(model, graded, probe.data.question_counts),),
    )


def record_served(probe: ServedProbe, config: Config, progress: bool) -> Path:
    """Ask the server, and write a run folder. It is always a new one, since the server's model may have changed."""
    measured = _asked(probe, progress)
    path = choose_folder(None, "served")
    settings = {"model": probe.endpoint.model, "endpoint": probe.endpoint.address}
    with closing(Recorder(path)) as recorder:
        recorder.open([probe], source="served", made_by="report", settings=settings, device="the server's")
        config.save(path)
        recorder.add(0, measured)
        recorder.add_event(0, FINISHED)
    return path
