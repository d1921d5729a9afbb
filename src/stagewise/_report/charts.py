"""Charts of curves, as Vega-Lite specifications. Every source of curves draws with these.

They take a long table: a row for each point, with its `step`, the name of its `series` and its `value`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from stagewise._report.means import CAPTIONS
from stagewise._stages.crossing import Crossing
from stagewise._stages.finder import Stages

FORM = "#3b7dc4"
CONTENT = "#e08a1e"
GREY = "#6b7280"
PALETTE = ("#1f2937", "#0f9b8e", "#b4459b", "#e08a1e", "#3b7dc4", "#c0392b", "#7a8b1d", "#8c6d5a")

# Formats in Vega's notation: of a value in a tooltip, and of a plain number on an axis.
SHARE_FORMAT = ".0%"
LOSS_FORMAT = ".3f"
NUMBER_FORMAT = "~r"
TICK_COUNT = 5

# A line with more steps than this has no point at each.
_MAX_POINTS = 30
# In characters: the room in one row of a legend, what a symbol takes of it, and the longest name in two columns.
_LEGEND_WIDTH = 48
_SYMBOL_WIDTH = 5
_COLUMN_WIDTH = 20

Spec = dict[str, Any]
Layer = Any


@dataclass(frozen=True)
class Chart:
    """A chart with its caption. `name` is its file name when it is exported."""

    name: str
    caption: str
    spec: Spec


class _LearnedStage(NamedTuple):
    """A stage as an axis shows it."""

    name: str
    color: str
    learned: Crossing


@dataclass(frozen=True)
class Axis:
    """A log axis of steps that has room for step 0.

    Attributes:
        last: The step at which it ends.
        stages: The stages to shade along it.
        marks: Steps to mark, each with its label.
        names: What the two stages are called.
    """

    last: int
    stages: Stages | None = None
    marks: tuple[tuple[int, str], ...] = ()
    names: tuple[str, str] = ("form", "content")

    def x(self, field: str = "step") -> Any:
        """Return the encoding that places this field along the axis."""
        scale = alt.Scale(type="symlog", domain=[0, max(self.last, 1)], nice=False)
        ticks = alt.Axis(values=self._tick_steps(), format=",d")
        return alt.X(f"{field}:Q", title="step (log scale)", scale=scale, axis=ticks)

    def shading(self) -> list[Layer]:
        """Return the layers that shade each learned stage, and end it with a dashed line."""
        layers = []
        for area, boundary in self._stage_layers():
            layers += [area, boundary]
        return layers

    def boundaries(self) -> list[Layer]:
        """Return the dashed lines that end each learned stage, without its shading."""
        return [boundary for _, boundary in self._stage_layers()]

    def mark_layers(self) -> list[Layer]:
        """Return the layers that draw a labelled line at each of the `marks`."""
        rows = [{"step": step, "text": text} for step, text in self.marks if step <= self.last]
        if not rows:
            return []
        marks = from_rows(rows).encode(x=self.x())
        rules = marks.mark_rule(color=GREY)
        labels = marks.mark_text(angle=270, align="left", dx=3, dy=-6, fontSize=10, color=GREY)
        return [rules, labels.encode(y=alt.value(alt.expr("0.75 * height")), text="text:N")]

    def date_labels(self) -> list[Layer]:
        """Return the layers that give each stage's date and interval.

        They stand one above the other, so that close dates do not collide.
        """
        layers = []
        for row, (name, color, learned) in enumerate(self._learned_stages()):
            high = self.last if learned.high is None else learned.high
            text = f"{name} learned: step {learned.step:,}"
            date = from_rows([{"step": learned.step, "low": learned.low, "high": high, "text": text}])
            y = alt.value(20 + 28 * row)

            bar = date.mark_rule(color=color, strokeWidth=3)
            layers.append(bar.encode(x=self.x("low"), x2="high:Q", y=y))

            is_in_left_half = learned.step**2 < self.last
            if is_in_left_half:
                label = date.mark_text(align="left", dx=4, dy=-11, fontSize=12)
            else:
                label = date.mark_text(align="right", dx=-4, dy=-11, fontSize=12)
            layers.append(label.encode(x=self.x(), y=y, text="text:N"))
        return layers

    def _tick_steps(self) -> list[int]:
        if self.last <= 128:
            base = 2
        elif self.last <= 1000:
            base = 4
        else:
            base = 10
        powers = [base**exponent for exponent in range(12)]
        return [0] + [power for power in powers if power <= self.last]

    def _learned_stages(self) -> list[_LearnedStage]:
        """Return the stages that were learned after step 0, the earlier one first."""
        if self.stages is None:
            return []
        stages = (self.stages.form, self.stages.content)
        learned_stages = []
        for name, color, stage in zip(self.names, (FORM, CONTENT), stages, strict=True):
            if stage and stage.learned and stage.learned.step:
                learned_stages.append(_LearnedStage(name, color, stage.learned))
        return sorted(learned_stages, key=lambda stage: stage.learned.step)

    def _stage_layers(self) -> list[tuple[Layer, Layer]]:
        """Return each learned stage's shaded area and the dashed line at its end."""
        layers = []
        start = 0
        for stage in self._learned_stages():
            span = from_rows([{"step": start, "end": stage.learned.step}])
            area = span.mark_rect(color=stage.color, opacity=0.1).encode(x=self.x(), x2="end:Q")
            boundary = span.mark_rule(color=stage.color, strokeDash=[4, 3]).encode(x=self.x("end"))
            layers.append((area, boundary))
            start = stage.learned.step
        return layers


