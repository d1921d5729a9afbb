"""Means over a table of scored facts, or of scored minimal pairs."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Means:
    """Losses are in nats per answer, and shares run from 0 to 1.

    `form_loss` and `well_formed` are None when no fact has a form to measure, and `swapped_loss` when no
    fact has a partner with another answer.
    """

    items: int
    loss: float
    form_loss: float | None
    content_loss: float
    prior_loss: float
    swapped_loss: float | None
    well_formed: float | None
    correct: float


_form, _outcome = pl.col("form_loss"), pl.col("outcome")
# A fact with no form counts as zero in the mean form loss, so that loss = form + content holds for means.
LOSS = _form.fill_null(0) + pl.col("content_loss")
CORRECT = _outcome == "correct"
# Null for a fact with no form.
WELL_FORMED = pl.when(_form.is_not_null()).then(_outcome != "malformed")
MEANS = (
    pl.len().alias("items"),
    LOSS.mean().alias("loss"),
    pl.when(_form.count() > 0).then(_form.fill_null(0).mean()).alias("form_loss"),
    pl.col("content_loss", "prior_loss", "swapped_loss").mean(),
    WELL_FORMED.mean().alias("well_formed"),
    CORRECT.mean().alias("correct"),
)


def means_of(table: pl.DataFrame) -> Means:
    return Means(**table.select(MEANS).row(0, named=True))


def means_by(table: pl.DataFrame, column: str) -> dict[str, Means]:
    rows = table.group_by(column, maintain_order=True).agg(MEANS).iter_rows(named=True)
    return {row.pop(column): Means(**row) for row in rows}


# A tie is never correct.
PAIR_CORRECT = (pl.col("good_log_prob") > pl.col("bad_log_prob")).alias("correct")


@dataclass(frozen=True)
class PairMeans:
    items: int
    correct: float


def pair_means(scored: pl.DataFrame) -> dict[str, PairMeans]:
    """By field, in the order of their names."""
    rows = scored.group_by("field").agg(pl.len(), PAIR_CORRECT.mean()).sort("field").rows()
    return {field: PairMeans(*means) for field, *means in rows}
