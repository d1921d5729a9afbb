"""A report's parts, and how they become one HTML file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vl_convert
from filelock import FileLock
from platformdirs import user_cache_path

from stagewise._files import write_bytes, write_report
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart
from stagewise._report.figures import Figures
from stagewise._report.glance import Glance, Table
from stagewise._report.glossary import GLOSSARY
from stagewise._report.pictures import SAVED_CHART_TITLE
from stagewise._report.templating import render

# The labels of a page's answer that other pages look up.
FIT_TO_USE = "Fit to use?"
WHAT_IT_LEARNED = "What it learned"
OUTSIDE_ITS_DATA = "Outside its data"
WHAT_IT_COST = "What it cost"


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
    """All that a report shows. Its first screen is its `glance`, and the rest is folded away.

    Attributes:
        about: What was measured, such as the names of the model and the data.
        headline: The main finding, which opens the result's summary.
        summary: The findings that follow the answer.
        answer: By label, the main findings in sentences.
        advice: What to do next, the most pressing first.
        axis: The axis of its charts by step, for the sections that a feature adds.
        conclusion: The first screen's one line, if that is not the headline.
        next_step: What to try next, on a page that has no advice on a model.
        main_chart: The first screen's chart, if that is not the first of the sections.

    The other fields are those of `Glance`.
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
    conclusion: str = ""
    reasons: Sequence[str] = ()
    next_step: str = ""
    figures: Figures = field(default_factory=Figures)
    main_chart: Chart | None = None
    table: Table | None = None
    notes: Sequence[str] = ()

    @property
    def sentences(self) -> tuple[str, ...]:
        """The answer, and then the summary."""
        return (*self.answer.values(), *self.summary)

    @property
    def charts(self) -> list[Chart]:
        """All the charts, the main one first."""
        charts = [self.main_chart] if self.main_chart else []
        charts += [chart for section in self.sections for chart in section.charts]
        return list({chart.name: chart for chart in charts}.values())

    def glance(self, report: Path) -> Glance:
        """Return the first screen of this page, which is written to `report`."""
        return Glance(
            conclusion=self.conclusion or self.headline,
            reasons=[reason for reason in self.reasons if reason],
            figures=self.figures,
            chart=next(iter(self.charts), None),
            next_step=self.advice[0] if self.advice else self.next_step,
            fitness=self.fitness,
            table=self.table,
            notes=[note for note in self.notes if note],
            report=report,
        )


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
    html = render(
        "report.html",
        page=page,
        glance=page.glance(path),
        specs={chart.name: chart.plot.spec for chart in page.charts},
        title=SAVED_CHART_TITLE,
        glossary=GLOSSARY,
        vega=_vega_script(),
    )
    write_report(path, html)
