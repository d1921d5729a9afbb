"""Sections that draw spectra: of one model by layer, and of a run by step."""

from itertools import cycle

import polars as pl

from stagewise._report import charts
from stagewise._report.axes import Axis, Scale
from stagewise._report.charts import Chart
from stagewise._report.glance import Table
from stagewise._report.layers import PALETTE
from stagewise._report.page import Section
from stagewise._report.plots import scatter
from stagewise._spectra.analysis import SpectrumAnalysis

LABELS = {
    "effective_rank": "effective rank",
    "stable_rank": "stable rank",
    "largest": "largest singular value",
    "norm": "Frobenius norm",
    "trace": "trace",
}
_RANKS_TEXT = (
    "Effective rank is exp of the entropy of the singular values, as shares of their sum. Stable rank is the sum of "
    "their squares over the largest square."
)
# There can be more matrices than the palette has colours.
_MATRIX_COLORS = (*PALETTE, "#9ca3af")
# From the first layer to the last.
_LAYER_SHADES = ("#9ecae1", "#4292c6", "#08306b")
_MAX_EIGENVALUES = 2500


def model_sections(run: SpectrumAnalysis, subject: str) -> list[Section]:
    """Return the sections on one model's spectra. `subject` is what was decomposed: "weights" or "change"."""
    layers = run.by_layer["layer"].unique().sort()
    axis = Scale("layer", layers[0], max(layers[-1], layers[0] + 1))
    sections = [_layers_section(run.by_layer, axis, subject), _singular_values_section(run.shapes)]
    if not run.qk_traces.is_empty():
        sections.append(_qk_section(run, axis))
    return sections


def _layers_section(by_layer: pl.DataFrame, axis: Scale, subject: str) -> Section:
    """Return the ranks and sizes of each matrix by layer, as charts and as a table."""
    columns = ("effective_rank", "stable_rank", "largest", "norm")
    along_axis = by_layer.rename({"layer": "step"})
    column_charts = []
    for column in columns:
        caption = LABELS[column].capitalize()
        column_charts.append(_matrices_chart(column.replace("_", "-"), caption, axis, along_axis, column))

    rows = []
    for row in by_layer.iter_rows(named=True):
        numbers = [f"{row[column]:.4g}" for column in columns]
        rows.append([row["layer"], row["matrix"], *numbers])
    table = Table(["layer", "matrix", "effective rank", "stable rank", "largest", "norm"], rows)
    text = [_RANKS_TEXT + " Where a matrix goes by head, as qk and ov always do, these are means over its heads."]
    return Section(f"The {subject}, by layer", text, column_charts, [table])


def _matrices_chart(
    name: str, caption: str, axis: Axis | Scale, means: pl.DataFrame, column: str, zero: bool = True
) -> Chart:
    """Return a chart of one column of `means`, with a line for each matrix."""
    long = means.select("step", series="matrix", value=column)
    matrices = long["series"].unique(maintain_order=True)
    colors = dict(zip(matrices, cycle(_MATRIX_COLORS)))
    return Chart(name, caption, charts.lines(axis, long, colors, LABELS[column], zero=zero))


def _singular_values_section(shapes: pl.DataFrame) -> Section:
    """Return a chart of each matrix's singular values, with a line for each of the layers that are shown."""
    matrix_charts = []
    for shape in shapes.partition_by("matrix"):
        name = shape["matrix"][0]
        # A `line` column gives thin lines without points.
        long = shape.select("value", step="place", series=pl.format("layer {}", "layer"), line=0)
        layers = long["series"].unique(maintain_order=True)
        darkest_shades = _LAYER_SHADES[-len(layers) :]
        colors = dict(zip(layers, darkest_shades, strict=True))
        axis = Scale("component, largest first (log scale)", 1, max(2, *long["step"]), log=True)
        matrix_charts.append(
            Chart(f"values-{name}", f"Singular values of {name}", charts.lines(axis, long, colors, "singular value"))
        )
    text = ["The first, middle and last layers. The run folder holds them all."]
    return Section("Singular values", text, matrix_charts)


def _qk_section(run: SpectrumAnalysis, axis: Scale) -> Section:
    text = [
        "A head scores a query x against a key y as xᵀ(QᵀK)y. Positive eigenvalues make it attend to tokens like the "
        "query. Biases, norms and scaling are left out, and under rotary positions this describes offset zero only."
    ]
    return Section("The QK product", text, [_traces_chart(run, axis), _eigenvalues_chart(run)])


def _traces_chart(run: SpectrumAnalysis, axis: Scale) -> Chart:
    """Return the trace of the QK product by layer: its mean, with a faint line for each head."""
    label = "mean of the heads"
    qk = run.result.table.filter(matrix="qk")
    heads = qk.select(step="layer", series=pl.lit(label), line="head", value="trace")
    mean = run.qk_traces.select(step="layer", value="trace", series=pl.lit(label))
    plot = charts.lines(axis, mean, {label: PALETTE[0]}, "trace", faint=heads)
    return Chart("qk-traces", "Trace of each head", plot)


def _eigenvalues_chart(run: SpectrumAnalysis) -> Chart:
    """Return a sample of the QK product's eigenvalues in the complex plane, for the layers that are shown."""
    layers = run.shapes.filter(matrix="qk")["layer"].unique().sort()
    colors = {f"layer {layer}": color for layer, color in zip(layers, PALETTE[1:], strict=False)}
    qk = run.result.table.filter(matrix="qk")
    heads = qk.select(series=pl.format("layer {}", "layer"), x="eigenvalues_real", y="eigenvalues_imag")
    points = heads.filter(pl.col("series").is_in(list(colors))).explode("x", "y")
    sample = points.sample(min(len(points), _MAX_EIGENVALUES), seed=0)
    plot = scatter(sample, colors, "real part", "imaginary part", size=8)
    return Chart("qk-eigenvalues", "Eigenvalues", plot)


def training_section(means: pl.DataFrame, axis: Axis) -> Section:
    """Return the section on a run's attention weights, from their `means` by step."""
    qk = means.filter(matrix="qk")
    stored = means.filter(pl.col("matrix") != "qk")
    weights = stored.filter(of="weights")
    change = stored.filter(pl.col("of") == "change", pl.col("norm") > 0)
    step_charts = [
        _matrices_chart("spectra-rank", "Effective rank of the weights", axis, weights, "effective_rank", zero=False),
        _matrices_chart("spectra-trace", "Trace of the QK product, over all heads", axis, qk, "trace", zero=False),
    ]
    if not change.is_empty():
        step_charts += [
            _matrices_chart("spectra-change-norm", "Size of the change since the start", axis, change, "norm"),
            _matrices_chart("spectra-change-rank", "Stable rank of that change", axis, change, "stable_rank"),
        ]

    layers = means["layers"][0]
    listed = ", ".join(str(layer) for layer in layers)
    scope = f"means over layers {listed}" if len(layers) > 1 else f"of layer {listed}"
    return Section("The attention weights", [f"These are {scope}. {_RANKS_TEXT}"], step_charts)
