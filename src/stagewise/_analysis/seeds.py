"""Runs that differ only in their seed: their mean curves, and one verdict."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from stagewise._analysis.decision import Fitness
from stagewise._analysis.facts import FactsAnalysis
from stagewise._record.manifest import Manifest
from stagewise._stages.verdict import UNDETERMINED


class Spread(NamedTuple):
    """A score's mean over the seeds, with the lowest and the highest."""

    mean: float
    low: float
    high: float


class Seeds(NamedTuple):
    """The summary of runs that differ only in their seed.

    Attributes:
        verdict: The verdict that they share, or undetermined.
        tally: How many seeds give each verdict, the commonest first.
        progress: Each `series` by `step`, as a mean `value` with the `low` and the `high` of the seeds.
        scores: Each score at the end.
        worst: The seed whose model is least fit to use.
    """

    verdict: str
    tally: dict[str, int]
    progress: pl.DataFrame
    scores: dict[str, Spread]
    worst: FactsAnalysis


def differ_only_in_seed(runs: Sequence[FactsAnalysis]) -> bool:
    """Return whether these runs trained on the same data with the same settings, each with a seed of its own."""
    manifests = [run.history.manifest for run in runs]
    seeds = {manifest.settings.get("seed") for manifest in manifests}
    if len(seeds) != len(runs) or manifests[0].made_by == "scan":
        return False
    first_recipe = _recipe_without_seed(manifests[0])
    return all(_recipe_without_seed(manifest) == first_recipe for manifest in manifests)


def _recipe_without_seed(manifest: Manifest) -> dict[str, Any]:
    return {"made_by": manifest.made_by, "data": manifest.origin.digest, "settings": manifest.settings | {"seed": None}}


def summarise_seeds(runs: Sequence[FactsAnalysis]) -> Seeds:
    """Return the summary of runs that differ only in their seed."""
    tally = Counter(run.stages.verdict for run in runs)
    return Seeds(
        verdict=_shared_verdict(tally),
        tally=dict(tally.most_common()),
        progress=_mean_progress(runs),
        scores=_score_spreads(runs),
        worst=min(runs, key=_fitness_then_scores),
    )


def _shared_verdict(tally: Counter[str]) -> str:
    """Return the verdict that most seeds give, if every other seed is undetermined."""
    settled = [verdict for verdict in tally if verdict != UNDETERMINED]
    if len(settled) == 1 and tally[settled[0]] > tally.total() / 2:
        return settled[0]
    return UNDETERMINED


def _mean_progress(runs: Sequence[FactsAnalysis]) -> pl.DataFrame:
    """Return the progress of form and content at each step that every seed probed."""
    steps = sorted(set.intersection(*(set(run.history.steps) for run in runs)))
    tables = []
    for series in ("form", "content"):
        curves = [run.progress.filter(pl.col("step").is_in(steps))[series] for run in runs if series in run.progress]
        if not curves:
            continue
        by_seed = np.array(curves)
        columns = {
            "step": steps,
            "series": series,
            "value": by_seed.mean(axis=0),
            "low": by_seed.min(axis=0),
            "high": by_seed.max(axis=0),
        }
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables) if tables else pl.DataFrame()


def _score_spreads(runs: Sequence[FactsAnalysis]) -> dict[str, Spread]:
    """Return the spread of each of the first run's scores, over the runs that have it."""
    spreads = {}
    for name in runs[0].scores:
        scores = [run.scores[name] for run in runs if name in run.scores]
        spreads[name] = Spread(mean=sum(scores) / len(scores), low=min(scores), high=max(scores))
    return spreads


def _fitness_then_scores(run: FactsAnalysis) -> tuple[int, float]:
    """Return a key that sorts runs from the worst to the best."""
    fitness_rank = get_args(Fitness).index(run.fitness)
    return fitness_rank, sum(run.scores.values())


def mean_curves(runs: Sequence[FactsAnalysis]) -> pl.DataFrame:
    """Return each curve's mean `value` with its `low` and `high`, at the steps that every seed probed."""
    curves = pl.concat(run.result.curves for run in runs)
    spread = curves.group_by("step", "group", "measure", maintain_order=True).agg(
        pl.mean("value"),
        pl.sum("items").replace(0, None),  # A sum of nulls is 0, where it should stay null.
        low=pl.min("value"),
        high=pl.max("value"),
        seeds=pl.len(),
    )
    return spread.filter(seeds=len(runs)).drop("seeds")
