"""The page of a run of any sort."""

from collections.abc import Callable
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
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart
from stagewise._report.dates import checkpoint_sentences
from stagewise._report.facts.page import facts_page
from stagewise._report.glance import Table
from stagewise._report.layers import PALETTE
from stagewise._report.page import FIT_TO_USE, Page, Section
from stagewise._report.pairs import pairs_page
from stagewise._report.replies import regrading_sentence
from stagewise._report.running_text import text_page
from stagewise._report.served import served_page
from stagewise._report.wording import lower_first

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
    """Add what the page of every run has: any further measures, and the settings.

    Empty sentences are dropped from the summary, so a page may leave one where it has nothing to say.
    """
    missed_model = run.history.missed_model
    if missed_model:
        page = _of_another_model(page, missed_model, run.history.steps[-1])

    headline = page.headline
    # A page with an answer says so in its own headline.
    if run.result.status == UNFINISHED and run.is_training and not page.answer:
        headline = f"Unfinished: {lower_first(headline)}"
        page = replace(page, next_step="Let training finish, and then draw this report again.")

    measure_sections = _measure_sections(run)
    measure_sentences = [section.text[0] for section in measure_sections]
    summary = [sentence for sentence in [*page.summary, *measure_sentences] if sentence]
    sections = [*page.sections, *measure_sections, _settings_section(run)]
    notes = [*checkpoint_sentences(run.history), regrading_sentence(run.history)]
    return replace(page, headline=headline, verdict=run.result.verdict, summary=summary, sections=sections, notes=notes)


def _of_another_model(page: Page, missed_model: str, step: int) -> Page:
    """Keep a page from passing off its last probe as the model that the user would ship."""
    headline = f"{missed_model} was not measured. At step {step:,}, {lower_first(page.headline)}"
    answer = dict(page.answer)
    if FIT_TO_USE in answer:
        answer[FIT_TO_USE] = f"This run cannot tell, since its figures are not those of {missed_model}."
    advice = [f"Check that {missed_model} is whole, and measure it with `stagewise report BASE MODEL --data DATA`."]
    return replace(
        page,
        headline=headline,
        answer=answer,
        advice=advice,
        fitness="unknown",
        conclusion=f"{missed_model} was not measured",
        reasons=[f"The figures are those of step {step:,}."],
    )


def _settings_section(run: Analysis) -> Section:
    manifest = run.history.manifest
    versions = ", ".join(f"{package} {version}" for package, version in manifest.versions.items())
    rows = [[name, value] for name, value in manifest.settings.items() if value is not None]
    rows.append(["device", manifest.device])
    rows.append(["versions", versions])
    return Section("This run", run.result.notes, tables=[Table(["setting", "value"], rows)])


def _measure_sections(run: Analysis) -> list[Section]:
    """Return a section for each further number that was probed, unless the section on costs shows it."""
    shown_as_costs = []
    if isinstance(run, FactsAnalysis):
        shown_as_costs = [measure for cost, measure in LOSSES.items() if cost in run.result.costs.measured]
    return [_measure_section(run, name) for name in run.result.measures if name not in shown_as_costs]


def _measure_section(run: Analysis, name: str) -> Section:
    """Return a measure's section. Its first paragraph is one sentence on how the measure changed."""
    measure = run.history.manifest.measures[name]
    steps = list(run.result.measures[name])
    values = list(run.result.measures[name].values())
    if len(steps) > 1:
        sentence = f"{measure.label} went from {values[0]:z.2f} to {values[-1]:z.2f} {measure.unit}."
    else:
        sentence = f"{measure.label} was {values[0]:z.2f} {measure.unit} at step {steps[0]:,}."

    measure_charts = []
    if len(steps) > 2:
        long = pl.DataFrame({"step": steps, "series": measure.label, "value": values}, strict=False)
        axis = Axis(steps[-1], run.result.stages)
        plot = charts.lines(axis, long, {measure.label: PALETTE[0]}, measure.unit)
        measure_charts.append(Chart(f"measure-{name}", measure.label, plot))
    return Section(measure.label, [sentence, measure.explanation], measure_charts)
