"""The analysis of a run on proteins: what a residue gives alone, and what its context adds."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import join_results
from stagewise._record.folder import RunFolder
from stagewise._stages.crossing import mean_interval
from stagewise._stages.finder import Stages, find_stages
from stagewise._stages.verdict import UNDETERMINED

# Each way of labelling residues, by the prefix of its columns.
SKILLS = {"": "model", "residue_": "residue", "shuffled_": "shuffled", "baseline_": "baseline", "prior_": "prior"}
# The residues' order matters once shuffling them surely costs more than this, in nats a residue.
ORDER_MATTERS = 0.01
LEAST_BASELINE_SAVING = 1e-3  # nats a residue. It is divided by.


@dataclass(frozen=True)
class Skill:
    """How well one way of labelling does: its nats per resolved residue, and the share of them that it gets right."""

    loss: float
    correct: float


@dataclass(frozen=True)
class ProteinsResult(Result):
    """What a run on proteins found.

    Attributes:
        skills: How each way of labelling does at the last probe.
        context_gain: The nats a residue that context saves, with their 95% interval.
        early_share: How much of that gain was there at the first probe with the elementary skill learned.
    """

    skills: dict[str, Skill]
    context_gain: tuple[float, float, float]
    early_share: float | None


@dataclass(frozen=True)
class ProteinsAnalysis(Analysis):
    """All that the report of a run on proteins shows.

    Attributes:
        chains: The number of held-out chains that were probed.
        context_unfinished: Whether the order is not settled, though most of the context's gain came late.
        order_step: The probe from which on shuffling the context costs the model something.
    """

    result: ProteinsResult
    chains: int
    context_unfinished: bool
    order_step: int | None


class _Losses(NamedTuple):
    """A run's losses, in nats a residue. Arrays are [probes, chains], and their mean over chains is over residues.

    Attributes:
        baseline: The loss of the training set's counts by residue.
        excess: How far the model with its context averaged out is above that baseline.
        context_gain: What the context saves.
        shuffling_cost: What shuffling the context costs.
        rescaled: Whether `excess` has the classes' shares rescaled to the true ones, which an older folder lacks.
    """

    baseline: float
    excess: np.ndarray
    context_gain: np.ndarray
    shuffling_cost: np.ndarray
    rescaled: bool


def analyse_proteins(folder: RunFolder) -> ProteinsAnalysis:
    """Return the analysis of a run on proteins, in which form is the elementary skill and content the specialized."""
    history = History(folder)
    items = folder.items()
    table = pl.concat(join_results(items, folder.results(step)) for step in history.steps)
    losses = _losses(table, len(history.steps))
    stages = _date_skills(history.steps, losses, history.manifest.settings["classes"])
    curves = _curves(table, losses)

    last = curves.row(-1, named=True)
    early_share = _early_share(history.steps, losses.context_gain, stages.form_step)
    result = ProteinsResult(
        **history.result_fields(stages, curves),
        skills={name: Skill(last[f"{prefix}loss"], last[f"{prefix}correct"]) for prefix, name in SKILLS.items()},
        context_gain=mean_interval(losses.context_gain[-1]),
        early_share=early_share,
    )
    gain_came_late = early_share is not None and early_share < 0.5
    return ProteinsAnalysis(
        history=history,
        result=result,
        curves=curves,
        scores={"correct": last["correct"]},
        probed=frozenset(items["name"]),
        chains=len(items),
        context_unfinished=stages.verdict == UNDETERMINED and gain_came_late,
        order_step=_order_step(history.steps, losses.shuffling_cost),
    )


def _losses(table: pl.DataFrame, probe_count: int) -> _Losses:
    """Return the losses in a table that has a row of sums for each probe and chain."""

    def per_residue(column: pl.Expr) -> np.ndarray:
        return table.select(column / pl.mean("residues")).to_numpy().reshape(probe_count, -1)

    rescaled = "propensity_loss" in table
    without_context = pl.col("propensity_loss" if rescaled else "residue_loss")
    return _Losses(
        baseline=per_residue(pl.col("baseline_loss")).mean(),
        excess=per_residue(without_context - pl.col("baseline_loss")),
        context_gain=per_residue(pl.col("residue_loss") - pl.col("loss")),
        shuffling_cost=per_residue(pl.col("shuffled_loss") - pl.col("loss")),
        rescaled=rescaled,
    )


def _date_skills(steps: list[int], losses: _Losses, classes: int) -> Stages:
    """Return the stages. If only the elementary skill has ended, the verdict is the order of the two so far."""
    # The unit is what the baseline saves over an even guess, which is small beside the differences between chains.
    baseline_saving = max(math.log(classes) - losses.baseline, LEAST_BASELINE_SAVING)
    elementary = losses.excess / baseline_saving
    elementary_floor = min(0.0, float(elementary.mean(1).min()))
    specialized_start = max(losses.baseline, losses.context_gain.mean(1).max())
    specialized = specialized_start - losses.context_gain

    stages = find_stages(steps, elementary, specialized, form_floor=elementary_floor, content_floor="plateau")
    if losses.rescaled and stages.verdict == UNDETERMINED and stages.form_step is not None and stages.so_far:
        return replace(stages, verdict=stages.so_far.order, reason=stages.so_far.reason)
    return stages


def _curves(table: pl.DataFrame, losses: _Losses) -> pl.DataFrame:
    """Return each probe's means over all resolved residues."""
    sums = table.drop("name").group_by("step", maintain_order=True).sum()
    means = sums.select("step", pl.col("^.*(loss|correct)$") / pl.col("residues"))
    gain = losses.context_gain.mean(1)
    return means.with_columns(
        form_loss=losses.excess.mean(1),
        content_loss=losses.baseline - gain,
        gain=gain,
        shuffled_gain=pl.col("residue_loss") - pl.col("shuffled_loss"),
    )


def _early_share(steps: list[int], context_gain: np.ndarray, form_step: int | None) -> float | None:
    """Return the share of the context's final gain that was there at `form_step`, if that gain is surely positive."""
    final_gain, least_final_gain, _ = mean_interval(context_gain[-1])
    if form_step is not None and least_final_gain > 0:
        early_gain = context_gain[np.searchsorted(steps, form_step)].mean()
        return float(early_gain / final_gain)
    return None


def _order_step(steps: list[int], shuffling_cost: np.ndarray) -> int | None:
    """Return the step from which on the residues' order matters at every probe.

    Until then, whatever context saves is saved as well by the same residues in any order.
    """
    order_matters = []
    for costs in shuffling_cost:
        _, least_cost, _ = mean_interval(costs)
        order_matters.append(least_cost > ORDER_MATTERS)
    for index, step in enumerate(steps):
        if all(order_matters[index:]):
            return step
    return None
