"""Shares of correct minimal pairs."""

from dataclasses import dataclass

import polars as pl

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
