"""Charts of curves. Every source of curves draws with these.

They take a long table: a row for each point, with its `step`, the name of its `series` and its `value`.
"""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import polars as pl

from stagewise._data.formats.spreadsheet import escape_formula
from stagewise._report.axes import Axis, Scale
from stagewise._report.layers import (
    GREY,
    LOSS_FORMAT,
    NUMBER_FORMAT,
    SHARE_FORMAT,
    TICK_COUNT,
    Layer,
    Plot,
    finish,
    from_rows,
)
from stagewise._report.means import CAPTIONS

# A line with more steps than this has no point at each.
_MAX_POINTS = 30
# In characters: the room in one row of a legend, what a symbol takes of it, and the longest name in two columns.
_LEGEND_WIDTH = 48
_SYMBOL_WIDTH = 5
_COLUMN_WIDTH = 20

_SIGNIFICANT_DIGITS = 5


@dataclass(frozen=True)
class Chart:
    """A plot with its caption. `name` is its file name when it is saved."""

    name: str
    caption: str
    plot: Plot

    @property
    def rows(self) -> list[list[object]]:
        """The rows of its data, with numbers rounded, and with empty text where nothing was measured."""
        return [[_cell(value) for value in row] for row in self.plot.table.rows()]

    @property
    def csv(self) -> str:
        """Its data as CSV, in which no cell runs as a formula."""
        text = io.StringIO()
        rows: list[Sequence[object]] = [self.plot.table.columns, *self.rows]
        csv.writer(text).writerows(map(escape_formula, row) for row in rows)
        return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    return "" if value is None else value


def _step_title(axis: Axis | Scale) -> str:
    return axis.title.removesuffix(" (log scale)") if isinstance(axis, Scale) else "step"


def table_by_step(axis: Axis | Scale, *long_tables: pl.DataFrame) -> pl.DataFrame:
    """Return long tables as one for people to read: a row for each step, and a column for each line."""
    cells = []
    for long in long_tables:
        name = pl.col("series")
        if "line" in long.columns and long["line"].n_unique() > 1:
            name = pl.format("{} ({})", "series", "line")
        for field, suffix in {"value": "", "low": ", low", "high": ", high"}.items():
            if field in long.columns:
                cells.append(long.select("step", column=name + suffix, cell=pl.col(field).cast(pl.Float64)))
    measured = pl.concat(cells, how="vertical_relaxed").drop_nulls("cell")
    # A user's series may be called "step", so names are kept apart by spaces.
    prefixed = measured.with_columns(column=" " + pl.col("column"))
    wide = prefixed.pivot("column", index="step", values="cell", aggregate_function="first")
    names = [_step_title(axis), *(name[1:] for name in wide.columns[1:])]
    unique_names = [name + " " * names[:place].count(name) for place, name in enumerate(names)]
    return wide.sort("step").rename(dict(zip(wide.columns, unique_names, strict=True)))


def with_stretches(axis: Axis | Scale, long: pl.DataFrame) -> pl.DataFrame:
    """Cut each line where its steps lie far apart, since a line there would suggest values that were not measured.

    Each point gets the name of its `stretch`, and whether it is `alone` in that.
    """
    line = [name for name in ("series", "line") if name in long.columns]
    points = long.drop_nulls("value").sort("step", maintain_order=True)
    starts_stretch = axis.are_far(pl.col("step").shift(), pl.col("step")).fill_null(value=False)
    stretch = pl.concat_str(*line, starts_stretch.cum_sum().over(line), separator=" ")
    return points.with_columns(stretch=stretch).with_columns(alone=pl.len().over("stretch") == 1)


def gap_note(points: pl.DataFrame) -> str:
    """Return why some of these points are not joined. Empty if all are."""
    return "Measurements that lie far apart are not joined." if points["alone"].any() else ""


