"""Sections that draw spectra: of one model by layer, and of a run by step."""

from itertools import cycle

import polars as pl

from stagewise._report import charts
from stagewise._report.charts import Axis, Chart, Scale
from stagewise._report.page import Section, Table
from stagewise._report.plots import scatter
from stagewise._spectra.analysis import SpectrumAnalysis

NAMES = {"effective_rank": "effective rank", "stable_rank": "stable rank", "largest": "largest singular value"}
NAMES |= {"norm": "Frobenius norm", "trace": "trace"}
_RANKS_TEXT = (
    "Effective rank is exp of the entropy of the singular values, as shares of their sum. Stable rank is the sum of "
    "their squares over the largest square."
)
_SHADES = ("#9ecae1", "#4292c6", "#08306b")


def _by_matrix(
    name: str, caption: str, axis: Axis | Scale, means: pl.DataFrame, column: str, zero: bool = True
) -> Chart:
    long = means.select("step", series="matrix", value=column)
    colors = dict(zip(dict.fromkeys(long["series"]), cycle((*charts.PALETTE, "#9ca3af"))))
    return Chart(name, caption, charts.lines(axis, long, colors, NAMES[column], zero=zero))


def model_sections(run: SpectrumAnalysis, of: str) -> list[Section]:
    means, layers = run.by_layer, run.by_layer["layer"].unique().sort()
    axis = Scale("layer", layers[0], max(layers[-1], layers[0] + 1))
    steps = means.rename({"layer": "step"})
    by_layer = [_by_matrix(c.replace("_", "-"), NAMES[c].capitalize(), axis, steps, c) for c in list(NAMES)[:4]]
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
    eigenvalues = scatter(points.sample(min(len(points), 2500), seed=0), colors, "real part", "imaginary part", size=8)
    drawn = [Chart("qk-traces", "Trace of each head", traces), Chart("qk-eigenvalues", "Eigenvalues", eigenvalues)]
    text = [
        "A head scores a query x against a key y as xᵀ(QᵀK)y. Positive eigenvalues make it attend to tokens like the "
        "query. Biases, norms and scaling are left out, and under rotary positions this describes offset zero only."
    ]
    return Section("The QK product", text, drawn)


def training_section(means: pl.DataFrame, axis: Axis) -> Section:
    stored = means.filter(pl.col("matrix") != "qk")
    weights, change = stored.filter(of="weights"), stored.filter(pl.col("of") == "change", pl.col("norm") > 0)
    qk = means.filter(matrix="qk")
    drawn = [
        _by_matrix("spectra-rank", "Effective rank of the weights", axis, weights, "effective_rank", zero=False),
        _by_matrix("spectra-trace", "Trace of the QK product, over all heads", axis, qk, "trace", zero=False),
    ]
    if not change.is_empty():
        drawn.append(_by_matrix("spectra-change-norm", "Size of the change since the start", axis, change, "norm"))
        drawn.append(_by_matrix("spectra-change-rank", "Stable rank of that change", axis, change, "stable_rank"))
    layers = ", ".join(map(str, means["layers"][0]))
    which = f"means over layers {layers}" if len(means["layers"][0]) > 1 else f"of layer {layers}"
    return Section("The attention weights", [f"These are {which}. {_RANKS_TEXT}"], drawn)
