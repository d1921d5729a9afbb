"""Means over a table of scored facts, or of scored minimal pairs."""

from dataclasses import dataclass

import polars as pl

from stagewise._grading.grades import RIGHT


@dataclass(frozen=True)
class Means:
    """Losses are in nats per answer, and shares run from 0 to 1.

    `form_loss` and `well_formed` are None when no fact has a form to measure, and `swapped_loss` when no
    fact has a partner with another answer. `correct` is the share of facts that the model completes after the true
    words before them. `recalled` is the share of questions whose reply is graded right, or None if none was
    generated. In a group each question counts once, and in a kind it counts for each of its facts of that kind.
    """

    items: int
    loss: float
    form_loss: float | None
    content_loss: float
    prior_loss: float
    swapped_loss: float | None
    well_formed: float | None
    correct: float
    recalled: float | None

    @property
    def known(self) -> float:
        """The share that is recalled. A run from before replies were generated has only the share that is correct."""
        return self.correct if self.recalled is None else self.recalled


_form, _outcome = pl.col("form_loss"), pl.col("outcome")
# A fact with no form counts as zero in the mean form loss, so that loss = form + content holds for means.
LOSS = _form.fill_null(0) + pl.col("content_loss")
CORRECT = _outcome == "correct"
# Null for a fact with no form.
WELL_FORMED = pl.when(_form.is_not_null()).then(_outcome != "malformed")
IS_RECALLED = pl.col("grade") == RIGHT
KNOWS = IS_RECALLED.fill_null(CORRECT)


def mean(values: pl.Expr) -> pl.Expr:
    """By `weight`, over the facts that have a value."""
    weight = pl.col("weight")
    return ((values * weight).sum() / (weight * values.is_not_null()).sum()).fill_nan(None)


MEANS = (
    pl.len().alias("items"),
    mean(LOSS).alias("loss"),
    pl.when(_form.count() > 0).then(mean(_form.fill_null(0))).alias("form_loss"),
    *(mean(pl.col(name)) for name in ("content_loss", "prior_loss", "swapped_loss")),
    mean(WELL_FORMED).alias("well_formed"),
    mean(CORRECT).alias("correct"),
    mean(IS_RECALLED).alias("recalled"),
)


def weighted(sample: pl.DataFrame) -> pl.DataFrame:
    """Weigh a sample's facts so that its means stand for all of them."""
    return sample.with_columns(weight=1 / pl.col("chance") if "chance" in sample else pl.lit(1.0))


def completed(table: pl.DataFrame) -> pl.DataFrame:
    """With equal weights and no replies, unless it has its own."""
    nothing = pl.lit(None, pl.String)
    usual = {"weight": pl.lit(1.0), "reply": nothing, "grade": nothing, "reason": nothing}
    usual["other_tokens"] = pl.lit(None, pl.Boolean)
    return table.with_columns(**{name: column for name, column in usual.items() if name not in table})


def means_of(table: pl.DataFrame) -> Means:
    return Means(**completed(table).select(MEANS).row(0, named=True))


def means_by(table: pl.DataFrame, column: str) -> dict[str, Means]:
    rows = completed(table).group_by(column, maintain_order=True).agg(MEANS).iter_rows(named=True)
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
