"""The analysis of spectra: of one model by layer, and of a run by step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.results import Analysis, History, Result
from stagewise._record.folder import RunFolder
from stagewise._spectra.band_analysis import BandScore, Sweep, analyse_sweep

POINTS = 48
_BY_MATRIX = (pl.col("effective_rank", "stable_rank", "largest", "norm").mean(), pl.col("trace").sum())


@dataclass(frozen=True)
class SpectrumResult(Result):
    """`matrices` summarises each spectrum, and `table` holds its values too. The rest needs facts.

    `form_band` and `content_band` are "large", "small", "neither", or None if that cannot be measured.
    """

    matrices: tuple[dict[str, Any], ...]
    form_band: str | None
    content_band: str | None
    bands: tuple[BandScore, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


@dataclass(frozen=True)
class SpectrumAnalysis(Analysis):
    is_training = False

    result: SpectrumResult
    by_layer: pl.DataFrame
    ranks: pl.DataFrame  # of each matrix that is not all zero: the least and the most over its layers and heads
    shapes: pl.DataFrame  # the mean singular `value` at some `place`s, in each matrix's first, middle and last layer
    qk_traces: pl.DataFrame  # each layer's mean over its heads
    sweep: Sweep | None
    not_finite: int  # edits that gave NaN logits


def by_step(table: pl.DataFrame) -> pl.DataFrame:
    layers = pl.col("layer").unique().sort()
    return table.group_by("of", "matrix", "step", maintain_order=True).agg(*_BY_MATRIX, layers=layers)


def _shapes(matrix: pl.DataFrame) -> pl.DataFrame:
    """There are more points where the curve is steep."""
    layers, curves = matrix["layer"].unique().sort(), []
    for layer in dict.fromkeys((layers[0], layers[len(layers) // 2], layers[-1])):
        values = np.mean(matrix.filter(layer=layer)["values"].to_list(), axis=0)
        n = len(values)
        places = np.unique(np.r_[np.geomspace(1, n, POINTS // 2), np.linspace(1, n, POINTS // 2)].round()).astype(int)
        curves.append(pl.DataFrame({"layer": layer, "place": places, "value": values[places - 1]}))
    return pl.concat(curves).with_columns(matrix=pl.lit(matrix["matrix"][0]))


def analyse_spectrum(folder: RunFolder) -> SpectrumAnalysis:
    history, table, edits = History(folder), folder.results(0, "spectra").drop("step"), folder.table("edits")
    moved = table.filter(pl.col("norm") > 0)
    sweep = None if edits is None or moved.is_empty() else analyse_sweep(edits, folder.items()["prior_loss"].to_numpy())
    result = SpectrumResult(
        **history.result_fields(None, None, sweep.verdict if sweep else None),
        matrices=tuple(table.drop("values", "^eigenvalues.*$").to_dicts()),
        form_band=sweep.homes.get("form_loss") if sweep else None,
        content_band=sweep.homes.get("content_loss") if sweep else None,
        bands=tuple(sweep.scores.values()) if sweep else (),
        table=table,
    )
    both = pl.col("effective_rank", "stable_rank")
    ranks = moved.group_by("matrix").agg(
        both.min().name.prefix("least_"),
        both.max().name.prefix("most_"),
        layers=pl.n_unique("layer"),
        heads=pl.count("head"),
        size=pl.col("values").list.len().first(),
    )
    by_layer = table.group_by("layer", "matrix", maintain_order=True).agg(*_BY_MATRIX)
    shapes = pl.concat(map(_shapes, table.partition_by("matrix")))
    traces = table.filter(matrix="qk").group_by("layer").agg(pl.mean("trace")).sort("layer")
    own = (by_layer, ranks, shapes, traces, sweep, history.probes[0].get("not_finite", 0))
    return SpectrumAnalysis(history, result, pl.DataFrame(), {}, None, *own)
