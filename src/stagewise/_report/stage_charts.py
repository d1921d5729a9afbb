"""Charts of how form and content are learned: their progress, and the parts of a loss or of the answers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from stagewise._report.charts import (
    CONTENT,
    FORM,
    GREY,
    LOSS_FORMAT,
    SHARE_FORMAT,
    Axis,
    Chart,
    Layer,
    Spec,
    finish,
    from_rows,
    series_chart,
    value_ticks,
)
from stagewise._stages.forecast import Forecast
from stagewise._stages.verdict import LEARNED

_DARK_GREY = "#374151"
# A curve of progress with more steps than this has no point at each.
_MAX_POINTS = 40


class Level(NamedTuple):
    """A labelled horizontal line."""

    label: str
    value: float


def stacked_shares(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], title: str) -> Spec:
    """Return a chart of shares that add up to 100%, stacked from the first of `colors` upwards."""
    y = alt.Y("value:Q", title=title, scale=alt.Scale(domain=[0, 1], nice=False), axis=value_ticks(share=True))
    areas = _areas(axis, long, colors, SHARE_FORMAT, y)
    # The areas fill the chart, and would hide any shading.
    return finish([areas, *axis.boundaries()], height=200)


def stacked_losses(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], title: str, level: Level) -> Spec:
    """Return a chart of losses, stacked from the first of `colors` upwards, with a `level` to compare them to."""
    totals = long.group_by("step").agg(pl.sum("value"))["value"].to_list()
    highest = max(max(totals), level.value, 0.01)
    scale = alt.Scale(domain=[0, highest * 1.05], nice=False)
    y = alt.Y("value:Q", title=title, scale=scale, axis=value_ticks(share=False))
    areas = _areas(axis, long, colors, LOSS_FORMAT, y)

    line = from_rows([{"value": level.value, "step": axis.last, "text": level.label}]).encode(y=y.stack(None))
    rule = line.mark_rule(color=_DARK_GREY, strokeDash=[2, 3])
    label = line.mark_text(align="right", dx=-3, dy=-7, color=_DARK_GREY).encode(x=axis.x(), text="text:N")
    return finish([*axis.shading(), areas, rule, label], height=160)


def _areas(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], value_format: str, y: Any) -> Layer:
    areas = series_chart(axis, long, colors, value_format, symbol="circle").mark_area(opacity=0.85)
    return areas.encode(y=y, order="order:Q")


def progress_chart(axis: Axis, long: pl.DataFrame, forecast: Forecast | None = None) -> Chart:
    """Return a chart of how far form and content have come, with the level that counts as learned.

    With a `forecast`, it also shows where content is heading. `low` and `high` columns give each curve a band.
    """
    if forecast:
        axis = replace(axis, last=max(axis.last, forecast.high))
    y = _progress_y("value")
    curves = series_chart(axis, long, {"form": FORM, "content": CONTENT}, SHARE_FORMAT).encode(y=y)

    layers = axis.shading() + axis.mark_layers() + _learned_level(axis, y)
    if "low" in long.columns:
        layers.append(curves.mark_area(opacity=0.2).encode(y=_progress_y("low"), y2="high:Q"))
    points = {"size": 18} if long["step"].n_unique() <= _MAX_POINTS else False
    layers.append(curves.mark_line(point=points, strokeWidth=2.5))
    content = long.filter(series="content")
    if forecast and not content.is_empty():
        layers += _forecast_layers(axis, y, content.row(-1, named=True), forecast)
    layers += axis.date_labels()
    return Chart("stages", "How much of form and of content is learned", finish(layers, height=320))


def _progress_y(field: str) -> Any:
    """Return the encoding of a share of the loss. The room above 100% holds the stages' dates."""
    scale = alt.Scale(domain=[0, 1.3], nice=False)
    ticks = alt.Axis(format=SHARE_FORMAT, values=[0, 0.25, 0.5, 0.75, 1])
    return alt.Y(f"{field}:Q", title="share of the loss that is gone", scale=scale, axis=ticks)


def _learned_level(axis: Axis, y: Any) -> list[Layer]:
    """Return the labelled line at the progress that counts as learned."""
    level = from_rows([{"value": LEARNED, "step": 0, "text": f"counts as learned: {LEARNED:.0%}"}]).encode(y=y)
    rule = level.mark_rule(color=GREY, strokeDash=[2, 3])
    label = level.mark_text(align="left", dx=3, dy=9, color=GREY).encode(x=axis.x(), text="text:N")
    return [rule, label]


def _forecast_layers(axis: Axis, y: Any, last_point: dict[str, Any], forecast: Forecast) -> list[Layer]:
    """Return a dashed line from content's last point to its forecast, and that forecast's interval and label."""
    end_point = {
        "step": forecast.step,
        "value": LEARNED,
        "low": forecast.low,
        "high": forecast.high,
        "text": f"forecast: step {forecast.step:,}",
    }
    path = from_rows([last_point, end_point]).encode(y=y)
    end = from_rows([end_point]).encode(y=y)
    return [
        path.mark_line(color=CONTENT, strokeDash=[5, 4]).encode(x=axis.x()),
        end.mark_rule(color=CONTENT, strokeWidth=3).encode(x=axis.x("low"), x2="high:Q"),
        end.mark_text(align="right", dy=-9, fontSize=12).encode(x=axis.x("high"), text="text:N"),
    ]
