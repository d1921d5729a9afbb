"""The curves of one setting's runs, as the tables that its charts draw."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stagewise._paper.theory.analysis.runs import Run, frobenius_norm, trace

# The names of the series.
PARTS = ("elementary part P", "specialized part Q")
PREDICTED = "P, predicted"
BLOCKS = ("W", "V")
SIGNAL_NORMS = ("W, signal", "V, signal")
NOISE_NORMS = ("W, noise", "V, noise")

PREDICTED_LINE = -1  # in place of a seed
SPECTRUM_ENDS = 10  # a long spectrum is drawn with only so many values from each end


class Curves(NamedTuple):
    """Long tables of `step`, `series` and `value`: the single `lines`, each with its number, and their `median`."""

    lines: pl.DataFrame
    median: pl.DataFrame


def curves_of(runs: list[Run]) -> dict[str, Curves]:
    """Return the curves of each chart, by its name.

    Lines are seeds, except in the spectra, which are the first run's. For bands, `step` is the components kept.
    """
    first = runs[0]
    lines_by_chart = {
        "loss": [*_seed_lines(runs, PARTS, lambda run: run.loss), _predicted_line(first)],
        "auc": _seed_lines(runs, PARTS, lambda run: run.auc),
        "norms": _seed_lines(
            runs, SIGNAL_NORMS + NOISE_NORMS, lambda run: [*frobenius_norm(run.signal), *frobenius_norm(run.noise)]
        ),
        "traces": _seed_lines(runs, BLOCKS, lambda run: trace(run.weights)),
        "eigenvalues": _spectrum_lines(first.steps, np.sort(np.linalg.eigvals(first.weights).real)),
        "singular-values": _spectrum_lines(first.steps, np.linalg.svdvals(first.weights)),
        **_band_lines(runs),
    }
    if first.signal_loss is not None:
        lines_by_chart["signal-loss"] = _seed_lines(runs, PARTS, lambda run: run.signal_loss)
    return {name: _with_median(pl.concat(lines)) for name, lines in lines_by_chart.items()}


def _lines(steps: Any, names: Sequence[str], number: int, curves: Any) -> list[pl.DataFrame]:
    """Return the line with this number in each of the named series. `curves` holds their values, in that order."""
    return [
        pl.DataFrame({"step": steps, "series": name, "line": number, "value": curve})
        for name, curve in zip(names, curves, strict=True)
    ]


def _seed_lines(runs: list[Run], names: Sequence[str], curves_of_run: Callable[[Run], Any]) -> list[pl.DataFrame]:
    """Return a line for each run in each of the named series."""
    lines = []
    for run in runs:
        lines += _lines(run.steps, names, run.seed, curves_of_run(run))
    return lines


def _predicted_line(run: Run) -> pl.DataFrame:
    predicted = run.predicted_loss[: len(run.steps)]
    (line,) = _lines(run.steps, [PREDICTED], PREDICTED_LINE, [predicted])
    return line.filter(pl.col("value").is_finite())


def _spectrum_lines(steps: np.ndarray, spectra: np.ndarray) -> list[pl.DataFrame]:
    """Return a line for each place in the sorted spectra of W and V, which are [2, probes, d]."""
    if spectra.shape[-1] > 2 * SPECTRUM_ENDS:
        spectra = np.concatenate([spectra[..., :SPECTRUM_ENDS], spectra[..., -SPECTRUM_ENDS:]], axis=-1)
    lines = []
    for place in range(spectra.shape[-1]):
        lines += _lines(steps, BLOCKS, place, spectra[..., place])
    return lines


def _band_lines(runs: list[Run]) -> dict[str, list[pl.DataFrame]]:
    """Return the lines of AUC against the components kept, by the names of their charts, such as "largest-end"."""
    lines_by_chart: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for run in runs:
        if run.bands is None:
            continue
        for (step, side), cuts in run.bands.partition_by("step", "side", as_dict=True).items():
            moment = "end" if step == run.setting["steps"] else "switch"
            aucs = [cuts["elementary_auc"], cuts["specialized_auc"]]
            lines_by_chart[f"{side}-{moment}"] += _lines(cuts["kept"], PARTS, run.seed, aucs)
    return lines_by_chart


def _with_median(lines: pl.DataFrame) -> Curves:
    median = lines.group_by("series", "step").agg(pl.median("value")).sort("series", "step")
    return Curves(lines, median)
