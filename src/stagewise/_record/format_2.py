"""Read the replies of format 2 as the current format holds them. Nothing on disk is changed.

Format 2 had a row for each fact, graded by matching words. Those rows and their figures stand, until the replies are
graded again.
"""

import polars as pl

from stagewise._data.datasets.builtin import common_knowledge
from stagewise._grading.grades import RIGHT, WRONG

# The reason for each grade that format 2 could give.
_REASONS = {
    "recalled": "It has the answer's words.",
    "hedged": "It has the answer's words, and a rival answer.",
    "other": "It has another answer of the same kind.",
    "none": "It has no answer of this kind.",
}
_GRADE_COLUMNS = {
    "grade": pl.when(grade="recalled").then(pl.lit(RIGHT)).otherwise(pl.lit(WRONG)),
    "reason": pl.col("grade").replace_strict(_REASONS, return_dtype=pl.String),
}


def replies(table: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Return the replies to the data's facts, each of which is taken as a question of its own."""
    questions = items.select(
        "item",
        "group",
        "row",
        "prompt",
        "earlier_turns",
        "answers",
        pl.col("^(sampled|chance)$"),  # those of the two that the table has
        question="fact" if "fact" in items else "row",
        items=pl.concat_list("item"),
    )
    answered = questions.join(table, on="item", maintain_order="left").drop("item")
    return answered.with_columns(**_GRADE_COLUMNS)


def other_replies(table: pl.DataFrame) -> pl.DataFrame:
    """Return the replies to common facts, or to unrelated prompts.

    Only the first true answer of each was stored, so a common fact's answers are looked up again.
    """
    answers_by_prompt = dict(common_knowledge())
    answers = []
    for prompt, stored_answer in table["prompt", "answer"].rows():
        answers.append(list(answers_by_prompt.get(prompt, [stored_answer])))
    return table.select(
        "prompt",
        "reply",
        question="item",
        answers=pl.Series(answers, dtype=pl.List(pl.String)),
        stated=pl.col("grade").is_in(["recalled", "hedged"]),
        **_GRADE_COLUMNS,
    )
