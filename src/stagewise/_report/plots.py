"""Charts that have no step axis: points, bars and maps."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl

from stagewise._report.layers import GREY, NUMBER_FORMAT, SHARE_FORMAT, TICK_COUNT, Layer, Plot, finish, from_rows

Range = tuple[float, float]

# Logarithmic axes reach this factor beyond the outermost points.
_MARGIN = 1.5
# A cell that is further up the colour scale than this is dark, and has white text.
_DARK_FROM = 0.55
# A map with more rows than this has thinner ones.
_MAX_TALL_ROWS = 12
# The height of a bar or of its label, in pixels.
_BAR_ROW = 20


def scatter(
    points: pl.DataFrame,
    colors: Mapping[str, str],
    x_title: str,
    y_title: str,
    *,
    size: int = 14,
    domains: tuple[Range, Range] | None = None,
    diagonal: float | None = None,
) -> Plot:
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
    table = points.select("series", pl.col("x").alias(x_title), pl.col("y").alias(y_title))
    return finish([layer.encode(x=x, y=y) for layer in layers], 240, table)


def _diagonal_band(domain: Range, share: float) -> Layer:
    """Return the shading of y = x ± this share of x."""
    ends = [{"x": x, "y": x * (1 - share), "top": x * (1 + share)} for x in domain]
    return from_rows(ends).mark_area(color=GREY, opacity=0.15, clip=True).encode(y2="top:Q")


def _series_color(colors: Mapping[str, str]) -> Any:
    """Return the encoding that colours each series. One series alone needs no legend."""
    legend = alt.Legend(title=None, orient="bottom", symbolOpacity=1) if len(colors) > 1 else None
    scale = alt.Scale(domain=list(colors), range=list(colors.values()))
    return alt.Color("series:N", scale=scale, legend=legend)


def heatmap(cells: pl.DataFrame, x_title: str, y_title: str, domain: Range, scheme: str = "blues") -> Plot:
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
    table = cells.select(pl.col("x").alias(x_title), pl.col("y").alias(y_title or "row"), "value", shown="text")
    return finish([rectangles, texts], len(y_labels) * row_height, table)


def share_bars(shares: pl.DataFrame, colors: Mapping[str, str], title: str) -> Plot:
    """Return a bar for each share, in a group for each `measure`.

    A row has a `measure`, a `series`, a `value`, and the `low` and `high` of any interval.
    """
    rows: list[dict[str, Any]] = []
    labels: list[dict[str, Any]] = []
    for (measure,), group in shares.group_by("measure", maintain_order=True):
        labels.append({"row": len(rows) + len(labels), "text": measure})
        for share in group.to_dicts():
            rows.append(share | {"row": len(rows) + len(labels)})
    row_count = len(rows) + len(labels)
    y = alt.Y("row:O", axis=None, scale=alt.Scale(domain=list(range(row_count)), paddingInner=0.15))
    ticks = alt.Axis(format=SHARE_FORMAT, tickCount=TICK_COUNT)
    x = alt.X("value:Q", title=title, scale=alt.Scale(domain=[0, 1]), axis=ticks)

    bars = from_rows(rows).encode(y=y)
    tooltip = ["series:N", alt.Tooltip("value:Q", format=SHARE_FORMAT)]
    layers = [
        bars.mark_bar().encode(x=x, color=_series_color(colors), tooltip=tooltip),
        # A bar of 0% has no length, so its end is marked.
        bars.mark_tick(thickness=3, opacity=1).encode(x=x, color=_series_color(colors)),
        from_rows(labels).mark_text(align="left", dx=4, dy=1, fontSize=12).encode(x=alt.value(0), y=y, text="text:N"),
    ]
    if shares["low"].count():
        intervals = bars.transform_filter("isValid(datum.low)").mark_rule()
        layers.append(intervals.encode(x=alt.X("low:Q", title=title), x2="high:Q"))
    return finish(layers, row_count * _BAR_ROW, shares)
