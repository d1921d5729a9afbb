"""The analysis of a run on proteins: what a residue gives alone, and what its context adds."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import scored
from stagewise._record.folder import RunFolder
from stagewise._stages.crossing import mean_interval
from stagewise._stages.finder import find_stages
from stagewise._stages.verdict import UNDETERMINED

# Each way of labelling residues, by the prefix of its columns.
SKILLS = {"": "model", "residue_": "residue", "shuffled_": "shuffled", "baseline_": "baseline", "prior_": "prior"}
# Nats a residue.
ORDER_MATTERS = 0.01


@dataclass(frozen=True)
class Skill:
    """Nats per resolved residue, and the share of them that is labelled correctly."""

    loss: float
    correct: float


@dataclass(frozen=True)
class ProteinsResult(Result):
    """The last probe's `skills`, and `context_gain`: the nats that context saves, with their 95% interval.

    `early_share` is how much of that gain was there at the first probe with the elementary skill learned.
    """

    skills: dict[str, Skill]
    context_gain: tuple[float, float, float]
    early_share: float | None


@dataclass(frozen=True)
class ProteinsAnalysis(Analysis):
    result: ProteinsResult
    chains: int
    context_unfinished: bool  # the order is not settled, but most of the context's gain came late
    order_step: int | None  # the probe from which on shuffling the context costs the model something


def analyse_proteins(folder: RunFolder) -> ProteinsAnalysis:
    history, items = History(folder), folder.items()
    steps = history.steps
    table = pl.concat(scored(items, folder.results(step)) for step in steps)

    def per_residue(column: pl.Expr) -> np.ndarray:
        """[probes, chains], scaled so that a mean over chains is one over their residues."""
        return table.select(column / pl.mean("residues")).to_numpy().reshape(len(steps), -1)

    baseline = per_residue(pl.col("baseline_loss")).mean()
    steadied = "propensity_loss" in table  # which an older folder lacks
    excess = per_residue(pl.col("propensity_loss" if steadied else "residue_loss") - pl.col("baseline_loss"))
    gain = per_residue(pl.col("residue_loss") - pl.col("loss"))
    # In units of what the baseline saves over an even guess, which is small beside the differences between chains.
    elementary = excess / max(math.log(history.manifest.settings["classes"]) - baseline, 1e-3)
    floor = min(0.0, float(elementary.mean(1).min()))
    specialized = max(baseline, gain.mean(1).max()) - gain
    stages = find_stages(steps, elementary, specialized, form_floor=floor, content_floor="plateau")
    if steadied and stages.verdict == UNDETERMINED and stages.form_step is not None and stages.so_far:
        stages = replace(stages, verdict=stages.so_far.order, reason=stages.so_far.reason)

    sums = table.drop("name").group_by("step", maintain_order=True).sum()
    curves = sums.select("step", pl.col("^.*(loss|correct)$") / pl.col("residues"))
    last = curves.row(-1, named=True)
    skills = {name: Skill(last[f"{p}loss"], last[f"{p}correct"]) for p, name in SKILLS.items()}
    saved, early = mean_interval(gain[-1]), None
    if stages.form_step is not None and saved[1] > 0:
        early = float(gain[np.searchsorted(steps, stages.form_step)].mean() / saved[0])
    curves = curves.with_columns(form_loss=excess.mean(1), content_loss=baseline - gain.mean(1), gain=gain.mean(1))
    curves = curves.with_columns(shuffled_gain=pl.col("residue_loss") - pl.col("shuffled_loss"))
    # Until then, whatever context saves is saved as well by the same residues in any order.
    ordered = [mean_interval(row)[1] > ORDER_MATTERS for row in per_residue(pl.col("shuffled_loss") - pl.col("loss"))]
    order_step = next((step for n, step in enumerate(steps) if all(ordered[n:])), None)
    result = ProteinsResult(
        **history.result_fields(stages, curves), skills=skills, context_gain=saved, early_share=early
    )
    unfinished = stages.verdict == UNDETERMINED and early is not None and early < 0.5
    scores = {"correct": last["correct"]}
    return ProteinsAnalysis(
        history, result, curves, scores, frozenset(items["name"]), len(items), unfinished, order_step
    )
