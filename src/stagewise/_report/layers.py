"""What every chart is made of: its colours, its layers in Vega-Lite, and the table of its data."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import altair as alt
import polars as pl

FORM = "#3b7dc4"
CONTENT = "#e08a1e"
GREY = "#6b7280"
PALETTE = ("#1f2937", "#0f9b8e", "#b4459b", "#e08a1e", "#3b7dc4", "#c0392b", "#7a8b1d", "#8c6d5a")

# Formats in Vega's notation: of a value in a tooltip, and of a plain number on an axis.
SHARE_FORMAT = ".0%"
LOSS_FORMAT = ".3f"
NUMBER_FORMAT = "~r"
TICK_COUNT = 5

Layer = Any


class Plot(NamedTuple):
    """A Vega-Lite specification, and the values that it draws as a table for people to read.

    `note` says what a reader needs to know beside the legend.
    """

    spec: dict[str, Any]
    table: pl.DataFrame
    note: str = ""


def from_rows(rows: Sequence[Mapping[str, Any]]) -> Any:
    """Return an Altair chart that has these rows as its data, and no marks yet."""
    # Altair copies its data at every turn. As one string that is free, and `finish` unpacks it.
    return alt.Chart({"values": json.dumps(list(rows))})


def finish(layers: list[Layer], height: int, table: pl.DataFrame, note: str = "") -> Plot:
    """Return the plot that draws these layers, from back to front, in the report's style."""
    spec = (
        alt.layer(*layers)
        .properties(width="container", height=height, background="white")
        .configure_axis(gridColor="#eceef1", labelFontSize=11, titleFontSize=12, titleFontWeight="normal")
        .configure_legend(labelFontSize=12, offset=8)
        .configure_view(stroke=None)
        .configure_mark(aria=False)  # A screen reader is given the table.
        .to_dict(validate=False)
    )
    datasets = {name: json.loads(text) for name, text in spec["datasets"].items()}
    # Legends stand one under the other, so that they fit a phone. Vega has this setting, and Altair does not.
    spec["config"]["legend"]["layout"] = {"bottom": {"direction": "vertical", "margin": 2}}
    return Plot(spec | {"datasets": datasets}, table, note)
