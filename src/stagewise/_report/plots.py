"""Charts that have no step axis: points and maps."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl

from stagewise._report.charts import GREY, NUMBER_FORMAT, TICK_COUNT, Layer, Spec, finish, from_rows

Range = tuple[float, float]

# Logarithmic axes reach this factor beyond the outermost points.
_MARGIN = 1.5
# A cell that is further up the colour scale than this is dark, and has white text.
_DARK_FROM = 0.55
# A map with more rows than this has thinner ones.
_MAX_TALL_ROWS = 12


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
    """Return a chart of points, which have an `x`, a `y` and a `series`.

    `domains` gives the ends of the two axes. `diagonal` makes both axes logarithmic, and shades y = x ± that share.
    """
    layers = []
    if diagonal:
        coordinates = [*points["x"], *points["y"]]
        domain = (min(coordinates) / _MARGIN, max(coordinates) * _MARGIN)
        layers.append(_diagonal_band(domain, diagonal))
        x_scale = y_scale = alt.Scale(type="log", domain=domain, nice=False)
    elif domains:
        x_domain, y_domain = domains
        x_scale = alt.Scale(type="linear", domain=x_domain, nice=False)
        y_scale = alt.Scale(type="linear", domain=y_domain, nice=False)
    else:
        x_scale = y_scale = alt.Scale()

    circles = from_rows(points.to_dicts()).mark_circle(size=size, opacity=0.75)
    layers.append(circles.encode(color=_series_color(colors), tooltip=["x:Q", "y:Q"]))

    ticks = alt.Axis(tickCount=TICK_COUNT, format=NUMBER_FORMAT)
    x = alt.X("x:Q", title=x_title, scale=x_scale, axis=ticks)
    y = alt.Y("y:Q", title=y_title, scale=y_scale, axis=ticks)
    return finish([layer.encode(x=x, y=y) for layer in layers], height=240)


def _diagonal_band(domain: Range, share: float) -> Layer:
    """Return the shading of y = x ± this share of x."""
    ends = [{"x": x, "y": x * (1 - share), "top": x * (1 + share)} for x in domain]
    return from_rows(ends).mark_area(color=GREY, opacity=0.15, clip=True).encode(y2="top:Q")


def _series_color(colors: Mapping[str, str]) -> Any:
    """Return the encoding that colours each series. One series alone needs no legend."""
    legend = alt.Legend(title=None, orient="top", symbolOpacity=1) if len(colors) > 1 else None
    scale = alt.Scale(domain=list(colors), range=list(colors.values()))
    return alt.Color("series:N", scale=scale, legend=legend)


def heatmap(cells: pl.DataFrame, x_title: str, y_title: str, domain: Range, scheme: str = "blues") -> Spec:
    """Return a map of cells, which have labels `x` and `y`, a `value` to colour by and a `text` to show.

    The labels keep their order. `domain` gives the values at the two ends of the colour `scheme`.
    """
    x_labels = cells["x"].unique(maintain_order=True).to_list()
    y_labels = cells["y"].unique(maintain_order=True).to_list()
    grid = from_rows(cells.to_dicts()).encode(
        x=alt.X("x:O", title=x_title, sort=x_labels, axis=alt.Axis(labelAngle=0, ticks=False, domain=False)),
        y=alt.Y("y:O", title=y_title or None, sort=y_labels, axis=alt.Axis(ticks=False, domain=False)),
    )

    fill = alt.Color("value:Q", scale=alt.Scale(domain=domain, scheme=scheme, clamp=True), legend=None)
    rectangles = grid.mark_rect(stroke="white").encode(color=fill)

    low, high = domain
    is_dark = f"datum.value > {low + _DARK_FROM * (high - low)}"
    text_color = alt.condition(is_dark, alt.value("white"), alt.value("#111"))
    texts = grid.mark_text(fontSize=11).encode(text="text:N", color=text_color)

    row_height = 30 if len(y_labels) <= _MAX_TALL_ROWS else 18
    return finish([rectangles, texts], height=len(y_labels) * row_height)