@dataclass(frozen=True)
class Scale:
    """A plain axis from `low` to `high`, for curves whose `step` column holds something else."""

    title: str
    low: float
    high: float
    format: str = NUMBER_FORMAT
    log: bool = False

    def x(self, field: str = "step") -> Any:
        """Return the encoding that places this field along the axis."""
        scale = alt.Scale(type="log" if self.log else "linear", domain=[self.low, self.high], nice=False)
        return alt.X(f"{field}:Q", title=self.title, scale=scale, axis=self._ticks())

    def _ticks(self) -> Any:
        if self.log:
            powers = [10.0**exponent for exponent in range(-4, 6)]
            return alt.Axis(format=self.format, values=[power for power in powers if self.low <= power <= self.high])
        if self.format == NUMBER_FORMAT:
            # A short axis of whole numbers, such as layers, gets no ticks between them.
            return alt.Axis(format=self.format, tickCount=min(TICK_COUNT, self.high - self.low))
        return alt.Axis(format=self.format, tickCount=TICK_COUNT)


def from_rows(rows: Sequence[Mapping[str, Any]]) -> Any:
    """Return an Altair chart that has these rows as its data, and no marks yet."""
    # Altair copies its data at every turn. As one string that is free, and `finish` unpacks it.
    return alt.Chart({"values": json.dumps(list(rows))})


def finish(layers: list[Layer], height: int) -> Spec:
    """Return the specification that draws these layers, from back to front, in the report's style."""
    spec = (
        alt.layer(*layers)
        .properties(width="container", height=height, background="white")
        .configure_axis(gridColor="#eceef1", labelFontSize=11, titleFontSize=12, titleFontWeight="normal")
        .configure_legend(labelFontSize=12)
        .configure_view(stroke=None)
        .to_dict(validate=False)
    )
    datasets = {name: json.loads(text) for name, text in spec["datasets"].items()}
    return spec | {"datasets": datasets}


