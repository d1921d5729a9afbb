"""The analysis of spectra: of one model by layer, and of a run by step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.results import Analysis, History, Result
from stagewise._record.folder import RunFolder
from stagewise._spectra.band_analysis import BandScore, Sweep, analyse_sweep

# A spectrum is drawn through at most this many of its singular values.
POINTS = 48
# How the rows of several heads or layers become one.
_MERGED_ROWS = (pl.col("effective_rank", "stable_rank", "largest", "norm").mean(), pl.col("trace").sum())


@dataclass(frozen=True)
class SpectrumResult(Result):
    """The spectra of a model's matrices and, if it was given facts, what their bands hold.

    Attributes:
        matrices: A summary of each spectrum.
        form_band: Which components do more for form: "large", "small", "neither", or None if that cannot be measured.
        content_band: The same for content.
        bands: The facts' means under each edit.
        table: The summaries, with the singular values and eigenvalues too.
    """

    matrices: tuple[dict[str, Any], ...]
    form_band: str | None
    content_band: str | None
    bands: tuple[BandScore, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


@dataclass(frozen=True)
class SpectrumAnalysis(Analysis):
    """All that the page of one model's spectra shows.

    Attributes:
        by_layer: A row for each matrix of each layer, with its heads merged.
        ranks: For each matrix that is not all zero, the least and the most over its layers and heads.
        shapes: The mean singular `value` at some `place`s, in each matrix's first, middle and last layer.
        qk_traces: Each layer's mean over its heads.
        sweep: What the edits measured, or None if there were no facts or nothing to edit.
        not_finite: How many edits gave NaN logits.
    """

    is_training = False

    result: SpectrumResult
    by_layer: pl.DataFrame
    ranks: pl.DataFrame
    shapes: pl.DataFrame
    qk_traces: pl.DataFrame
    sweep: Sweep | None
    not_finite: int


def analyse_spectrum(folder: RunFolder) -> SpectrumAnalysis:
    """Analyse a folder that `spectrum` wrote."""
    history = History(folder)
    spectra = folder.results(0, "spectra").drop("step")
    nonzero_spectra = spectra.filter(pl.col("norm") > 0)
    edits = folder.table("edits")
    sweep = None
    if edits is not None and not nonzero_spectra.is_empty():
        sweep = analyse_sweep(edits, folder.items()["prior_loss"].to_numpy())
    return SpectrumAnalysis(
        history=history,
        result=_result(history, spectra, sweep),
        curves=pl.DataFrame(),
        scores={},
        probed=None,
        by_layer=spectra.group_by("layer", "matrix", maintain_order=True).agg(*_MERGED_ROWS),
        ranks=_rank_ranges(nonzero_spectra),
        shapes=pl.concat([_shapes(matrix) for matrix in spectra.partition_by("matrix")]),
        qk_traces=spectra.filter(matrix="qk").group_by("layer").agg(pl.mean("trace")).sort("layer"),
        sweep=sweep,
        not_finite=history.probes[0].get("not_finite", 0),
    )


def _result(history: History, spectra: pl.DataFrame, sweep: Sweep | None) -> SpectrumResult:
    verdict = sweep.verdict if sweep else None
    better_end = sweep.better_end if sweep else {}
    summaries = spectra.drop("values", "^eigenvalues.*$")
    return SpectrumResult(
        **history.result_fields(None, None, verdict),
        matrices=tuple(summaries.to_dicts()),
        form_band=better_end.get("form_loss"),
        content_band=better_end.get("content_loss"),
        bands=tuple(sweep.scores.values()) if sweep else (),
        table=spectra,
    )


def _rank_ranges(spectra: pl.DataFrame) -> pl.DataFrame:
    """Return each matrix's least and most ranks, and its numbers of layers, heads and singular values."""
    ranks = pl.col("effective_rank", "stable_rank")
    return spectra.group_by("matrix").agg(
        ranks.min().name.prefix("least_"),
        ranks.max().name.prefix("most_"),
        layers=pl.n_unique("layer"),
        heads=pl.count("head"),
        size=pl.col("values").list.len().first(),
    )


def _shapes(matrix: pl.DataFrame) -> pl.DataFrame:
    """Return some of one matrix's singular values in its first, middle and last layer, as means over any heads."""
    layers = matrix["layer"].unique().sort()
    shown_layers = sorted({layers[0], layers[len(layers) // 2], layers[-1]})
    curves = []
    for layer in shown_layers:
        values = np.mean(matrix.filter(layer=layer)["values"].to_list(), axis=0)
        places = _places_to_draw(len(values))
        curves.append(pl.DataFrame({"layer": layer, "place": places, "value": values[places - 1]}))
    return pl.concat(curves).with_columns(matrix=pl.lit(matrix["matrix"][0]))


def _places_to_draw(size: int) -> np.ndarray:
    """Return places in a spectrum, counted from 1. There are more near the start, where the curve is steep."""
    geometric = np.geomspace(1, size, POINTS // 2)
    even = np.linspace(1, size, POINTS // 2)
    places = np.concatenate([geometric, even]).round()
    return np.unique(places).astype(int)


def by_step(spectra: pl.DataFrame) -> pl.DataFrame:
    """Return a run's spectra with a row for each matrix at each step, merged over the `layers` that it lists."""
    layers = pl.col("layer").unique().sort()
    return spectra.group_by("of", "matrix", "step", maintain_order=True).agg(*_MERGED_ROWS, layers=layers)
