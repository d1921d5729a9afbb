"""Charts that have no step axis: points and maps."""

from collections.abc import Mapping

import altair as alt
import polars as pl

from stagewise._report.charts import GREY, Spec, finish, from_rows

Range = tuple[float, float]


def scatter(
    points: pl.DataFrame,
    colors: Mapping[str, str],
    x_title: str,
    y_title: str,
    *,
    size: int = 14,
    domains: tuple[Range, Range] | None = None,
    diagonal: float | None = None,
) -> Spec:
    """Points with `x`, `y` and `series`. `diagonal` makes both axes logarithmic, and shades y = x ± that share."""
    layers = []
    if diagonal:
        low, high = min(*points["x"], *points["y"]) / 1.5, max(*points["x"], *points["y"]) * 1.5
        domains = ((low, high), (low, high))
        band = [{"x": x, "y": x * (1 - diagonal), "top": x * (1 + diagonal)} for x in (low, high)]
        layers.append(from_rows(band).mark_area(color=GREY, opacity=0.15, clip=True).encode(y2="top:Q"))
    scales = [alt.Scale(type="log" if diagonal else "linear", domain=d, nice=False) for d in domains or ()]
    x_scale, y_scale = scales or (alt.Scale(), alt.Scale())
    ticks = alt.Axis(tickCount=5, format="~r")
    x = alt.X("x:Q", title=x_title, scale=x_scale, axis=ticks)
    y = alt.Y("y:Q", title=y_title, scale=y_scale, axis=ticks)
    legend = alt.Legend(title=None, orient="top", symbolOpacity=1) if len(colors) > 1 else None
    color = alt.Color("series:N", scale=alt.Scale(domain=list(colors), range=list(colors.values())), legend=legend)
    layers.append(
        from_rows(points.to_dicts()).mark_circle(size=size, opacity=0.75).encode(color=color, tooltip=["x:Q", "y:Q"])
    )
    return finish([layer.encode(x=x, y=y) for layer in layers], 240)


def heatmap(cells: pl.DataFrame, x_title: str, y_title: str, domain: Range, scheme: str = "blues") -> Spec:
    """Cells with labels `x` and `y`, in their order, a `value` to colour by and a `text` to show."""
    xs, ys = (cells[name].unique(maintain_order=True).to_list() for name in "xy")
    base = from_rows(cells.to_dicts()).encode(
        x=alt.X("x:O", title=x_title, sort=xs, axis=alt.Axis(labelAngle=0, ticks=False, domain=False)),
        y=alt.Y("y:O", title=y_title or None, sort=ys, axis=alt.Axis(ticks=False, domain=False)),
    )
    color = alt.Color("value:Q", scale=alt.Scale(domain=domain, scheme=scheme, clamp=True), legend=None)
    dark = f"datum.value > {domain[0] + 0.55 * (domain[1] - domain[0])}"
    text = base.mark_text(fontSize=11).encode(
        text="text:N", color=alt.condition(dark, alt.value("white"), alt.value("#111"))
    )
    return finish([base.mark_rect(stroke="white").encode(color=color), text], len(ys) * (30 if len(ys) <= 12 else 18))
