"""Charts of curves, as Vega-Lite specifications. Every source of curves draws with these."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import polars as pl

from stagewise._report.means import CAPTIONS
from stagewise._stages.finder import Stages
from stagewise._stages.forecast import Forecast
from stagewise._stages.verdict import LEARNED

FORM, CONTENT, GREY = "#3b7dc4", "#e08a1e", "#6b7280"
PALETTE = ("#1f2937", "#0f9b8e", "#b4459b", "#e08a1e", "#3b7dc4", "#c0392b", "#7a8b1d", "#8c6d5a")
Spec = dict[str, Any]
Layer = Any


@dataclass(frozen=True)
class Chart:
    name: str  # its file name when exported
    caption: str
    spec: Spec


@dataclass(frozen=True)
class Axis:
    """A log axis that has room for step 0, with the stages to shade along it and named steps to mark."""

    last: int
    stages: Stages | None = None
    marks: tuple[tuple[int, str], ...] = ()
    names: tuple[str, str] = ("form", "content")

    def x(self, field: str = "step") -> Any:
        base = 2 if self.last <= 128 else 4 if self.last <= 1000 else 10
        ticks = [0, *(base**n for n in range(12) if base**n <= self.last)]
        scale = alt.Scale(type="symlog", domain=[0, max(self.last, 1)], nice=False)
        return alt.X(f"{field}:Q", title="step (log scale)", scale=scale, axis=alt.Axis(values=ticks, format=",d"))

    def _dated(self) -> list[tuple[str, str, Any]]:
        stages = (self.stages.form, self.stages.content) if self.stages else ()
        named = zip(self.names, (FORM, CONTENT), stages, strict=False)
        dated = [(name, color, s.learned) for name, color, s in named if s and s.learned and s.learned.step]
        return sorted(dated, key=lambda entry: entry[2].step)

    def shading(self) -> list[Layer]:
        layers, start = [], 0
        for _, color, learned in self._dated():
            span = from_rows([{"step": start, "end": learned.step}])
            layers.append(span.mark_rect(color=color, opacity=0.1).encode(x=self.x(), x2="end:Q"))
            layers.append(span.mark_rule(color=color, strokeDash=[4, 3]).encode(x=self.x("end")))
            start = learned.step
        return layers

    def marked(self) -> list[Layer]:
        if not (rows := [{"step": step, "text": text} for step, text in self.marks if step <= self.last]):
            return []
        marks = from_rows(rows).encode(x=self.x())
        names = marks.mark_text(angle=270, align="left", dx=3, dy=-6, fontSize=10, color=GREY)
        return [marks.mark_rule(color=GREY), names.encode(y=alt.value(alt.expr("0.75 * height")), text="text:N")]

    def labels(self) -> list[Layer]:
        """Each stage's date and interval, one above the other, so that close dates do not collide."""
        layers = []
        for n, (name, color, learned) in enumerate(self._dated()):
            high = self.last if learned.high is None else learned.high
            text = f"{name} learned: step {learned.step:,}"
            mark = from_rows([{"step": learned.step, "low": learned.low, "high": high, "text": text}])
            y = alt.value(20 + 28 * n)
            left = learned.step**2 < self.last
            label = mark.mark_text(align="left" if left else "right", dx=4 if left else -4, dy=-11, fontSize=12)
            layers += [
                mark.mark_rule(color=color, strokeWidth=3).encode(x=self.x("low"), x2="high:Q", y=y),
                label.encode(x=self.x(), y=y, text="text:N"),
            ]
        return layers


@dataclass(frozen=True)
class Scale:
    """A plain axis, for curves whose `step` column holds something else."""

    title: str
    low: float
    high: float
    format: str = "~r"
    log: bool = False

    def x(self, field: str = "step") -> Any:
        scale = alt.Scale(type="log" if self.log else "linear", domain=[self.low, self.high], nice=False)
        if self.log:
            powers = [10.0**n for n in range(-4, 6) if self.low <= 10.0**n <= self.high]
            ticks = alt.Axis(format=self.format, values=powers)
        else:
            ticks = alt.Axis(format=self.format, tickCount=min(5, self.high - self.low) if self.format == "~r" else 5)
        return alt.X(f"{field}:Q", title=self.title, scale=scale, axis=ticks)


