"""The rows of a report's table of what the model said."""

from typing import Any

import polars as pl

from stagewise._analysis.means import IS_RECALLED, KNOWS
from stagewise._analysis.sources import SourceFinder
from stagewise._data.corpus import GROUPS, QUESTIONS

MAX_TABLE_ROWS = 5000
# In a passage, at most this many characters before a fact are shown.
MAX_LEAD = 120
# Format 1 kept end-of-text markers.
_END_MARKER = r"<\|\w+\|>|</s>|<eos>|<end_of_turn>"
_COLUMNS = ("prompt", "lead", "kind", "group", "known", "answer_in_prompt", "reply", "grade", "reason", "answers")


def answers_to_show(history: pl.DataFrame, last: pl.DataFrame, replies: pl.DataFrame | None) -> list[dict[str, Any]]:
    """Return a row for each question, and for each fact that was not asked for. Wrong ones come first.

    A row that is one fact also has what the model `said` in its place, at each step at which that changed.

    Args:
        history: The scored facts at each probe.
        last: The scored facts at the last probe.
        replies: The last probe's replies, if it has any.
    """
    rows = last.with_columns(knows=KNOWS)
    if replies is not None:
        rows = _with_whole_questions(rows, replies)
    shown = _choose_and_order(rows)
    said_by_item = _changes_by_item(history.join(shown, on="item", how="semi"))

    columns = list(_COLUMNS)
    if "file" in shown:
        shown = _with_places_in_documents(shown)
        columns.append("where")

    answers = []
    for row in shown.iter_rows(named=True):
        answer = {column: row[column] for column in columns}
        answer["said"] = said_by_item.get(row["item"], [])
        answers.append(answer)
    return answers


def with_sources(answers: list[dict[str, Any]], find_source: SourceFinder) -> list[dict[str, Any]]:
    """Return the rows, with a `source` in the documents for each of the user's own questions that has one."""
    rows = []
    for row in answers:
        source = find_source(row["prompt"], row["answers"][0]) if row["group"] == QUESTIONS else None
        rows.append(row | {"source": source._asdict()} if source else row)
    return rows


def _with_whole_questions(facts: pl.DataFrame, replies: pl.DataFrame) -> pl.DataFrame:
    """Give each question that holds several facts, or none, one row in place of the rows of its facts."""
    questions = replies.filter(pl.col("items").list.len() != 1)
    facts_in_questions = questions.select(item="items").explode("item")
    other_facts = facts.join(facts_in_questions, on="item", how="anti", maintain_order="left")
    question_rows = questions.select(
        "prompt", "group", "answers", "reply", "grade", "reason", "sampled", knows=IS_RECALLED
    )
    rows = pl.concat([other_facts, question_rows], how="diagonal_relaxed")
    is_question = pl.col("item").is_null()
    return rows.with_columns(lead=pl.when(is_question).then(pl.lit("")).otherwise("lead"))


def _choose_and_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that fit in the table, in the order in which it shows them."""
    # Probed facts have the fullest history, and mistakes are what a reader looks for.
    sampled_first = ~pl.col("sampled")
    chosen = rows.sort("knows", sampled_first, maintain_order=True).head(MAX_TABLE_ROWS)
    group_order = pl.col("group").replace_strict(GROUPS, range(len(GROUPS)))
    return chosen.sort("knows", group_order, sampled_first, "item", maintain_order=True)


def _with_places_in_documents(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the file and line `where` each fact lies, and shorten the text before a fact in a passage."""
    is_long = pl.col("lead").str.len_chars() > MAX_LEAD
    is_in_passage = pl.col("prompt") == ""
    shortened = "…" + pl.col("lead").str.tail(MAX_LEAD)
    lead = pl.when(is_long & is_in_passage).then(shortened).otherwise("lead")
    return rows.with_columns(lead=lead, where=pl.format("{}, line {}", "file", "line"))


def _changes_by_item(history: pl.DataFrame) -> dict[int, list[list[Any]]]:
    """Return, by item, the step, outcome and text of each answer that differs from the one before it."""
    said_without_markers = pl.col("said").str.replace_all(_END_MARKER, "")
    answers = history.sort("step").select("item", "step", "outcome", said_without_markers)
    changes: dict[int, list[list[Any]]] = {}
    previous_answers: dict[int, tuple[str, str]] = {}
    for item, step, outcome, said in answers.rows():
        if previous_answers.get(item) != (outcome, said):
            changes.setdefault(item, []).append([step, outcome, said])
            previous_answers[item] = (outcome, said)
    return changes
