"""The main chart of a result that has no curves: its shares as bars."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import polars as pl

from stagewise._report.charts import Chart
from stagewise._report.figures import Figure, Figures
from stagewise._report.layers import PALETTE
from stagewise._report.plots import share_bars

_SCHEMA: dict[str, Any] = {
    "measure": pl.String,
    "series": pl.String,
    "value": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
}
_EARLIER = "#b6bcc6"
_LATEST = "#5b9bd9"


def shares_chart(figures: Figures, caption: str = "Right answers") -> Chart | None:
    """Return a bar for each of these shares, under one for its value before. None if there are no shares."""
    earlier = [Figure(figure.label, figure.before) for figure in figures.items if figure.before is not None]
    if not earlier:
        return bars_chart({"now": figures.items}, caption)
    return bars_chart({figures.before: earlier, "now": figures.items}, caption)


def bars_chart(shares_by_series: Mapping[str, Sequence[Figure]], caption: str) -> Chart | None:
    """Return a group of bars for each label, with one bar for each series that has it. None if there are no shares."""
    rows = []
    for name, figures in shares_by_series.items():
        for figure in figures:
            low, high = figure.bounds or (None, None)
            rows.append((figure.label, name, figure.value, low, high))
    if not rows:
        return None
    *earlier_names, last_name = shares_by_series
    colors = dict(zip(earlier_names, cycle((_EARLIER, *PALETTE[1:4]))))
    colors[last_name] = _LATEST
    shares = pl.DataFrame(rows, _SCHEMA, orient="row")
    title = "share, with its 95% interval" if shares["low"].count() else "share"
    return Chart("figures", caption, share_bars(shares, colors, title))
