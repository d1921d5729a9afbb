"""Draw charts without a browser, and save them as files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import vl_convert

from stagewise._files import add_to_receipt, is_listed, write_files
from stagewise._report.charts import Chart

SAVED_CHART_WIDTH = 640
SAVED_CHART_TITLE = {"anchor": "start", "fontSize": 14}
# A saved chart, as Vega draws it for us.
_SAVED_CHART = re.compile(
    rb'<svg [^>]*class="marks"'  # Vega's root element
    rb".*h640v"  # a plot of our width
    rb'.*role-title-text[^>]*><text text-anchor="start"[^>]*"14px"'  # a title with our settings
)
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def _for_xml(part: Any) -> Any:
    """Return a part of a specification with its control characters replaced.

    SVG cannot hold those, and users' names may have them.
    """
    if isinstance(part, dict):
        return {key: _for_xml(value) for key, value in part.items()}
    if isinstance(part, list):
        return [_for_xml(item) for item in part]
    if isinstance(part, str):
        return _ILLEGAL_IN_XML.sub("\N{REPLACEMENT CHARACTER}", part)
    return part


def as_svg(chart: Chart) -> str:
    """Return a chart as it is saved, with its caption as its title."""
    title = {"text": chart.caption, **SAVED_CHART_TITLE}
    if chart.plot.note:
        title["subtitle"] = chart.plot.note
    spec = chart.plot.spec | {"width": SAVED_CHART_WIDTH, "title": title}
    return vl_convert.vegalite_to_svg(_for_xml(spec))


def write_charts(charts: Sequence[Chart], folder: Path) -> None:
    """Save each chart as SVG, PNG and PDF, and its data as CSV."""
    files = {}
    for chart in charts:
        svg = as_svg(chart)
        files[f"{chart.name}.svg"] = svg.encode()
        files[f"{chart.name}.png"] = _as_png(svg)
        files[f"{chart.name}.pdf"] = vl_convert.svg_to_pdf(svg)
        files[f"{chart.name}.csv"] = chart.csv.encode()
        _list_earlier_chart(folder / f"{chart.name}.svg")
    write_files(folder, files, ", or give another folder as --charts")


def _as_png(svg: str) -> bytes:
    return vl_convert.svg_to_png(svg, scale=2)


def _list_earlier_chart(svg_path: Path) -> None:
    """Add a chart to its folder's receipt, if a release that kept no receipts drew it."""
    if not svg_path.is_file() or is_listed(svg_path):
        return
    svg = svg_path.read_bytes()
    if not _SAVED_CHART.match(svg):
        return
    our_files = [svg_path]
    png_path = svg_path.with_suffix(".png")
    if png_path.is_file() and png_path.read_bytes() == _as_png(svg.decode()):
        our_files.append(png_path)
    add_to_receipt(svg_path.parent, our_files)
