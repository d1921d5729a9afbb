"""Whether a tuned model is fit to use, and which of its steps is the best."""

from typing import Literal, NamedTuple

import polars as pl

from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED

# The shares of each group that a model must recall to be fit for use.
ENOUGH = {TRAINED: 0.9, REWORDED: 0.8, QUESTIONS: 0.8}
# Recall that is this close to the best is as good.
AS_GOOD = 0.02

Fitness = Literal["unknown", "unfit", "trained_wording", "untested", "fit"]


def fitness_of(known: dict[str, float], trusted: bool, guessing: bool) -> Fitness:
    """`known` has each group's share that the model gets right."""
    if not trusted:
        return "unknown"
    if guessing or known[TRAINED] < ENOUGH[TRAINED]:
        return "unfit"
    if not (others := [group for group in (REWORDED, QUESTIONS) if group in known]):
        return "untested"
    return "fit" if all(known[group] >= ENOUGH[group] for group in others) else "trained_wording"


class Best(NamedTuple):
    """A step's `recall` of the sample's `items`, beside that of the last step, and each one's general loss."""

    step: int
    recall: float
    last_recall: float
    items: int
    among: int
    general: float | None
    last_general: float | None


def best_of(curves: pl.DataFrame, general: dict[int, float]) -> Best | None:
    """Of the steps whose recall is as good as any, the one with the least general loss, or else the last.

    Recall is the mean of the shares of the trained facts, the reworded ones and the questions.
    None if no step recalls any.
    """
    asked = curves.filter(pl.col("group").is_in(ENOUGH))
    steps = asked.group_by("step").agg(pl.mean("recalled"), pl.sum("items")).sort("step")
    recall = dict(steps["step", "recalled"].rows())
    if len(recall) < 2 or not (most := max(recall.values())):
        return None
    good, last = [step for step, share in recall.items() if share >= most - AS_GOOD], max(recall)
    best = min(good, key=lambda step: (round(general.get(step, 0), 2), -step))
    return Best(best, recall[best], recall[last], steps["items"][0], len(recall), general.get(best), general.get(last))
