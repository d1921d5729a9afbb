"""The rows of a report's table of what the model said."""

from typing import Any

import polars as pl

from stagewise._analysis.means import IS_RECALLED, KNOWS
from stagewise._data.corpus import GROUPS

MAX_ANSWERS = 5000
MAX_LEAD = 120
# Format 1 kept end-of-text markers.
_MARKER = r"<\|\w+\|>|</s>|<eos>|<end_of_turn>"
_COLUMNS = ("prompt", "lead", "kind", "group", "known", "answer_in_prompt", "reply", "grade", "reason", "answers")


def answers_to_show(history: pl.DataFrame, last: pl.DataFrame, replies: pl.DataFrame | None) -> list[dict[str, Any]]:
    """A row for each question, and for each fact that was not asked for. Wrong ones come first.

    A row that is one fact also has what the model `said` in its place, at each step at which that changed.

    Args:
        history: The scored facts at each probe.
        last: The scored facts at the last probe.
        replies: The last probe's replies, if it has any.
    """
    rows = last.with_columns(knows=KNOWS)
    if replies is not None:
        whole = replies.filter(pl.col("items").list.len() != 1)
        facts_in_them = whole.select(item="items").explode("item")
        whole = whole.select("prompt", "group", "answers", "reply", "grade", "reason", "sampled", knows=IS_RECALLED)
        rows = pl.concat(
            [rows.join(facts_in_them, on="item", how="anti", maintain_order="left"), whole], how="diagonal_relaxed"
        )
        rows = rows.with_columns(lead=pl.when(pl.col("item").is_null()).then(pl.lit("")).otherwise("lead"))

    # Probed facts have the fullest history, and mistakes are what a reader looks for.
    shown = rows.sort("knows", ~pl.col("sampled"), maintain_order=True).head(MAX_ANSWERS)
    group_order = pl.col("group").replace_strict(GROUPS, range(len(GROUPS)))
    shown = shown.sort("knows", group_order, ~pl.col("sampled"), "item", maintain_order=True)
    said = _changes(history.join(shown, on="item", how="semi"))

    columns = list(_COLUMNS)
    if "file" in shown:
        is_long = pl.col("lead").str.len_chars() > MAX_LEAD
        lead = pl.when(is_long, prompt="").then("…" + pl.col("lead").str.tail(MAX_LEAD)).otherwise("lead")
        shown = shown.with_columns(lead=lead, where=pl.format("{}, line {}", "file", "line"))
        columns.append("where")
    return [
        {column: row[column] for column in columns} | {"said": said.get(row["item"], [])}
        for row in shown.iter_rows(named=True)
    ]


def _changes(history: pl.DataFrame) -> dict[int, list[list[Any]]]:
    """By item, the step, outcome and text of each answer that differs from the one before it."""
    answers = history.sort("step").select("item", "step", "outcome", pl.col("said").str.replace_all(_MARKER, ""))
    changes_by_item: dict[int, list[list[Any]]] = {}
    for item, step, *answer in answers.rows():
        changes = changes_by_item.setdefault(item, [])
        if not changes or changes[-1][1:] != answer:
            changes.append([step, *answer])
    return changes_by_item
