"""Decide whether a tuned model is fit to use, and which of its steps is the best."""

from typing import Literal, NamedTuple

import polars as pl

from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED

# The shares of each group that a model must recall to be fit for use.
ENOUGH = {TRAINED: 0.9, REWORDED: 0.8, QUESTIONS: 0.8}
# Recall that is this close to the best is as good.
AS_GOOD = 0.02
# General losses that agree to this many decimal places are as good as each other.
_LOSS_PLACES = 2

# From the worst to the best.
Fitness = Literal["unknown", "unfit", "trained_wording", "untested", "fit"]


def fitness_of(known: dict[str, float], *, trusted: bool, guessing: bool) -> Fitness:
    """Return whether a model is fit to use.

    Args:
        known: By group, the share that the model gets right.
        trusted: Whether those shares can tell.
        guessing: Whether the model does no better than always giving the commonest answer.
    """
    if not trusted:
        return "unknown"
    if guessing or known[TRAINED] < ENOUGH[TRAINED]:
        return "unfit"
    other_wordings = [group for group in (REWORDED, QUESTIONS) if group in known]
    if not other_wordings:
        return "untested"
    if all(known[group] >= ENOUGH[group] for group in other_wordings):
        return "fit"
    return "trained_wording"


def answering_fitness(known: dict[str, float], *, trusted: bool) -> Fitness:
    """Return whether a model that was taught documents is fit to use. Only the user's own questions can tell."""
    if not trusted or QUESTIONS not in known:
        return "unknown"
    return "fit" if known[QUESTIONS] >= ENOUGH[QUESTIONS] else "unfit"


class Best(NamedTuple):
    """The best step of a run, beside the last step at which replies were generated.

    Attributes:
        step: The best step.
        recall: Its recall of the sample.
        last_recall: The last step's recall of the sample.
        items: The number of questions in the sample.
        among: The number of steps that it was chosen from.
        general: Its general loss, if that was measured.
        last_general: The last step's general loss, if that was measured.
    """

    step: int
    recall: float
    last_recall: float
    items: int
    among: int
    general: float | None
    last_general: float | None


def best_of(curves: pl.DataFrame, general_losses: dict[int, float]) -> Best | None:
    """Return the best step, or None if there is only one to choose from or none recalls anything.

    Of the steps whose recall is as good as any, it is the one with the least general loss, or else the last.
    Recall is the mean of the shares of the trained facts, the reworded ones and the questions.

    Args:
        curves: The sample's number of `items` and the share that is `recalled`, by `step` and `group`.
        general_losses: The loss on general text, by step.
    """
    judged_groups = curves.filter(pl.col("group").is_in(ENOUGH))
    by_step = judged_groups.group_by("step").agg(pl.mean("recalled"), pl.sum("items")).sort("step")
    recall = dict(by_step["step", "recalled"].rows())
    if len(recall) < 2:
        return None
    highest_recall = max(recall.values())
    if not highest_recall:
        return None

    def least_loss_then_latest(step: int) -> tuple[float, int]:
        return round(general_losses.get(step, 0), _LOSS_PLACES), -step

    good_steps = [step for step, share in recall.items() if share >= highest_recall - AS_GOOD]
    best_step = min(good_steps, key=least_loss_then_latest)
    last_step = max(recall)
    return Best(
        step=best_step,
        recall=recall[best_step],
        last_recall=recall[last_step],
        items=by_step["items"][0],
        among=len(recall),
        general=general_losses.get(best_step),
        last_general=general_losses.get(last_step),
    )
