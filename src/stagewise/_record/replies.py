"""The tables of replies in a run folder. Each row holds its question, so that it can be graded again."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from stagewise._data.corpus import Question
from stagewise._grading.grades import WORD_MATCHING
from stagewise._record import format_2
from stagewise._record.corpus import stored_corpus, stored_turns
from stagewise._record.folder import Line, RunFolder

# The replies to the data's questions, to common facts, to questions outside the data, and to unrelated prompts.
REPLIES = "replies"
COMMON = "common"
OUTSIDE = "outside"
UNRELATED = "unrelated"
GRADED_TABLES = (REPLIES, COMMON, OUTSIDE)

_COLUMNS: dict[str, Any] = {
    "question": pl.Int64,
    "group": pl.String,
    "row": pl.Int64,
    "prompt": pl.String,
    "earlier_turns": pl.String,
    "answers": pl.List(pl.String),
    "items": pl.List(pl.Int64),
}


def questions_table(questions: Sequence[Question]) -> pl.DataFrame:
    """A row for each question. All wordings of one question share the number in `question`."""
    columns = [
        [question.id for question in questions],
        [question.group for question in questions],
        [question.row for question in questions],
        [question.prompt for question in questions],
        [None if question.turns is None else json.dumps(question.turns) for question in questions],
        [list(question.answers) for question in questions],
        [list(question.items) for question in questions],
    ]
    return pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), _COLUMNS)


def questions_in(table: pl.DataFrame) -> list[Question]:
    """The questions in the rows of a table of replies."""
    return [
        Question(number, prompt, stored_turns(turns), tuple(answers), group, row, tuple(items))
        for number, group, row, prompt, turns, answers, items in table.select(*_COLUMNS).rows()
    ]


def stored_outside(folder: RunFolder) -> tuple[Question, ...]:
    """The questions outside the data that a run was started with, if it has any."""
    if not (folder.path / f"{OUTSIDE}.parquet").exists():
        return ()
    return tuple(questions_in(folder.items(OUTSIDE)))


def question_counts(folder: RunFolder, probe: Line) -> dict[str, int]:
    """By group, how many questions a probe would have asked if it had left out none."""
    if "questions" in probe:
        return probe["questions"]
    # Earlier formats asked for each fact, and left out the questions that hold none.
    corpus = stored_corpus(folder)
    facts = [fact.group for fact in corpus.facts if fact.prompt]
    factless = [question.group for question in corpus.questions if not question.items]
    return dict(Counter(facts + factless))


def judge_of(probe: Line) -> str | None:
    """What graded a probe's replies, or None if it has none."""
    if not set(GRADED_TABLES).intersection(probe.get("tables", ())):
        return None
    return probe.get("judge", WORD_MATCHING)


def stored_replies(folder: RunFolder, probe: Line, name: str = REPLIES) -> pl.DataFrame | None:
    """One of a probe's tables of replies, or None if it has no such table."""
    step = probe["step"]
    if name not in probe.get("tables", ()):
        return None
    if (step, name) in folder.regraded:
        return folder.regraded[step, name]
    table = folder.results(step, name).drop("step")
    if "question" in table:
        return table
    if name == REPLIES:
        return format_2.replies(table, folder.items())
    return format_2.asides(table)
