"""The page of a run of any sort."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from stagewise._analysis.costs import LOSSES
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.pairs import PairsAnalysis
from stagewise._analysis.results import Analysis
from stagewise._analysis.running_text import TextAnalysis
from stagewise._analysis.served import ServedAnalysis
from stagewise._record.folder import UNFINISHED
from stagewise._report import charts
from stagewise._report.charts import Chart
from stagewise._report.facts.page import facts_page
from stagewise._report.page import Page, Section, Table
from stagewise._report.pairs import pairs_page
from stagewise._report.running_text import text_page
from stagewise._report.served import served_page

PAGES: dict[type[Analysis], Callable[[Any], Page]] = {
    FactsAnalysis: facts_page,
    PairsAnalysis: pairs_page,
    ServedAnalysis: served_page,
    TextAnalysis: text_page,
}


def model_page(run: Analysis) -> Page:
    """Return the page of a language model's run, by what it was measured on."""
    return PAGES[type(run)](run)


def with_common_sections(page: Page, run: Analysis) -> Page:
    """Add what the page of every run has: any further measures, and the settings."""
    manifest, measures = run.history.manifest, list(_measures(run))
    if missed_model := run.history.missed_model:
        page = _of_another_model(page, missed_model, run.history.steps[-1])
    rows = [[name, value] for name, value in manifest.settings.items() if value is not None]
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    settings = Table(["setting", "value"], [*rows, ["device", manifest.device], ["versions", versions]])
    unfinished = run.result.status == UNFINISHED and run.is_training and not page.answer
    return replace(
        page,
        headline=f"Unfinished: {page.headline[0].lower()}{page.headline[1:]}" if unfinished else page.headline,
        verdict=run.result.verdict,
        summary=list(filter(None, [*page.summary, *(section.text[0] for section in measures)])),
        sections=[*page.sections, *measures, Section("This run", run.result.notes, tables=[settings])],
    )


def _of_another_model(page: Page, missed_model: str, step: int) -> Page:
    """Keep a page from passing off its last probe as the model that the user would ship."""
    headline = f"{missed_model} was not measured. At step {step:,}, {page.headline[0].lower()}{page.headline[1:]}"
    answer = dict(page.answer)
    if "Fit to use?" in answer:
        answer["Fit to use?"] = f"This run cannot tell, since its figures are not those of {missed_model}."
    advice = [f"Check that {missed_model} is whole, and measure it with `stagewise report BASE MODEL --data DATA`."]
    return replace(page, headline=headline, answer=answer, advice=advice, fitness="unknown")


def _measures(run: Analysis) -> Iterator[Section]:
    costed = [LOSSES[name] for name in LOSSES if isinstance(run, FactsAnalysis) and name in run.result.costs.measured]
    for name, values in run.result.measures.items():
        if name in costed:
            continue
        about, steps, drawn = run.history.manifest.measures[name], list(values), []
        first, last = f"{values[steps[0]]:z.2f}", f"{values[steps[-1]]:z.2f} {about.unit}"
        change = f"went from {first} to {last}" if len(steps) > 1 else f"was {last} at step {steps[0]:,}"
        if len(steps) > 2:
            long = pl.DataFrame({"step": steps, "series": about.label, "value": list(values.values())}, strict=False)
            axis, colors = charts.Axis(steps[-1], run.result.stages), {about.label: charts.PALETTE[0]}
            drawn = [Chart(f"measure-{name}", about.label, charts.lines(axis, long, colors, about.unit))]
        yield Section(about.label, [f"{about.label} {change}.", about.explanation], drawn)
