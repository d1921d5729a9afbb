"""Charts of how form and content are learned: their progress, and the parts of a loss or of the answers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from stagewise._report.axes import Axis
from stagewise._report.charts import (
    Chart,
    gap_note,
    line_layers,
    series_chart,
    table_by_step,
    value_ticks,
    with_stretches,
)
from stagewise._report.layers import CONTENT, FORM, LOSS_FORMAT, SHARE_FORMAT, Layer, Plot, finish, from_rows
from stagewise._stages.forecast import Forecast
from stagewise._stages.verdict import LEARNED

_DARK_GREY = "#374151"
_LEVEL_DASHES = [2, 3]
_STAGE_NAMES = {"form": "form: an answer of the right kind", "content": "content: the right answer"}


class Level(NamedTuple):
    """A horizontal line, and its name in the legend."""

    label: str
    value: float


def stacked_shares(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], title: str) -> Plot:
    """Return a chart of shares that add up to 100%, stacked from the first of `colors` upwards."""
    y = alt.Y("top:Q", title=title, scale=alt.Scale(domain=[0, 1], nice=False), axis=value_ticks(share=True))
    areas = _stacked_layers(axis, long, colors, SHARE_FORMAT, y)
    # The areas fill the chart, and would hide any shading.
    return finish([*areas, *axis.boundaries(), *axis.date_labels()], 200, table_by_step(axis, long))


def stacked_losses(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], title: str, level: Level) -> Plot:
    """Return a chart of losses, stacked from the first of `colors` upwards, with a `level` to compare them to."""
    totals = long.group_by("step").agg(pl.sum("value"))["value"].to_list()
    highest = max(max(totals), level.value, 0.01)
    scale = alt.Scale(domain=[0, highest * 1.05], nice=False)
    y = alt.Y("top:Q", title=title, scale=scale, axis=value_ticks(share=False))
    layers = [*axis.shading(), *_stacked_layers(axis, long, colors, LOSS_FORMAT, y), _level_layer(level, y)]
    layers += axis.date_labels()
    level_by_step = long.select("step", series=pl.lit(level.label), value=level.value)
    return finish(layers, 160, table_by_step(axis, long, level_by_step))


def _stacked_layers(
    axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], value_format: str, y: Any
) -> list[Layer]:
    """Return stacked areas, and a stacked bar at each step that lies far from any other."""
    order = pl.col("series").replace_strict(list(colors), range(len(colors)), return_dtype=pl.Int64)
    points = with_stretches(axis, long).sort("step", order).with_columns(top=pl.col("value").cum_sum().over("step"))
    points = points.with_columns(bottom=pl.col("top") - pl.col("value"))
    stacks = series_chart(axis, points, colors, value_format, symbol="circle").encode(y=y, y2="bottom:Q")
    layers = [stacks.mark_area(opacity=0.85).encode(detail="stretch:N")]
    if points["alone"].any():
        layers.append(stacks.transform_filter("datum.alone").mark_rule(strokeWidth=8, opacity=0.85))
    return layers


def _level_layer(level: Level, y: Any) -> Layer:
    """Return a level's line. It is named in the legend, where no curve can run through the name."""
    line = from_rows([{"value": level.value, "top": level.value, "text": level.label}])
    legend = alt.Legend(title=None, orient="bottom", symbolType="stroke", symbolDash=_LEVEL_DASHES, labelLimit=300)
    stroke = alt.Stroke("text:N", scale=alt.Scale(range=[_DARK_GREY]), legend=legend)
    return line.mark_rule(strokeDash=_LEVEL_DASHES).encode(y=y, stroke=stroke)


def progress_chart(axis: Axis, long: pl.DataFrame, forecast: Forecast | None = None) -> Chart:
    """Return a chart of how far form and content have come, with the level that counts as learned.

    With a `forecast`, it also shows when content should reach that. `low` and `high` columns give each curve a band.
    """
    if forecast:
        marks = (*axis.marks, (forecast.step, f"forecast: step {forecast.step:,}"))
        axis = replace(axis, last=max(axis.last, forecast.high), marks=marks)
    y = _progress_y("value")
    named = long.with_columns(pl.col("series").replace(_STAGE_NAMES))
    colors = dict(zip(_STAGE_NAMES.values(), (FORM, CONTENT), strict=True))
    points = with_stretches(axis, named)
    curves = series_chart(axis, points, colors, SHARE_FORMAT).encode(y=y)

    layers = [
        *axis.shading(),
        *axis.mark_layers(),
        _level_layer(Level(f"counts as learned: {LEARNED:.0%}", LEARNED), y),
    ]
    if "low" in long.columns:
        layers.append(curves.mark_area(opacity=0.2).encode(y=_progress_y("low"), y2="high:Q", detail="stretch:N"))
    layers += line_layers(curves, points, strokeWidth=2.5)
    if forecast:
        interval = from_rows([{"value": LEARNED, "low": forecast.low, "high": forecast.high}])
        layers.append(interval.mark_rule(color=CONTENT, strokeWidth=4).encode(x=axis.x("low"), x2="high:Q", y=y))
    layers += axis.date_labels()
    plot = finish(layers, 170, table_by_step(axis, long), gap_note(points))
    return Chart("stages", "How much of form and of content is learned", plot)


def _progress_y(field: str) -> Any:
    """Return the encoding of a share of the loss."""
    scale = alt.Scale(domain=[0, 1], nice=False)
    ticks = alt.Axis(format=SHARE_FORMAT, values=[0, 0.25, 0.5, 0.75, 1])
    return alt.Y(f"{field}:Q", title="share of the loss that is gone", scale=scale, axis=ticks)