def line_layers(curves: Any, points: pl.DataFrame, **line_style: Any) -> list[Layer]:
    """Return a line for each stretch of the `points`, and then their dots. Of many, only those alone get a dot."""
    line = curves.mark_line(**line_style).encode(detail="stretch:N")
    dots = curves.mark_circle(size=28, opacity=1, clip=line_style.get("clip", False))
    if points["step"].n_unique() <= _MAX_POINTS and "line" not in points.columns:
        return [line, dots]
    if points["alone"].any():
        return [line, dots.transform_filter("datum.alone")]
    return [line]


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

    `symbol` is a fixed shape for the legend.
    """
    long = long.drop_nulls("value")
    names = _series_in(long, colors)
    if not names:
        names = list(colors)
    legend = alt.Legend(
        title=None,
        orient="bottom",
        columns=_legend_columns(names),
        labelLimit=300,
        symbolOpacity=1,
        symbolType=symbol or alt.Undefined,
    )
    color_scale = alt.Scale(domain=names, range=[colors[name] for name in names])
    color = alt.Color("series:N", scale=color_scale, legend=legend)

    step_tooltip = alt.Tooltip("step:Q", format=",", title=_step_title(axis))
    value_tooltip = alt.Tooltip("value:Q", format=value_format)

    return from_rows(long.to_dicts()).encode(x=axis.x(), color=color, tooltip=["series:N", step_tooltip, value_tooltip])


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
    zero: bool = True,
    joined: bool = True,
) -> Plot:
    """Return a chart with a line for each series.

    Args:
        axis: The horizontal axis.
        long: The points. A `line` column splits a series into several lines, and `low` and `high` give a band.
        colors: The colour of each series, in the legend's order.
        title: The title of the vertical axis.
        share: Whether the values are shares, to be drawn from 0% to 100%.
        domain: The ends of the vertical axis, for values that are not shares. Values above it are marked.
        faint: A long table of faint lines to draw behind, with a `line` column.
        dashed: The series whose lines are dashed.
        zero: Whether a vertical axis with no `domain` includes zero.
        joined: False for a measure that is taken at few steps, which is drawn as points alone.
    """
    if share:
        domain = (0, 1)
    value_format = SHARE_FORMAT if share else LOSS_FORMAT
    scale = alt.Scale(domain=domain, nice=False) if domain else alt.Scale(zero=zero)
    y = alt.Y("value:Q", title=title, scale=scale, axis=value_ticks(share))
    points = with_stretches(axis, long)
    curves = series_chart(axis, points, colors, value_format, "stroke" if joined else None).encode(y=y)
    drawn = [long] if faint is None else [long, faint]

    layers = []
    if isinstance(axis, Axis):
        layers += axis.shading() + axis.mark_layers() + axis.date_labels()
    if faint is not None:
        faint_lines = series_chart(axis, with_stretches(axis, faint), colors, value_format)
        layers.append(faint_lines.mark_line(opacity=0.25, strokeWidth=1, clip=True).encode(y=y, detail="stretch:N"))
    if "low" in long.columns:
        layers += _interval_layers(axis, points.drop_nulls("low"), curves.encoding.color, title)
    if joined:
        layers += _joined_layers(curves, points, colors, dashed, clip=bool(domain) and not share)
    else:
        layers.append(_point_layer(curves, points, colors, dashed))
    if domain:
        layers += _overflow_layers(axis, drawn, top=domain[1])
    return finish(layers, 200, table_by_step(axis, *drawn), gap_note(points))


def _interval_layers(axis: Axis | Scale, points: pl.DataFrame, color: Any, title: str) -> list[Layer]:
    """Return a band from `low` to `high` along each stretch, and a bar at each point that is alone."""
    low = alt.Y("low:Q", title=title)
    intervals = from_rows(points.to_dicts()).encode(x=axis.x(), y=low, y2="high:Q", color=color)
    layers = [intervals.mark_area(opacity=0.15, clip=True).encode(detail="stretch:N")]
    if points["alone"].any():
        layers.append(intervals.transform_filter("datum.alone").mark_rule(strokeWidth=6, opacity=0.3))
    return layers


def _joined_layers(
    curves: Any, long: pl.DataFrame, colors: Mapping[str, str], dashed: Sequence[str], clip: bool
) -> list[Layer]:
    """Return the lines themselves: thin where a series has several, or else with points."""
    if "line" in long.columns:
        return line_layers(curves, long, strokeWidth=1, clip=True)
    line, *dots = line_layers(curves, long, clip=clip)
    if dashed:
        names = _series_in(long, colors)
        patterns = [[5, 3] if name in dashed else [1, 0] for name in names]
        line = line.encode(
            strokeDash=alt.StrokeDash("series:N", scale=alt.Scale(domain=names, range=patterns), title=None)
        )
    return [line, *dots]


def _overflow_layers(axis: Axis | Scale, long_tables: Sequence[pl.DataFrame], top: float) -> list[Layer]:
    """Return an arrow at each step where a value lies above the frame, and a legend that says how far."""
    values = pl.concat([long.select("step", "value") for long in long_tables], how="vertical_relaxed")
    above = values.filter(pl.col("value") > top * (1 + 1e-9))
    if above.is_empty():
        return []
    text = f"above the frame, up to {max(above['value']):,.3g}"
    arrows = from_rows([{"step": step, "text": text} for step in above["step"].unique().sort()])
    legend = alt.Legend(title=None, orient="bottom", symbolType="triangle-up", labelLimit=300)
    stroke = alt.Stroke("text:N", scale=alt.Scale(range=[GREY]), legend=legend)
    return [
        arrows.mark_point(shape="triangle-up", size=24, fill="white").encode(x=axis.x(), y=alt.value(4), stroke=stroke)
    ]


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
