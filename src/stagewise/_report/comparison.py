"""Several runs on one page."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import polars as pl

from stagewise._analysis.comparison import Change, ComparisonAnalysis
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.recall import Graded
from stagewise._analysis.results import Analysis
from stagewise._phrasing import percent, prompt_and_lead
from stagewise._report import charts
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart
from stagewise._report.choice import choice_advice, choice_answer, choice_headline, chosen_ruling, chosen_run
from stagewise._report.costs import costs_sections
from stagewise._report.dates import checkpoint_sentences, learned_cell
from stagewise._report.facts.figures import answer_figures
from stagewise._report.figures import Figure, Figures, cost_figures, made_up_figures, recall_figures
from stagewise._report.figures_chart import bars_chart
from stagewise._report.glance import Table
from stagewise._report.layers import PALETTE
from stagewise._report.page import FIT_TO_USE, Page, Section
from stagewise._report.replies import outside_sections, regrading_sentence
from stagewise._report.seeds import seeds_page

MAX_ROWS = 2000
TERMS = (
    "A fact is recalled if the model's own reply to its prompt is graded right. Form is knowing what kind of "
    "answer goes there, and content is knowing which one. Brackets are 95% intervals."
)
# The means that are drawn, each with the name of its chart.
CHART_NAMES = {
    "form_loss": "form",
    "content_loss": "content",
    "well_formed": "well-formed",
    "correct": "correct",
    "recalled": "recalled",
}


def comparison_page(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> Page:
    """Return the page that compares several runs. `pages` holds each run's own page, by its name."""
    summary = _summary(comparison, pages)
    sections = [_runs_section(comparison, pages)]
    if comparison.seeds:
        return seeds_page(comparison, pages, summary, sections)

    if not comparison.rivals:
        sections += costs_sections(comparison.costs, comparison.spoiled)
    if comparison.lost:
        sections.append(_changes_section("Facts lost", comparison.lost, comparison))
    if comparison.gained:
        sections.append(_changes_section("Facts gained", comparison.gained, comparison))
    sections += _last_outside_sections(comparison)

    if comparison.difference is None:
        headline = f"{len(comparison.runs)} runs compared"
        return Page(
            "comparison",
            headline,
            summary,
            sections,
            answer=_separate_answers(pages),
            next_step="To choose between models, compare them on the same facts.",
            reasons=["They were not asked the same facts, so neither is called better."],
            table=Table(["run", "result"], [[name, page.conclusion or page.headline] for name, page in pages.items()]),
            notes=_notes(pages),
        )
    return Page(
        "comparison",
        choice_headline(comparison),
        summary,
        sections,
        answer=choice_answer(comparison, pages),
        advice=choice_advice(comparison, pages),
        fitness=pages[chosen_run(comparison)].fitness,
        reasons=["That counts all wordings together." if comparison.better else "", chosen_ruling(comparison, pages)],
        figures=_figures(comparison, pages),
        main_chart=bars_chart({name: _answer_figures(run) for name, run in comparison.runs.items()}, "Right answers"),
        notes=_notes(pages),
    )


def _notes(pages: dict[str, Page]) -> list[str]:
    return [note for page in pages.values() for note in page.notes]


def _answer_figures(run: Analysis) -> list[Figure]:
    """Return a run's shares of right answers."""
    if isinstance(run, FactsAnalysis):
        return answer_figures(run)
    return list(recall_figures(run.result).values()) if isinstance(run.result, Graded) else []


