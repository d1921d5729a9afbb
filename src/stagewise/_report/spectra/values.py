"""Sections that draw spectra: of one model by layer, and of a run by step."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
import polars as pl

from stagewise._report import charts
from stagewise._report.charts import Axis, Scale
from stagewise._report.page import Chart, Section, Table
from stagewise._report.plots import scatter

POINTS = 48
RANKS = (("effective_rank", "Effective rank"), ("stable_rank", "Stable rank"))
_RANKS_TEXT = (
    "Effective rank is exp of the entropy of the singular values, as shares of their sum. Stable rank is the sum of "
    "their squares over the largest square."
)
_SHADES = ("#9ecae1", "#4292c6", "#08306b")
_BY_MATRIX = (pl.col("effective_rank", "stable_rank", "largest", "norm").mean(), pl.col("trace").sum())


def _colors(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle((*charts.PALETTE, "#9ca3af"))))


def _shapes(table: pl.DataFrame, series: pl.Expr, colors: dict[str, str]) -> charts.Spec:
    """Each series' mean singular values against their place, with more points where the curve is steep."""
    curves = []
    for (name,), part in table.with_columns(series=series).partition_by("series", as_dict=True).items():
        n = len(part["values"][0])
        values = np.mean([row for row in part["values"].to_list() if len(row) == n], axis=0)
        places = np.unique(np.r_[np.geomspace(1, n, POINTS // 2), np.linspace(1, n, POINTS // 2)].round()).astype(int)
        curves.append(pl.DataFrame({"step": places, "series": name, "line": 0, "value": values[places - 1]}))
    long = pl.concat(curves)
    return charts.lines(
        Scale("component, largest first (log scale)", 1, max(2, *long["step"]), log=True),
        long,
        colors,
        "singular value",
    )


def model_sections(table: pl.DataFrame, of: str) -> list[Section]:
    layers = table["layer"].unique().sort().to_list()
    means = table.group_by("layer", "matrix", maintain_order=True).agg(*_BY_MATRIX)
    axis = Scale("layer", layers[0], max(layers[-1], layers[0] + 1))
    by_layer = [
        Chart(
            column.replace("_", "-"),
            caption,
            charts.lines(
                axis,
                means.select(step="layer", series="matrix", value=column),
                _colors(means["matrix"]),
                caption.lower(),
            ),
        )
        for column, caption in (*RANKS, ("largest", "Largest singular value"), ("norm", "Frobenius norm"))
    ]
    rows = [[layer, name, *(f"{x:.4g}" for x in numbers)] for layer, name, *numbers, _ in means.rows()]
    header = ["layer", "matrix", "effective rank", "stable rank", "largest", "norm"]
    text = [_RANKS_TEXT + " Where a matrix goes by head, as qk and ov always do, these are means over its heads."]
    sections = [Section(f"The {of}, by layer", text, by_layer, [Table(header, rows)])]

    shapes = []
    for (name,), part in table.partition_by("matrix", as_dict=True).items():
        own = part["layer"].unique().sort().to_list()
        shown = list(dict.fromkeys((own[0], own[len(own) // 2], own[-1])))
        colors = dict(zip((f"layer {n}" for n in shown), _SHADES[-len(shown) :], strict=True))
        spec = _shapes(part.filter(pl.col("layer").is_in(shown)), pl.format("layer {}", "layer"), colors)
        shapes.append(Chart(f"values-{name}", str(name), spec))
    sections.append(
        Section("Singular values", ["The first, middle and last layers. The run folder holds them all."], shapes)
    )
    if not (qk := table.filter(matrix="qk")).is_empty():
        sections.append(_qk(qk, axis))
    return sections


def _qk(qk: pl.DataFrame, axis: Scale) -> Section:
    each = qk.select(step="layer", series=pl.lit("one head"), line="head", value="trace")
    mean = each.group_by("step").agg(pl.mean("value"), series=pl.lit("mean of the heads")).sort("step")
    traces = charts.lines(
        axis,
        mean,
        {"mean of the heads": charts.PALETTE[0]},
        "trace",
        each=each.with_columns(series=pl.lit("mean of the heads")),
    )
    own = qk["layer"].unique().sort().to_list()
    colors = dict(
        zip(
            dict.fromkeys(f"layer {n}" for n in (own[0], own[len(own) // 2], own[-1])), charts.PALETTE[1:], strict=False
        )
    )
    points = qk.select(series=pl.format("layer {}", "layer"), x="eigenvalues_real", y="eigenvalues_imag")
    points = points.filter(pl.col("series").is_in(list(colors))).explode("x", "y")
    drawn = [
        Chart("qk-traces", "Trace of each head", traces),
        Chart(
            "qk-eigenvalues",
            "Eigenvalues",
            scatter(points.sample(min(len(points), 2500), seed=0), colors, "real part", "imaginary part", size=8),
        ),
    ]
    text = [
        "A head scores a query x against a key y as xᵀ(QᵀK)y. Positive eigenvalues make it attend to tokens like the "
        "query. Biases, norms and scaling are left out, and under rotary positions this describes offset zero only."
    ]
    return Section("The QK product", text, drawn)


def training_section(table: pl.DataFrame, axis: Axis) -> Section:
    means = table.group_by("of", "matrix", "step", maintain_order=True).agg(*_BY_MATRIX)
    stored = means.filter(pl.col("matrix") != "qk")
    weights, change = stored.filter(of="weights"), stored.filter(pl.col("of") == "change", pl.col("norm") > 0)

    def chart(name: str, caption: str, part: pl.DataFrame, column: str, zero: bool = True) -> Chart:
        long = part.select("step", series="matrix", value=column)
        return Chart(
            f"spectra-{name}",
            caption,
            charts.lines(axis, long, _colors(long["series"]), column.replace("_", " "), zero=zero),
        )

    drawn = [
        chart("rank", "Effective rank of the weights", weights, "effective_rank", False),
        chart("trace", "Trace of the QK product, over all heads", means.filter(matrix="qk"), "trace", False),
    ]
    if not change.is_empty():
        drawn += [
            chart("change-norm", "Size of the change since the start", change, "norm"),
            chart("change-rank", "Stable rank of that change", change, "stable_rank"),
        ]
    layers = ", ".join(map(str, table["layer"].unique().sort()))
    which = f"means over layers {layers}" if "," in layers else f"of layer {layers}"
    return Section("The attention weights", [f"These are {which}. {_RANKS_TEXT}"], drawn)
