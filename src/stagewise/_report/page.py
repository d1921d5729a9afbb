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

TITLE = {"anchor": "start", "fontSize": 14}  # of a chart that is saved
# A saved chart, as Vega draws it for us: its plot is 640 wide, and its title has the settings above.
_SAVED_CHART = re.compile(rb'<svg [^>]*class="marks".*h640v.*role-title-text[^>]*><text text-anchor="start"[^>]*"14px"')


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    answers: dict[str, Any] | None = None  # the searchable table's data
    passage: dict[str, Any] | None = None  # tokens, and their losses by step


@dataclass(frozen=True)
class Page:
    about: str
    headline: str
    summary: Sequence[str]
    sections: Sequence[Section]
    verdict: str | None = None
    answer: dict[str, str] = field(default_factory=dict)  # by label, what a reader needs before any evidence
    advice: Sequence[str] = ()
    fitness: str = "unknown"  # which colours the answer
    axis: Axis | None = None  # of its charts by step, for the sections that a feature adds

    @property
    def sentences(self) -> tuple[str, ...]:
        return (*self.answer.values(), *self.summary)

    @property
    def charts(self) -> list[Chart]:
        return [chart for section in self.sections for chart in section.charts]


@cache
def _vega() -> str:
    """The script that draws the charts. Bundling it takes seconds, so it is kept in the user's cache."""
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
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stagewise._report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    specs = {chart.name: chart.spec for chart in page.charts}
    html = templates.get_template("report.html").render(
        page=page, specs=specs, title=TITLE, glossary=GLOSSARY, vega=_vega()
    )
    write_report(path, html)


def _for_xml(part: Any) -> Any:
    """SVG cannot hold control characters, which users' names may have."""
    if isinstance(part, dict):
        return {key: _for_xml(value) for key, value in part.items()}
    if isinstance(part, list):
        return list(map(_for_xml, part))
    return re.sub("[\x00-\x08\x0b-\x1f\ufffe\uffff]", "\ufffd", part) if isinstance(part, str) else part


def write_charts(page: Page, folder: Path) -> None:
    """Save each chart as SVG and PNG."""
    pictures = {}
    for chart in page.charts:
        spec = chart.spec | {"width": 640, "title": {"text": chart.caption, **TITLE}}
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
    ours = [svg_path]
    png_path = svg_path.with_suffix(".png")
    if png_path.is_file() and png_path.read_bytes() == _as_png(svg.decode()):
        ours.append(png_path)
    add_to_receipt(svg_path.parent, ours)