def series(table: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    """Return some columns of a table with a `step` as a long table. `columns` maps each to its series' name."""
    renamed = table.rename(dict(columns))
    return renamed.unpivot(list(columns.values()), index="step", variable_name="series")


def value_ticks(share: bool) -> Any:
    """Return the ticks of a vertical axis: percentages for a share, or else plain numbers."""
    return alt.Axis(format=SHARE_FORMAT if share else NUMBER_FORMAT, tickCount=TICK_COUNT)


def series_chart(
    axis: Axis | Scale, long: pl.DataFrame, colors: Mapping[str, str], value_format: str, symbol: str | None = "stroke"
) -> Any:
    """Return a chart of a long table with its x, colours, legend and tooltips. The caller adds the marks and y.

    Each row gets an `order`, the place of its series in `colors`. `symbol` is a fixed shape for the legend.
    """
    long = long.drop_nulls("value")
    names = _series_in(long, colors)
    if not names:
        names = list(colors)
    legend = alt.Legend(
        title=None,
        orient="top",
        columns=_legend_columns(names),
        labelLimit=300,
        symbolOpacity=1,
        symbolType=symbol or alt.Undefined,
    )
    color_scale = alt.Scale(domain=names, range=[colors[name] for name in names])
    color = alt.Color("series:N", scale=color_scale, legend=legend)

    step_title = axis.title if isinstance(axis, Scale) else "step"
    step_tooltip = alt.Tooltip("step:Q", format=",", title=step_title)
    value_tooltip = alt.Tooltip("value:Q", format=value_format)

    places = {name: place for place, name in enumerate(colors)}
    order = pl.col("series").replace_strict(places, return_dtype=pl.Int64)
    rows = long.with_columns(order=order).to_dicts()
    return from_rows(rows).encode(x=axis.x(), color=color, tooltip=["series:N", step_tooltip, value_tooltip])


def _series_in(long: pl.DataFrame, colors: Mapping[str, str]) -> list[str]:
    """Return the names of the table's series, in the order of `colors`."""
    present = set(long["series"])
    return [name for name in colors if name in present]


def _legend_columns(names: list[str]) -> int:
    """Return how many columns a legend of these names needs. 0 puts them all in one row."""
    width = sum(len(name) + _SYMBOL_WIDTH for name in names)
    if width <= _LEGEND_WIDTH:
        return 0
    longest = max(len(name) for name in names)
    return 1 if longest > _COLUMN_WIDTH else 2


def lines(
    axis: Axis | Scale,
    long: pl.DataFrame,
    colors: Mapping[str, str],
    title: str,
    *,
    share: bool = False,
    domain: tuple[float, float] | None = None,
    faint: pl.DataFrame | None = None,
    dashed: Sequence[str] = (),
    dated: bool = False,
    zero: bool = True,
    joined: bool = True,
) -> Spec:
    """Return a chart with a line for each series.

    Args:
        axis: The horizontal axis.
        long: The points. A `line` column splits a series into several lines, and `low` and `high` give a band.
        colors: The colour of each series, in the legend's order.
        title: The title of the vertical axis.
        share: Whether the values are shares, to be drawn from 0% to 100%.
        domain: The ends of the vertical axis, for values that are not shares.
        faint: A long table of faint lines to draw behind, with a `line` column.
        dashed: The series whose lines are dashed.
        dated: Whether to write the stages' dates on the chart.
        zero: Whether a vertical axis with no `domain` includes zero.
        joined: Whether the points are joined. A line between steps that lie far apart suggests values between them.
    """
    if share:
        domain = (0, 1)
    value_format = SHARE_FORMAT if share else LOSS_FORMAT
    scale = alt.Scale(domain=domain, nice=False) if domain else alt.Scale(zero=zero)
    y = alt.Y("value:Q", title=title, scale=scale, axis=value_ticks(share))
    curves = series_chart(axis, long, colors, value_format, "stroke" if joined else None).encode(y=y)

    layers = []
    if isinstance(axis, Axis):
        layers += axis.shading() + axis.mark_layers()
    if faint is not None:
        faint_lines = series_chart(axis, faint, colors, value_format).mark_line(opacity=0.25, strokeWidth=1, clip=True)
        layers.append(faint_lines.encode(y=y, detail="line:N"))
    if "low" in long.columns:
        band = from_rows(long.drop_nulls("low").to_dicts()).mark_area(opacity=0.15, clip=True)
        layers.append(band.encode(x=axis.x(), y=alt.Y("low:Q", title=title), y2="high:Q", color=curves.encoding.color))
    clip = faint is not None or bool(domain and dashed)
    layers.append(
        _line_layer(curves, long, colors, dashed, clip) if joined else _point_layer(curves, long, colors, dashed)
    )
    if dated and isinstance(axis, Axis):
        layers += axis.date_labels()
    return finish(layers, height=240 if dated else 200)


def _line_layer(curves: Any, long: pl.DataFrame, colors: Mapping[str, str], dashed: Sequence[str], clip: bool) -> Layer:
    """Return the lines themselves: thin where a series has several, or else dashed or with points."""
    if "line" in long.columns:
        return curves.mark_line(strokeWidth=1, clip=True).encode(detail="line:N")
    if dashed:
        names = _series_in(long, colors)
        patterns = [[5, 3] if name in dashed else [1, 0] for name in names]
        dashes = alt.StrokeDash("series:N", scale=alt.Scale(domain=names, range=patterns), title=None)
        return curves.mark_line(point=False, clip=clip).encode(strokeDash=dashes)
    points = {"size": 18} if long["step"].n_unique() <= _MAX_POINTS else False
    return curves.mark_line(point=points, clip=clip)


def _point_layer(curves: Any, long: pl.DataFrame, colors: Mapping[str, str], dashed: Sequence[str]) -> Layer:
    """Return the points alone. A series that would be dashed has diamonds, and the others circles."""
    names = _series_in(long, colors)
    shapes = ["diamond" if name in dashed else "circle" for name in names]
    shape = alt.Shape("series:N", scale=alt.Scale(domain=names, range=shapes), title=None)
    return curves.mark_point(filled=True, size=60, opacity=1).encode(shape=shape)


def mean_chart(
    name: str, axis: Axis | Scale, long: pl.DataFrame, mean: str, colors: Mapping[str, str], dashed: Sequence[str] = ()
) -> Chart:
    """Return the lines of one of the facts' means. `long` has it as its `value`, or in a column of its name."""
    if mean in long:
        long = long.select("step", "series", value=mean)
    share = mean in ("well_formed", "correct", "recalled")
    title = "share" if share else "nats per answer"
    caption = "Recalled facts" if mean == "recalled" else CAPTIONS[mean]
    return Chart(name, caption, lines(axis, long, colors, title, share=share, dashed=dashed, joined=mean != "recalled"))
