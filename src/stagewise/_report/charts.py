"""Charts on the run's step axis, as Vega-Lite specifications. Every source of curves draws with these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import polars as pl

from stagewise._stages.finder import Stages

FORM, CONTENT, GREY = "#3b7dc4", "#e08a1e", "#6b7280"
PALETTE = ("#1f2937", "#0f9b8e", "#b4459b", "#e08a1e", "#3b7dc4", "#c0392b", "#7a8b1d", "#8c6d5a")
Spec = dict[str, Any]
Layer = Any


@dataclass(frozen=True)
class Axis:
    """A log axis that has room for step 0, with the stages to shade along it."""

    last: int
    stages: Stages | None = None

    def x(self, field: str = "step") -> Any:
        base = 2 if self.last <= 128 else 4 if self.last <= 1000 else 10
        ticks = [0, *(base**n for n in range(12) if base**n <= self.last)]
        scale = alt.Scale(type="symlog", domain=[0, max(self.last, 1)], nice=False)
        return alt.X(f"{field}:Q", title="step (log scale)", scale=scale, axis=alt.Axis(values=ticks, format=",d"))

    def _dated(self) -> list[tuple[str, str, Any]]:
        stages = (("form", FORM, self.stages.form), ("content", CONTENT, self.stages.content)) if self.stages else ()
        dated = [(name, color, stage.learned) for name, color, stage in stages if stage and stage.learned]
        return sorted((entry for entry in dated if entry[2].step), key=lambda entry: entry[2].step)

    def shading(self) -> list[Layer]:
        layers, start = [], 0
        for _, color, learned in self._dated():
            span = _chart([{"step": start, "end": learned.step}])
            layers.append(span.mark_rect(color=color, opacity=0.1).encode(x=self.x(), x2="end:Q"))
            layers.append(span.mark_rule(color=color, strokeDash=[4, 3]).encode(x=self.x("end")))
            start = learned.step
        return layers

    def labels(self) -> list[Layer]:
        """Each stage's date and interval, one above the other, so that close dates do not collide."""
        layers = []
        for n, (name, color, learned) in enumerate(self._dated()):
            high = self.last if learned.high is None else learned.high
            text = f"{name} learned: step {learned.step:,}"
            mark = _chart([{"step": learned.step, "low": learned.low, "high": high, "text": text}])
            y = alt.value(24 + 30 * n)
            left = learned.step**2 < self.last
            label = mark.mark_text(align="left" if left else "right", dx=4 if left else -4, dy=-11, fontSize=12)
            layers += [
                mark.mark_rule(color=color, strokeWidth=3).encode(x=self.x("low"), x2="high:Q", y=y),
                label.encode(x=self.x(), y=y, text="text:N"),
            ]
        return layers


def _chart(rows: Sequence[Mapping[str, Any]]) -> Any:
    return alt.Chart({"values": list(rows)})


def series(table: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    """Columns of a table with a `step`, as the long table that the charts take, under their labels."""
    return table.rename(dict(columns)).unpivot(list(columns.values()), index="step", variable_name="series")


def _series_chart(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], form: str) -> Any:
    rows = [{**row, "order": list(colors).index(row["series"])} for row in long.drop_nulls("value").to_dicts()]
    shown = [name for name in colors if any(row["series"] == name for row in rows)]
    wide = sum(len(name) + 5 for name in shown) > 48
    legend = alt.Legend(
        title=None,
        orient="top",
        columns=(1 if max(map(len, shown)) > 20 else 2) if wide else 0,
        labelLimit=300,
        symbolOpacity=1,
    )
    return _chart(rows).encode(
        x=axis.x(),
        color=alt.Color("series:N", scale=alt.Scale(domain=shown, range=[colors[s] for s in shown]), legend=legend),
        tooltip=["series:N", alt.Tooltip("step:Q", format=","), alt.Tooltip("value:Q", format=form)],
    )


def stacked(
    axis: Axis,
    long: pl.DataFrame,
    colors: Mapping[str, str],
    title: str,
    *,
    share: bool = False,
    small: bool = False,
    level: tuple[str, float] | None = None,
) -> Spec:
    """Areas, from the first of `colors` upwards. `level` is a labelled horizontal line."""
    top = max(long.group_by("step").agg(pl.sum("value"))["value"].to_list())
    domain = [0, 1] if share else [0, max(top, level[1] if level else 0, 0.01) * (1.05 if small else 1.3)]
    y = alt.Y("value:Q", title=title, scale=alt.Scale(domain=domain, nice=False), axis=_ticks(share))
    areas = _series_chart(axis, long, colors, ".0%" if share else ".3f").mark_area(opacity=0.85)
    areas = areas.encode(y=y, order="order:Q")
    layers = [areas, *axis.shading()[1::2]] if share else [*axis.shading(), areas]
    if level:
        line = _chart([{"value": level[1], "step": axis.last, "text": level[0]}]).encode(y=y.stack(None))
        layers.append(line.mark_rule(color="#374151", strokeDash=[2, 3]))
        layers.append(line.mark_text(align="right", dx=-3, dy=-7, color="#374151").encode(x=axis.x(), text="text:N"))
    return finish(layers if small or share else [*layers, *axis.labels()], 160 if small else 200 if share else 300)


def lines(axis: Axis, long: pl.DataFrame, colors: Mapping[str, str], title: str, *, share: bool = False) -> Spec:
    y = alt.Y("value:Q", title=title, scale=alt.Scale(domain=[0, 1]) if share else alt.Scale(), axis=_ticks(share))
    curves = _series_chart(axis, long, colors, ".0%" if share else ".3f").mark_line(point={"size": 18})
    return finish([*axis.shading(), curves.encode(y=y)], 200)


def _ticks(share: bool) -> Any:
    return alt.Axis(format=".0%" if share else "~r", tickCount=5)


def finish(layers: list[Layer], height: int) -> Spec:
    return (
        alt.layer(*layers)
        .properties(width="container", height=height, background="white")
        .configure_axis(gridColor="#eceef1", labelFontSize=11, titleFontSize=12, titleFontWeight="normal")
        .configure_legend(labelFontSize=12)
        .configure_view(stroke=None)
        .to_dict(validate=False)
    )
