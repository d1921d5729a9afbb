"""One setting of the theory model, over its seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stagewise._paper.theory.analysis.claims import CLAIMS, CRITERIA, KNOWS, Criterion
from stagewise._paper.theory.analysis.runs import Run, date, size, trace
from stagewise._stages.finder import Stages

PARTS, PREDICTED, BLOCKS = ("elementary, h", "specialized, g"), "h, predicted", ("W", "V")
NORMS = ("W, signal", "V, signal", "W, noise", "V, noise")
COUNTED: dict[str, Callable[[Run], bool]] = {
    "two-stages": lambda run: run.stages.verdict == "form_then_content",
    "all-of-q": lambda run: bool(run.auc[1, -1] >= KNOWS),
    **{f"claim-{n}": claim.met for n, claim in enumerate(CLAIMS, start=1)},
}


class CriterionTally(NamedTuple):
    met: int
    spread: tuple[float, ...]  # the median, the least and the most; empty where it could not be measured


class Curves(NamedTuple):
    """Long tables of `step`, `series` and `value`: `each` line, and their `median`."""

    each: pl.DataFrame
    median: pl.DataFrame


@dataclass(frozen=True)
class SettingAnalysis:
    """`stages` dates the mean over the `sound` runs, which did not diverge. Those that ended are `judged`."""

    varied: dict[str, Any]
    runs: list[Run]
    sound: list[Run]
    judged: int
    stages: Stages | None
    predicted_step: int | None
    aucs: list[list[float]]  # medians, as [h or g, at the switch or at the end]
    all_of_q: int
    counts: dict[str, int]  # of the judged runs that meet each of `COUNTED`
    criteria: dict[str, CriterionTally]

    @property
    def claims(self) -> tuple[int, ...]:
        return tuple(self.counts[f"claim-{n}"] for n in range(1, len(CLAIMS) + 1))


def analyse_setting(runs: list[Run], vary: Sequence[str], steps: np.ndarray) -> SettingAnalysis:
    sound, judged = [run for run in runs if run.diverged is None], [run for run in runs if run.bands is not None]
    stages, predicted = sound[0].stages if sound else None, runs[0].predicted_loss
    if len(sound) > 1:
        stages = date(steps, *np.stack([run.loss for run in sound], -1))

    def tally(criterion: Criterion) -> CriterionTally:
        values = [value for value in map(criterion.measure, judged) if not np.isnan(value)]
        spread = (float(np.median(values)), min(values), max(values)) if values else ()
        return CriterionTally(sum(map(criterion.met, judged)), spread)

    return SettingAnalysis(
        varied={name: runs[0].setting[name] for name in vary},
        runs=runs,
        sound=sound,
        judged=len(judged),
        stages=stages,
        predicted_step=date(steps, predicted, predicted).form_step if (predicted < 1e12).all() else None,
        aucs=np.median([run.auc[:, [run.switch, -1]] for run in sound], axis=0).tolist() if sound else [],
        all_of_q=sum(map(COUNTED["all-of-q"], sound)),
        counts={name: sum(map(met, judged)) for name, met in COUNTED.items()},
        criteria={name: tally(criterion) for name, criterion in CRITERIA.items()},
    )


def curves_of(runs: list[Run]) -> dict[str, Curves]:
    """Lines are seeds, except in the spectra, which are the first run's. For bands, `step` is the components kept."""
    first, setting = runs[0], runs[0].setting

    def lines(steps: Any, names: Sequence[str], line: int, values: Any) -> list[pl.DataFrame]:
        both = zip(names, values, strict=True)
        return [pl.DataFrame({"step": steps, "series": name, "line": line, "value": curve}) for name, curve in both]

    def by_seed(names: Sequence[str], values: Callable[[Run], Any]) -> list[pl.DataFrame]:
        return [part for run in runs for part in lines(run.steps, names, run.seed, values(run))]

    def spectrum(values: np.ndarray) -> list[pl.DataFrame]:
        ends = values if values.shape[-1] <= 20 else values[..., [*range(10), *range(-10, 0)]]
        return [part for k in range(ends.shape[-1]) for part in lines(first.steps, BLOCKS, k, ends[..., k])]

    (predicted,) = lines(first.steps, [PREDICTED], -1, [first.predicted_loss[: len(first.steps)]])
    parts = {
        "loss": [*by_seed(PARTS, lambda run: run.loss), predicted.filter(pl.col("value").is_finite())],
        "auc": by_seed(PARTS, lambda run: run.auc),
        "norms": by_seed(NORMS, lambda run: [*size(run.signal), *size(run.noise)]),
        "traces": by_seed(BLOCKS, lambda run: trace(run.weights)),
        "eigenvalues": spectrum(np.sort(np.linalg.eigvals(first.weights).real)),
        "singular-values": spectrum(np.linalg.svdvals(first.weights)),
    }
    for run in runs:
        cuts = {} if run.bands is None else run.bands.partition_by("step", "side", as_dict=True)
        for (step, side), kept in cuts.items():
            name = f"{side}-{'end' if step == setting['steps'] else 'switch'}"
            aucs = kept["elementary_auc", "specialized_auc"]
            parts.setdefault(name, []).extend(lines(kept["kept"], PARTS, run.seed, aucs))
    tables = {name: pl.concat(each) for name, each in parts.items()}
    by = ("series", "step")
    return {name: Curves(each, each.group_by(by).agg(pl.median("value")).sort(by)) for name, each in tables.items()}