def _figures(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> Figures:
    """Return the last run's figures beside the first's. Unless they are rivals, its costs count from the first."""
    first, *_, last = comparison.runs
    if comparison.rivals:
        figures = list(pages[last].figures.items)
        earlier = list(pages[first].figures.items)
    else:
        figures = [*_without_costs(comparison.runs[last]), *cost_figures(comparison.costs)]
        earlier = _without_costs(comparison.runs[first])
    values_of_first = {figure.label: figure.value for figure in earlier}
    beside_first = [replace(figure, before=values_of_first.get(figure.label)) for figure in figures]
    return Figures(beside_first, before=f"for {first}", now=last)


def _without_costs(run: Analysis) -> list[Figure]:
    made_up = made_up_figures(run.result) if isinstance(run.result, Graded) else []
    return [*_answer_figures(run), *made_up]


def _summary(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> list[str]:
    """Return each run's dates, and then what limits the comparison."""
    sentences = []
    for name, run in comparison.runs.items():
        if len(run.curves) > 2:
            form, content = _learned_cells(run)
            sentences.append(f"{name}: {pages[name].headline}. Form learned: {form}. Content learned: {content}.")
    for run in comparison.runs.values():
        sentences += checkpoint_sentences(run.history)
    for run in comparison.runs.values():
        regrading = regrading_sentence(run.history)
        if regrading:
            sentences.append(regrading)
    if not comparison.same_items and not comparison.seeds:
        sentences.append("The runs probed different items, so their losses are not directly comparable.")
    return sentences


def _learned_cells(run: Analysis) -> tuple[str, str]:
    """Return when the run learned form, and when content. One probe alone dates neither."""
    stages = run.result.stages
    assert stages
    if len(run.curves) <= 1:
        return "n/a", "n/a"
    return learned_cell(stages.form), learned_cell(stages.content)


def _runs_section(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> Section:
    text = [TERMS] if comparison.difference else []
    return Section("Each run", text, _runs_charts(comparison.runs), [_runs_table(comparison.runs, pages)])


def _runs_charts(runs: dict[str, Analysis]) -> list[Chart]:
    """Return a chart for each mean that was measured at several steps, with a line for each run."""
    named_curves = [run.curves.with_columns(series=pl.lit(name)) for name, run in runs.items()]
    curves = pl.concat(named_curves, how="diagonal_relaxed")
    axis = Axis(max(curves["step"]))
    colors = dict(zip(runs, cycle(PALETTE)))
    mean_charts = []
    for mean, chart_name in CHART_NAMES.items():
        if mean in curves and curves.drop_nulls(mean)["step"].n_unique() > 1:
            mean_charts.append(charts.mean_chart(chart_name, axis, curves, mean, colors))
    return mean_charts


def _runs_table(runs: dict[str, Analysis], pages: dict[str, Page]) -> Table:
    """Return a row for each run, with its dates and its last scores."""
    score_names: list[str] = []
    for run in runs.values():
        score_names += [name for name in run.scores if name not in score_names]
    rows = []
    for name, run in runs.items():
        scores = [_score_cell(run, score_name) for score_name in score_names]
        rows.append([name, pages[name].about, *_learned_cells(run), *scores])
    return Table(["run", "model and data", "form learned", "content learned", *score_names], rows)


def _score_cell(run: Analysis, score_name: str) -> str:
    if score_name not in run.scores:
        return "n/a"
    score = run.scores[score_name]
    return percent(score) if run.scores_are_shares else f"{score:.2f}"


def _changes_section(title: str, changes: Sequence[Change], comparison: ComparisonAnalysis) -> Section:
    """Return the facts that were lost or gained, with what the first model and the last said."""
    first, *_, last = comparison.runs
    rows = []
    for change in changes[:MAX_ROWS]:
        prompt = prompt_and_lead(change.prompt, change.lead)
        rows.append([prompt, " or ".join(change.answers), change.group, change.before, change.after])
    text = []
    if len(changes) > MAX_ROWS:
        text.append(f"These are the first {MAX_ROWS:,}. --json gives them all.")
    table = Table(["prompt", "answer", "group", f"{first} said", f"{last} said"], rows)
    return Section(title, text, tables=[table])


def _last_outside_sections(comparison: ComparisonAnalysis) -> list[Section]:
    """Return the last run's replies to questions outside the data, if it was asked any."""
    *_, last = comparison.runs
    result = comparison.runs[last].result
    if not isinstance(result, Graded):
        return []
    return [replace(section, title=f"{section.title}: {last}") for section in outside_sections(result)]


def _separate_answers(pages: dict[str, Page]) -> dict[str, str]:
    """Return each run's own headline and fitness, for runs that have no facts in common."""
    answers = {}
    for name, page in pages.items():
        if page.answer:
            answers[name] = f"{page.headline}. {page.answer.get(FIT_TO_USE, '')}"
    return answers
