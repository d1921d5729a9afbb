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
SEARCH = "search"  # what keyword search finds for the questions on documents
GRADED_TABLES = (REPLIES, COMMON, OUTSIDE, SEARCH)

_QUESTION_SCHEMA: dict[str, Any] = {
    "question": pl.Int64,
    "group": pl.String,
    "row": pl.Int64,
    "prompt": pl.String,
    "earlier_turns": pl.String,
    "answers": pl.List(pl.String),
    "items": pl.List(pl.Int64),
}


def questions_table(questions: Sequence[Question]) -> pl.DataFrame:
    """Return a row for each question. All wordings of one question share the number in `question`."""
    columns = {
        "question": [question.id for question in questions],
        "group": [question.group for question in questions],
        "row": [question.row for question in questions],
        "prompt": [question.prompt for question in questions],
        "earlier_turns": [None if question.turns is None else json.dumps(question.turns) for question in questions],
        "answers": [list(question.answers) for question in questions],
        "items": [list(question.items) for question in questions],
    }
    return pl.DataFrame(columns, _QUESTION_SCHEMA)


def questions_in_table(table: pl.DataFrame) -> list[Question]:
    """Return the questions in the rows of a table of replies."""
    rows = table.select(*_QUESTION_SCHEMA).iter_rows(named=True)
    return [_question_in(row) for row in rows]


def _question_in(row: dict[str, Any]) -> Question:
    return Question(
        id=row["question"],
        prompt=row["prompt"],
        turns=stored_turns(row["earlier_turns"]),
        answers=tuple(row["answers"]),
        group=row["group"],
        row=row["row"],
        items=tuple(row["items"]),
    )


def stored_outside_questions(folder: RunFolder) -> tuple[Question, ...]:
    """Return the questions outside the data that a run was started with, if it has any."""
    if not (folder.path / f"{OUTSIDE}.parquet").exists():
        return ()
    return tuple(questions_in_table(folder.items(OUTSIDE)))


def question_counts(folder: RunFolder, probe: Line) -> dict[str, int]:
    """Return, by group, how many questions a probe would have asked if it had left out none."""
    if "questions" in probe:
        return probe["questions"]
    # Earlier formats asked for each fact, and left out the questions that hold none.
    corpus = stored_corpus(folder)
    counts = Counter(fact.group for fact in corpus.facts if fact.prompt)
    counts.update(question.group for question in corpus.questions if not question.items)
    return dict(counts)


def judge_of(probe: Line) -> str | None:
    """Return what graded a probe's replies, or None if it has none."""
    tables = probe.get("tables", ())
    if not any(name in tables for name in GRADED_TABLES):
        return None
    return probe.get("judge", WORD_MATCHING)


def stored_replies(folder: RunFolder, probe: Line, name: str = REPLIES) -> pl.DataFrame | None:
    """Return one of a probe's tables of replies, or None if it has no such table."""
    step = probe["step"]
    if name not in probe.get("tables", ()):
        return None
    if (step, name) in folder.regraded:
        return folder.regraded[step, name]
    table = folder.results(step, name).drop("step")
    if "question" in table:  # which earlier formats did not have
        return table
    if name == REPLIES:
        return format_2.replies(table, folder.items())
    return format_2.other_replies(table)
