"""A report's parts, and how they become one HTML file and a folder of pictures."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import vl_convert
from filelock import FileLock
from platformdirs import user_cache_path

from stagewise._files import add_to_receipt, is_listed, write_bytes, write_files, write_report
from stagewise._report.charts import Axis, Chart
from stagewise._report.glossary import GLOSSARY

# The labels of a page's answer that other pages look up.
FIT_TO_USE = "Fit to use?"
WHAT_IT_LEARNED = "What it learned"
OUTSIDE_ITS_DATA = "Outside its data"
WHAT_IT_COST = "What it cost"

SAVED_CHART_WIDTH = 640
SAVED_CHART_TITLE = {"anchor": "start", "fontSize": 14}
# A saved chart, as Vega draws it for us.
_SAVED_CHART = re.compile(
    rb'<svg [^>]*class="marks"'  # Vega's root element
    rb".*h640v"  # a plot of our width
    rb'.*role-title-text[^>]*><text text-anchor="start"[^>]*"14px"'  # a title with our settings
)
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Table:
    """A table, whose cells are shown as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Section:
    """A titled part of a page.

    Attributes:
        text: Its paragraphs.
        answers: The data of a searchable table of the model's answers.
        passage: The tokens of a passage, and their losses by step.
    """

    title: str
    text: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    answers: dict[str, Any] | None = None
    passage: dict[str, Any] | None = None


@dataclass(frozen=True)
class Page:
    """All that a report shows.

    Attributes:
        about: What was measured, such as the names of the model and the data.
        summary: The findings that follow the answer.
        answer: By label, what a reader needs before any evidence.
        advice: What to do next.
        fitness: Whether the model is fit to use, which colours the answer.
        axis: The axis of its charts by step, for the sections that a feature adds.
    """

    about: str
    headline: str
    summary: Sequence[str]
    sections: Sequence[Section]
    verdict: str | None = None
    answer: dict[str, str] = field(default_factory=dict)
    advice: Sequence[str] = ()
    fitness: str = "unknown"
    axis: Axis | None = None

    @property
    def sentences(self) -> tuple[str, ...]:
        """The answer, and then the summary."""
        return (*self.answer.values(), *self.summary)

    @property
    def charts(self) -> list[Chart]:
        """The charts of all the sections."""
        return [chart for section in self.sections for chart in section.charts]


@cache
def _vega_script() -> str:
    """Return the script that draws the charts. Bundling it takes seconds, so it is kept in the user's cache."""
    path = user_cache_path("stagewise") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            write_bytes(path, script.encode())
    return script


def write_html(page: Page, path: Path) -> None:
    """Write the page as one HTML file, which needs no other file and no network."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stagewise._report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    specs = {chart.name: chart.spec for chart in page.charts}
    html = templates.get_template("report.html").render(
        page=page, specs=specs, title=SAVED_CHART_TITLE, glossary=GLOSSARY, vega=_vega_script()
    )
    write_report(path, html)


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


def write_charts(page: Page, folder: Path) -> None:
    """Save each chart as SVG and PNG."""
    pictures = {}
    for chart in page.charts:
        title = {"text": chart.caption, **SAVED_CHART_TITLE}
        spec = chart.spec | {"width": SAVED_CHART_WIDTH, "title": title}
        svg = vl_convert.vegalite_to_svg(_for_xml(spec))
        pictures[f"{chart.name}.svg"] = svg.encode()
        pictures[f"{chart.name}.png"] = _as_png(svg)
        _list_earlier_chart(folder / f"{chart.name}.svg")
    write_files(folder, pictures, ", or give another folder as --charts")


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
