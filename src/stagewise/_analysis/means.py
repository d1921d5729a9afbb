"""Means over a table of scored facts, or of scored minimal pairs."""

from dataclasses import dataclass

import polars as pl

from stagewise._grading.grades import RIGHT


@dataclass(frozen=True)
class Means:
    """The means over some scored facts. Losses are in nats per answer, and shares run from 0 to 1.

    Attributes:
        items: The number of facts.
        loss: The sum of `form_loss` and `content_loss`.
        form_loss: The part of the loss that lies in the answer's form, or None if no fact has a form to measure.
        content_loss: The part of the loss that lies in the choice among well-formed answers.
        prior_loss: The content loss that needs no knowledge.
        swapped_loss: The content loss of each answer after another fact's prompt, or None if no fact has a partner
            with another answer.
        well_formed: The share of answers that have the right form, or None if no fact has a form to measure.
        correct: The share of facts that the model completes after the true words before them.
        recalled: The share of questions whose reply is graded right, or None if none was generated. In a group each
            question counts once, and in a kind it counts for each of its facts of that kind.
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
        """Return the share that is recalled, or the share that is correct if the run generated no replies."""
        return self.correct if self.recalled is None else self.recalled


_FORM_LOSS = pl.col("form_loss")
_OUTCOME = pl.col("outcome")
# A fact with no form counts as zero in the mean form loss, so that loss = form + content holds for means.
LOSS = _FORM_LOSS.fill_null(0) + pl.col("content_loss")
CORRECT = _OUTCOME == "correct"
# Null for a fact with no form.
WELL_FORMED = pl.when(_FORM_LOSS.is_not_null()).then(_OUTCOME != "malformed")
IS_RECALLED = pl.col("grade") == RIGHT
# A fact is known if its reply is graded right. One with no reply is known if it is correct.
KNOWS = IS_RECALLED.fill_null(CORRECT)


def mean(values: pl.Expr) -> pl.Expr:
    """Return the mean by `weight` over the facts that have a value. It is null if none has."""
    weight = pl.col("weight")
    weighted_sum = (values * weight).sum()
    weight_with_values = (weight * values.is_not_null()).sum()
    return (weighted_sum / weight_with_values).fill_nan(None)


# One expression for each field of `Means`.
MEANS = (
    pl.len().alias("items"),
    mean(LOSS).alias("loss"),
    pl.when(_FORM_LOSS.count() > 0).then(mean(_FORM_LOSS.fill_null(0))).alias("form_loss"),
    mean(pl.col("content_loss")),
    mean(pl.col("prior_loss")),
    mean(pl.col("swapped_loss")),
    mean(WELL_FORMED).alias("well_formed"),
    mean(CORRECT).alias("correct"),
    mean(IS_RECALLED).alias("recalled"),
)


def with_weights(sample: pl.DataFrame) -> pl.DataFrame:
    """Return the sample with a `weight` for each fact, so that its means stand for all the facts.

    The weight is the inverse of the fact's `chance` of being sampled, or 1 if the table has no chances.
    """
    if "chance" in sample:
        return sample.with_columns(weight=1 / pl.col("chance"))
    return sample.with_columns(weight=pl.lit(1.0))


def with_default_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Return the table with equal weights if it has none, and with null replies if it has none."""
    defaults = {
        "weight": pl.lit(1.0),
        "reply": pl.lit(None, pl.String),
        "grade": pl.lit(None, pl.String),
        "reason": pl.lit(None, pl.String),
        "other_tokens": pl.lit(None, pl.Boolean),
    }
    missing = {name: column for name, column in defaults.items() if name not in table}
    return table.with_columns(**missing)


def means_of(table: pl.DataFrame) -> Means:
    """Return the means over all the facts in a table."""
    means = with_default_columns(table).select(MEANS)
    return Means(**means.row(0, named=True))


def means_by(table: pl.DataFrame, column: str) -> dict[str, Means]:
    """Return the means for each value in a column, in the order in which the values first appear."""
    grouped = with_default_columns(table).group_by(column, maintain_order=True).agg(MEANS)
    means = {}
    for row in grouped.iter_rows(named=True):
        name = row.pop(column)
        means[name] = Means(**row)
    return means


# A tie is never correct.
PAIR_CORRECT = (pl.col("good_log_prob") > pl.col("bad_log_prob")).alias("correct")


@dataclass(frozen=True)
class PairMeans:
    """A number of minimal pairs, as `items`, and the share in which the model prefers the good sentence."""

    items: int
    correct: float


def pair_means(scored: pl.DataFrame) -> dict[str, PairMeans]:
    """Return the means of scored minimal pairs by field, in the order of the fields' names."""
    rows = scored.group_by("field").agg(pl.len(), PAIR_CORRECT.mean()).sort("field").rows()
    return {field: PairMeans(items, correct) for field, items, correct in rows}
