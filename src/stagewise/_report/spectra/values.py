"""Sections that draw spectra: of one model by layer, and of a run by step."""

from collections.abc import Iterable
from itertools import cycle

import polars as pl

from stagewise._analysis.spectra import SpectrumAnalysis
from stagewise._report import charts
from stagewise._report.charts import Axis, Scale
from stagewise._report.page import Chart, Section, Table
from stagewise._report.plots import scatter

RANKS = (("effective_rank", "Effective rank"), ("stable_rank", "Stable rank"))
_RANKS_TEXT = (
    "Effective rank is exp of the entropy of the singular values, as shares of their sum. Stable rank is the sum of "
    "their squares over the largest square."
)
_SHADES = ("#9ecae1", "#4292c6", "#08306b")


def _colors(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle((*charts.PALETTE, "#9ca3af"))))


def model_sections(run: SpectrumAnalysis, of: str) -> list[Section]:
    means, layers = run.by_layer, run.by_layer["layer"].unique().sort()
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
    for (name,), part in run.shapes.partition_by("matrix", as_dict=True).items():
        long = part.select("value", step="place", series=pl.format("layer {}", "layer"), line=0)
        shown = long["series"].unique(maintain_order=True)
        colors = dict(zip(shown, _SHADES[-len(shown) :], strict=True))
        places = Scale("component, largest first (log scale)", 1, max(2, *long["step"]), log=True)
        spec = charts.lines(places, long, colors, "singular value")
        shapes.append(Chart(f"values-{name}", str(name), spec))
    sections.append(
        Section("Singular values", ["The first, middle and last layers. The run folder holds them all."], shapes)
    )
    return sections if run.qk_traces.is_empty() else [*sections, _qk(run, axis)]


def _qk(run: SpectrumAnalysis, axis: Scale) -> Section:
    qk, label = run.result.table.filter(matrix="qk"), "mean of the heads"
    each = qk.select(step="layer", series=pl.lit(label), line="head", value="trace")
    mean = run.qk_traces.select(step="layer", value="trace", series=pl.lit(label))
    traces = charts.lines(axis, mean, {label: charts.PALETTE[0]}, "trace", each=each)
    shown = run.shapes.filter(matrix="qk")["layer"].unique().sort()
    colors = {f"layer {n}": color for n, color in zip(shown, charts.PALETTE[1:], strict=False)}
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


def training_section(means: pl.DataFrame, axis: Axis) -> Section:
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
    layers = ", ".join(map(str, means["layers"][0]))
    which = f"means over layers {layers}" if len(means["layers"][0]) > 1 else f"of layer {layers}"
    return Section("The attention weights", [f"These are {which}. {_RANKS_TEXT}"], drawn)