def from_rows(rows: Sequence[Mapping[str, Any]]) -> Any:
    # Altair copies its data at every turn. As one string that is free, and `finish` unpacks it.
    return alt.Chart({"values": json.dumps(list(rows))})


def series(table: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    """Columns of a table with a `step`, as the long table that the charts take, under their labels."""
    return table.rename(dict(columns)).unpivot(list(columns.values()), index="step", variable_name="series")


def _series_chart(
    axis: Axis | Scale, long: pl.DataFrame, colors: Mapping[str, str], form: str, symbol: str = "stroke"
) -> Any:
    long = long.drop_nulls("value")
    present = set(long["series"])
    shown = [name for name in colors if name in present] or list(colors)
    order = pl.col("series").replace_strict({name: n for n, name in enumerate(colors)}, return_dtype=pl.Int64)
    wide = sum(len(name) + 5 for name in shown) > 48
    columns = (1 if max(map(len, shown)) > 20 else 2) if wide else 0
    legend = alt.Legend(title=None, orient="top", columns=columns, labelLimit=300, symbolOpacity=1, symbolType=symbol)
    at = alt.Tooltip("step:Q", format=",", title=axis.title if isinstance(axis, Scale) else "step")
    return from_rows(long.with_columns(order=order).to_dicts()).encode(
        x=axis.x(),
        color=alt.Color("series:N", scale=alt.Scale(domain=shown, range=[colors[s] for s in shown]), legend=legend),
        tooltip=["series:N", at, alt.Tooltip("value:Q", format=form)],
    )


def stacked(
    axis: Axis,
    long: pl.DataFrame,
    colors: Mapping[str, str],
    title: str,
    *,
    share: bool = False,
    level: tuple[str, float] | None = None,
) -> Spec:
    """Areas, from the first of `colors` upwards. `level` is a labelled horizontal line."""
    top = max(long.group_by("step").agg(pl.sum("value"))["value"].to_list())
    domain = [0, 1] if share else [0, max(top, level[1] if level else 0, 0.01) * 1.05]
    y = alt.Y("value:Q", title=title, scale=alt.Scale(domain=domain, nice=False), axis=_ticks(share))
    areas = _series_chart(axis, long, colors, ".0%" if share else ".3f", "circle").mark_area(opacity=0.85)
    areas = areas.encode(y=y, order="order:Q")
    layers = [areas, *axis.shading()[1::2]] if share else [*axis.shading(), areas]
    if level:
        line = from_rows([{"value": level[1], "step": axis.last, "text": level[0]}]).encode(y=y.stack(None))
        layers.append(line.mark_rule(color="#374151", strokeDash=[2, 3]))
        layers.append(line.mark_text(align="right", dx=-3, dy=-7, color="#374151").encode(x=axis.x(), text="text:N"))
    return finish(layers, 200 if share else 160)


def lines(
    axis: Axis | Scale,
    long: pl.DataFrame,
    colors: Mapping[str, str],
    title: str,
    *,
    share: bool = False,
    domain: tuple[float, float] | None = None,
    each: pl.DataFrame | None = None,
    dashed: Sequence[str] = (),
    dated: bool = False,
    zero: bool = True,
) -> Spec:
    """A line for each series, and for each of its `line`s if it has them. `low` and `high` columns give a band.

    `each` holds faint lines to draw behind. `dated` writes the stages' dates on the chart.
    """
    domain, form = (0, 1) if share else domain, ".0%" if share else ".3f"
    scale = alt.Scale(domain=domain, nice=False) if domain else alt.Scale(zero=zero)
    y = alt.Y("value:Q", title=title, scale=scale, axis=_ticks(share))
    layers = [*axis.shading(), *axis.marked()] if isinstance(axis, Axis) else []
    curves = _series_chart(axis, long, colors, form).encode(y=y)
    lined = {}
    if dashed:
        shown = [name for name in colors if name in set(long["series"])]
        dashes = alt.Scale(domain=shown, range=[[5, 3] if name in dashed else [1, 0] for name in shown])
        lined = {"strokeDash": alt.StrokeDash("series:N", scale=dashes, title=None)}
    if each is not None:
        faint = _series_chart(axis, each, colors, form).mark_line(opacity=0.25, strokeWidth=1, clip=True)
        layers.append(faint.encode(y=y, detail="line:N"))
    if "low" in long.columns:
        band = from_rows(long.drop_nulls("low").to_dicts()).mark_area(opacity=0.15, clip=True)
        layers.append(band.encode(x=axis.x(), y=alt.Y("low:Q", title=title), y2="high:Q", color=curves.encoding.color))
    if "line" in long.columns:
        layers.append(curves.mark_line(strokeWidth=1, clip=True).encode(detail="line:N"))
    else:
        points = {"size": 18} if long["step"].n_unique() <= 30 and not dashed else False
        layers.append(curves.mark_line(point=points, clip=each is not None or bool(domain and dashed)).encode(**lined))
    return finish([*layers, *(axis.labels() if dated and isinstance(axis, Axis) else [])], 240 if dated else 200)


def mean_chart(
    name: str, axis: Axis | Scale, long: pl.DataFrame, mean: str, colors: Mapping[str, str], **more: Any
) -> Chart:
    """Lines of one of the facts' means. `long` has it as its `value`, or in a column of its name."""
    share = mean in ("well_formed", "correct", "recalled")
    long = long.select("step", "series", value=mean) if mean in long else long
    spec = lines(axis, long, colors, "share" if share else "nats per answer", share=share, **more)
    return Chart(name, "Recalled facts" if mean == "recalled" else CAPTIONS[mean], spec)


def progress(axis: Axis, long: pl.DataFrame, ahead: Forecast | None = None) -> Spec:
    """How far form and content have come, with the level that counts as learned, and where content is heading."""
    colors, own = {"form": FORM, "content": CONTENT}, long.filter(series="content")
    axis = replace(axis, last=max(axis.last, ahead.high)) if ahead else axis
    scale, ticks = alt.Scale(domain=[0, 1.3], nice=False), alt.Axis(format=".0%", values=[0, 0.25, 0.5, 0.75, 1])
    title = "share of the loss that is gone"
    y = alt.Y("value:Q", title=title, scale=scale, axis=ticks)
    curves = _series_chart(axis, long, colors, ".0%").encode(y=y)
    level = from_rows([{"value": LEARNED, "step": 0, "text": f"counts as learned: {LEARNED:.0%}"}]).encode(y=y)
    layers = [*axis.shading(), *axis.marked(), level.mark_rule(color=GREY, strokeDash=[2, 3])]
    layers.append(level.mark_text(align="left", dx=3, dy=9, color=GREY).encode(x=axis.x(), text="text:N"))
    if "low" in long.columns:
        layers.append(
            curves.mark_area(opacity=0.2).encode(y=alt.Y("low:Q", title=title, scale=scale, axis=ticks), y2="high:Q")
        )
    layers.append(curves.mark_line(point={"size": 18} if long["step"].n_unique() <= 40 else False, strokeWidth=2.5))
    if ahead and len(own):
        end = {
            "step": ahead.step,
            "value": LEARNED,
            "low": ahead.low,
            "high": ahead.high,
            "text": f"forecast: step {ahead.step:,}",
        }
        path, mark = (from_rows(rows).encode(y=y) for rows in ([own.row(-1, named=True), end], [end]))
        layers += [
            path.mark_line(color=CONTENT, strokeDash=[5, 4]).encode(x=axis.x()),
            mark.mark_rule(color=CONTENT, strokeWidth=3).encode(x=axis.x("low"), x2="high:Q"),
            mark.mark_text(align="right", dy=-9, fontSize=12).encode(x=axis.x("high"), text="text:N"),
        ]
    return finish([*layers, *axis.labels()], 320)


def _ticks(share: bool) -> Any:
    return alt.Axis(format=".0%" if share else "~r", tickCount=5)


def finish(layers: list[Layer], height: int) -> Spec:
    spec = (
        alt.layer(*layers)
        .properties(width="container", height=height, background="white")
        .configure_axis(gridColor="#eceef1", labelFontSize=11, titleFontSize=12, titleFontWeight="normal")
        .configure_legend(labelFontSize=12)
        .configure_view(stroke=None)
        .to_dict(validate=False)
    )
    return spec | {"datasets": {name: json.loads(text) for name, text in spec["datasets"].items()}}
