"""Which of the compared runs to use, in words. The choice is between the first run and the last."""

from stagewise._analysis.comparison import ComparisonAnalysis
from stagewise._analysis.recall import Graded
from stagewise._phrasing import count, percent
from stagewise._record.folder import UNFINISHED
from stagewise._report.costs import cost_sentences
from stagewise._report.facts.advice import ALL_WELL
from stagewise._report.fitness import HARMED
from stagewise._report.page import FIT_TO_USE, WHAT_IT_COST, Page
from stagewise._report.replies import makes_much_up, outside_sentence
from stagewise._report.wording import points

EITHER = "On these facts, either will do as well as the other."


def chosen_run(comparison: ComparisonAnalysis) -> str:
    """Return the name of the run to use: by recall, then by made-up answers, then by harm, or else the last."""
    *_, last = comparison.runs
    return comparison.better or _makes_less_up(comparison) or _least_harmed(comparison) or last


def _makes_less_up(comparison: ComparisonAnalysis) -> str | None:
    """Return the one of the first run and the last that alone makes up few answers, if both were measured."""
    first, *_, last = comparison.runs
    careful_runs = []
    for name in (first, last):
        result = comparison.runs[name].result
        if not isinstance(result, Graded) or result.made_up is None:
            return None
        if not makes_much_up(result):
            careful_runs.append(name)
    return careful_runs[0] if len(careful_runs) == 1 else None


def _least_harmed(comparison: ComparisonAnalysis) -> str | None:
    """Return the one of the first rival and the last whose high costs are only a part of the other's."""
    if not comparison.rivals:
        return None
    first, *_, last = comparison.runs
    first_high_costs = set(comparison.rivals[first].high)
    last_high_costs = set(comparison.rivals[last].high)
    if first_high_costs < last_high_costs:
        return first
    if last_high_costs < first_high_costs:
        return last
    return None


def choice_headline(comparison: ComparisonAnalysis) -> str:
    """Return the headline, which says which run recalls more, and by how much."""
    assert comparison.difference
    first, *_, last = comparison.runs
    if comparison.better is None:
        return f"Neither {first} nor {last} is clearly better on these facts"
    worse = first if comparison.better == last else last
    lead = 100 * abs(comparison.difference.value)
    return f"{comparison.better} is better than {worse} on these facts, by {lead:.0f} points"


def choice_answer(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> dict[str, str]:
    """Return, by label, what a reader needs before any evidence."""
    answer = {
        FIT_TO_USE: chosen_ruling(comparison, pages),
        "Which is better": _difference_sentences(comparison),
    }
    outside = _outside_sentences(comparison)
    if outside:
        answer["Outside the data"] = outside
    if comparison.rivals:
        for name, costs in comparison.rivals.items():
            answer[f"What {name} cost"] = f"{name}: {cost_sentences(costs)}"
    elif comparison.costs.measured:
        answer[WHAT_IT_COST] = _costs_since_first(comparison)
    return answer


def chosen_ruling(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> str:
    """Say whether the chosen run is fit to use. The comparison may show harm that the run's own page could not."""
    *_, last = comparison.runs
    chosen = chosen_run(comparison)
    page = pages[chosen]
    sentences = " ".join([f"{chosen}: {page.conclusion}.", *page.reasons])
    is_harmed = chosen == last and not comparison.rivals and bool(comparison.costs.high)
    if is_harmed and page.fitness not in ("unfit", "unknown") and not sentences.endswith(HARMED):
        sentences += f" {HARMED}"
    return sentences


def _difference_sentences(comparison: ComparisonAnalysis) -> str:
    """Say how the last run's recall differs from the first's."""
    difference = comparison.difference
    assert difference
    first, *_, last = comparison.runs
    verb = "recalls" if comparison.generated else "completes"
    sentences = (
        f"Of {count(difference.facts, 'fact')} that both were asked, {last} {verb} {percent(difference.last)} and "
        f"{first} {percent(difference.first)}: {points(difference.value)} points "
        f"(95% interval: {points(difference.low)} to {points(difference.high)}). "
        f"{last} has gained {difference.gained:,} and lost {difference.lost:,}. "
        "A fact counts once, with the share of its wordings that are right."
    )
    if not comparison.generated:
        sentences += (
            " One run has no generated replies, so both are started on the true reply, which is easier than recall."
        )
    return sentences


def _outside_sentences(comparison: ComparisonAnalysis) -> str:
    """Say how often each run makes an answer up. Empty if none was asked questions outside the data."""
    sentences = []
    for name, run in comparison.runs.items():
        if isinstance(run.result, Graded) and run.result.made_up:
            sentences.append(f"{name}: {outside_sentence(run.result)}")
    return " ".join(sentences)


def _costs_since_first(comparison: ComparisonAnalysis) -> str:
    """Say what each later run has cost, counted from the first."""
    first, *_, last = comparison.runs
    costs_by_run = comparison.between | {last: comparison.costs}
    sentences = []
    for name, costs in costs_by_run.items():
        if costs.measured:
            sentences.append(f"From {first} to {name}: {cost_sentences(costs)}")
    return " ".join(sentences)


def choice_advice(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> list[str]:
    """Return which run to prefer, and then the first advice of that run's own page where it applies."""
    first, *_, last = comparison.runs
    for name, run in comparison.runs.items():
        if run.result.status == UNFINISHED:
            return [f"Let {name} finish before you choose: it is unfinished."]
    careful_run = _makes_less_up(comparison)
    if comparison.better is None and careful_run:
        return [f"Prefer {careful_run}, since it recalls about as much and makes up fewer answers."]
    if comparison.rivals:
        return _advice_on_rivals(comparison, pages)
    if comparison.better != first:
        return _advice_on_last(comparison, pages[last])
    advice = [f"Prefer {first} for these facts."]
    last_was_trained = len(comparison.runs[last].history.steps) > 1
    if last_was_trained:
        advice += pages[first].advice[:1]
    return advice


def _advice_on_rivals(comparison: ComparisonAnalysis, pages: dict[str, Page]) -> list[str]:
    """Return the advice on runs that began from one model."""
    if comparison.better:
        return [f"Prefer {comparison.better} for these facts.", *pages[comparison.better].advice[:1]]
    least_harmed = _least_harmed(comparison)
    if least_harmed:
        choice = f"Prefer {least_harmed}, since it recalls about as much and did less harm."
        return [choice, *pages[least_harmed].advice[:1]]
    *_, last = comparison.runs
    return [EITHER, *pages[last].advice[:1]]


def _advice_on_last(comparison: ComparisonAnalysis, last_page: Page) -> list[str]:
    """Return the advice on a last run that may replace the first, since it is no worse."""
    first, *_, last = comparison.runs
    if not comparison.better:
        choice = EITHER
    elif comparison.between:
        choice = f"Prefer {last} to {first} for these facts."
    else:
        choice = f"Prefer {last} for these facts."

    page_advice = last_page.advice[:1]
    if not comparison.costs.high:
        return [choice, *page_advice]
    warning = f"Test {last} on your other tasks before it replaces {first}, since its costs are high."
    # A model that was scored alone knows nothing of its costs, so its page may say that all is well.
    page_advice = [sentence for sentence in page_advice if sentence != ALL_WELL]
    return [choice, warning, *page_advice]
