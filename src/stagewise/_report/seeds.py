"""The page of runs that differ only in their seed."""

from dataclasses import replace
from statistics import fmean

from stagewise._analysis.comparison import ComparisonAnalysis
from stagewise._analysis.seeds import Seeds
from stagewise._phrasing import percent, with_interval
from stagewise._report.axes import Axis
from stagewise._report.facts.sentences import HEADLINES
from stagewise._report.figures import Figures
from stagewise._report.page import FIT_TO_USE, OUTSIDE_ITS_DATA, WHAT_IT_COST, WHAT_IT_LEARNED, Page, Section
from stagewise._report.stage_charts import progress_chart
from stagewise._stages.verdict import UNDETERMINED

TERMS = (
    "Form is knowing what kind of answer goes there, and content is knowing which one. Lines are means over the "
    "seeds, and bands run from the lowest seed to the highest. A verdict stands if most seeds give it, and the "
    "others are undetermined."
)


def seeds_page(
    comparison: ComparisonAnalysis, pages: dict[str, Page], summary: list[str], sections: list[Section]
) -> Page:
    """Return the page of several seeds, whose fitness and advice are those of the weakest.

    `summary` and `sections` are those that any comparison has. They follow the seeds' own.
    """
    seeds = comparison.seeds
    assert seeds
    seed_count = len(comparison.runs)
    weakest = next(name for name, run in comparison.runs.items() if run is seeds.worst)
    weakest_page = pages[weakest]
    if not seeds.progress.is_empty():
        sections = [_mean_section(seeds), *sections]
    return Page(
        weakest_page.about,
        _headline(seeds, seed_count),
        [_tally_sentence(seeds, seed_count), *summary],
        sections,
        verdict=seeds.verdict,
        answer=_answer(seeds, weakest, weakest_page),
        advice=weakest_page.advice,
        fitness=weakest_page.fitness,
        conclusion=weakest_page.conclusion,
        reasons=[*weakest_page.reasons, f"That goes by the weakest of {seed_count} seeds, {weakest}."],
        figures=_mean_figures(weakest_page.figures, list(pages.values())),
    )


def _mean_figures(weakest: Figures, pages: list[Page]) -> Figures:
    """Return each figure as its mean over the seeds, with their range. It is flagged if the weakest seed's is."""
    figures = []
    for figure in weakest.items:
        by_seed = [other for page in pages for other in page.figures.items if other.label == figure.label]
        values = [other.value for other in by_seed]
        values_before = [other.before for other in by_seed if other.before is not None]
        before = fmean(values_before) if values_before else None
        figures.append(replace(figure, value=fmean(values), bounds=(min(values), max(values)), before=before))
    return Figures(figures, weakest.before, interval="range of the seeds", now="the seeds' mean")


def _headline(seeds: Seeds, seed_count: int) -> str:
    if seeds.verdict == UNDETERMINED:
        return f"Over {seed_count} seeds, they do not settle the order of form and content"
    return f"Over {seed_count} seeds, {HEADLINES[seeds.verdict].lower()}"


def _tally_sentence(seeds: Seeds, seed_count: int) -> str:
    """Say how many seeds give each verdict."""
    phrases = []
    for verdict, votes in seeds.tally.items():
        verb = "gives" if votes == 1 else "give"
        phrases.append(f"{votes} {verb} {verdict}")
    return f"Of {seed_count} seeds, {', '.join(phrases)}."


def _answer(seeds: Seeds, weakest: str, weakest_page: Page) -> dict[str, str]:
    """Return, by label, what a reader needs before any evidence."""
    phrases = []
    for name, (mean, low, high) in seeds.scores.items():
        phrases.append(f"{name}: {with_interval(percent(mean), percent(low), percent(high))}")
    shares = "; ".join(phrases).capitalize()
    answer = {
        FIT_TO_USE: f"Going by the weakest seed, {weakest}: {weakest_page.answer[FIT_TO_USE]}",
        WHAT_IT_LEARNED: f"These shares are means over the seeds, with their range. {shares}.",
    }
    for label in (OUTSIDE_ITS_DATA, WHAT_IT_COST):
        if label in weakest_page.answer:
            answer[label] = f"In {weakest}: {weakest_page.answer[label]}"
    return answer


def _mean_section(seeds: Seeds) -> Section:
    axis = Axis(max(seeds.progress["step"]))
    return Section("The mean of the seeds", [TERMS], [progress_chart(axis, seeds.progress)])
