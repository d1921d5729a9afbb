"""Runs that differ only in their seed: their mean curves, and one verdict."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from stagewise._analysis.decision import Fitness
from stagewise._analysis.facts import FactsAnalysis
from stagewise._stages.verdict import UNDETERMINED


class Seeds(NamedTuple):
    """`progress` has each `series` by step as a mean `value`, with the `low`est and `high`est of the seeds."""

    verdict: str
    tally: dict[str, int]
    progress: pl.DataFrame
    scores: dict[str, tuple[float, float, float]]  # at the end, likewise
    worst: FactsAnalysis


def are_seeds(runs: Sequence[FactsAnalysis]) -> bool:
    manifests = [run.history.manifest for run in runs]
    settings = [(m.made_by, m.origin.digest, m.settings | {"seed": None}) for m in manifests]
    distinct = len({m.settings.get("seed") for m in manifests}) == len(runs)
    return distinct and manifests[0].made_by != "scan" and all(each == settings[0] for each in settings)


def over_seeds(runs: Sequence[FactsAnalysis]) -> Seeds:
    """A verdict stands if most seeds give it, and every other is undetermined."""
    tally = Counter(run.stages.verdict for run in runs)
    settled = [verdict for verdict in tally if verdict != UNDETERMINED]
    verdict = settled[0] if len(settled) == 1 and tally[settled[0]] > len(runs) / 2 else UNDETERMINED
    end = min(run.history.steps[-1] for run in runs)
    steps, parts = sorted({step for run in runs for step in run.history.steps if step <= end}), []
    for name in ("form", "content"):
        own = [run.progress for run in runs if name in run.progress]
        each = np.array([np.interp(np.log1p(steps), np.log1p(p["step"].to_numpy()), p[name]) for p in own])
        if own:
            parts.append(
                pl.DataFrame(
                    {"step": steps, "series": name, "value": each.mean(0), "low": each.min(0), "high": each.max(0)}
                )
            )
    ends = {name: [run.scores[name] for run in runs if name in run.scores] for name in runs[0].scores}
    scores = {name: (sum(own) / len(own), min(own), max(own)) for name, own in ends.items()}
    worst = min(runs, key=lambda run: (get_args(Fitness).index(run.fitness), sum(run.scores.values())))
    return Seeds(verdict, dict(tally.most_common()), pl.concat(parts) if parts else pl.DataFrame(), scores, worst)


def mean_curves(runs: Sequence[FactsAnalysis]) -> pl.DataFrame:
    """At the steps that every seed probed, each curve's mean `value` with its `low` and `high`."""
    rows = pl.concat(run.result.curves for run in runs).group_by("step", "group", "measure", maintain_order=True)
    spread = rows.agg(
        pl.mean("value"), pl.sum("items").replace(0, None), low=pl.min("value"), high=pl.max("value"), seeds=pl.len()
    )
    return spread.filter(seeds=len(runs)).drop("seeds")
