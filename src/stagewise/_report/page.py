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

from stagewise._files import write_bytes
from stagewise._report.charts import Chart
from stagewise._report.glossary import GLOSSARY

TITLE = {"anchor": "start", "fontSize": 14}  # of a chart that is saved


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
    write_bytes(path, html.encode())


def _for_xml(part: Any) -> Any:
    """SVG cannot hold control characters, which users' names may have."""
    if isinstance(part, dict):
        return {key: _for_xml(value) for key, value in part.items()}
    if isinstance(part, list):
        return list(map(_for_xml, part))
    return re.sub("[\x00-\x08\x0b-\x1f\ufffe\uffff]", "\ufffd", part) if isinstance(part, str) else part


def write_charts(page: Page, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for chart in page.charts:
        svg = vl_convert.vegalite_to_svg(
            _for_xml(chart.spec | {"width": 640, "title": {"text": chart.caption, **TITLE}})
        )
        write_bytes(folder / f"{chart.name}.svg", svg.encode())
        write_bytes(folder / f"{chart.name}.png", vl_convert.svg_to_png(svg, scale=2))
