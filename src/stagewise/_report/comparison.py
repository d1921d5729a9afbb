"""Several runs on one page."""

from dataclasses import replace
from itertools import cycle

import polars as pl

from stagewise._analysis.comparison import ComparisonAnalysis
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.recall import Graded
from stagewise._analysis.seeds import Seeds
from stagewise._phrasing import count, percent, prompt_and_lead
from stagewise._record.folder import UNFINISHED
from stagewise._report import charts
from stagewise._report.costs import cost_sentences, costs_sections
from stagewise._report.dates import checkpoint_sentences, learned_cell
from stagewise._report.facts.answer import ALL_WELL, HARMED
from stagewise._report.facts.sentences import HEADLINES
from stagewise._report.page import Page, Section, Table
from stagewise._report.replies import makes_much_up, outside_sections, outside_sentence, regrading_sentence

MAX_ROWS = 2000
TERMS = (
    "A fact is recalled if the model's own reply to its prompt is graded right. Form is knowing what kind of "
    "answer goes there, and content is knowing which one. Brackets are 95% intervals."
)
EITHER = "On these facts, either will do as well as the other."
_IN_PLACE = " One run has no generated replies, so both are started on the true reply, which is easier than recall."
CURVES = {
    "form_loss": "form",
    "content_loss": "content",
    "well_formed": "well-formed",
    "correct": "correct",
    "recalled": "recalled",
}


def comparison_page(found: ComparisonAnalysis, pages: dict[str, Page]) -> Page:
    """`pages` are the runs' own."""
    runs, rows, summary = found.runs, [], []
    first, *_, last = runs
    cells = list(dict.fromkeys(name for run in runs.values() for name in run.scores))
    for name, run in runs.items():
        assert run.result.stages
        page, form, content = pages[name], learned_cell(run.result.stages.form), learned_cell(run.result.stages.content)
        scores = {cell: percent(x) if run.scores_are_shares else f"{x:.2f}" for cell, x in run.scores.items()}
        form, content = (form, content) if len(run.curves) > 1 else ("n/a", "n/a")
        rows.append([name, page.about, form, content, *(scores.get(cell, "n/a") for cell in cells)])
        if len(run.curves) > 2:
            summary.append(f"{name}: {page.headline}. Form learned: {form}. Content learned: {content}.")
    curves = pl.concat([run.curves.with_columns(series=pl.lit(n)) for n, run in runs.items()], how="diagonal_relaxed")
    axis = charts.Axis(max(curves["step"]))
    colors = dict(zip(runs, cycle(charts.PALETTE)))
    shown = [mean for mean in CURVES if mean in curves and curves.drop_nulls(mean)["step"].n_unique() > 1]
    drawn = [charts.mean_chart(CURVES[mean], axis, curves, mean, colors) for mean in shown]
    summary += [sentence for run in runs.values() for sentence in checkpoint_sentences(run.history)]
    summary += filter(None, (regrading_sentence(run.history) for run in runs.values()))
    if not (found.same_items or found.seeds):
        summary.append("The runs probed different items, so their losses are not directly comparable.")
    table = Table(["run", "model and data", "form learned", "content learned", *cells], rows)
    sections = [Section("Each run", [TERMS] if found.difference else [], drawn, [table])]
    if found.seeds:
        return _seeds_page(found, found.seeds, pages, summary, sections)
    sections += [] if found.rivals else costs_sections(found.costs, found.spoiled)
    for title, facts in (("Facts lost", found.lost), ("Facts gained", found.gained)):
        listed = [
            [prompt_and_lead(c.prompt, c.lead), " or ".join(c.answers), c.group, c.before, c.after] for c in facts
        ]
        table = Table(["prompt", "answer", "group", f"{first} said", f"{last} said"], listed[:MAX_ROWS])
        text = [f"These are the first {MAX_ROWS:,}. --json gives them all."] if len(facts) > MAX_ROWS else []
        sections += [Section(title, text, tables=[table])] if facts else []
    graded = {name: run.result for name, run in runs.items() if isinstance(run.result, Graded)}
    if last in graded:
        sections += [replace(part, title=f"{part.title}: {last}") for part in outside_sections(graded[last])]
    if found.difference is None:
        own = {
            name: f"{page.headline}. {page.answer.get('Fit to use?', '')}"
            for name, page in pages.items()
            if page.answer
        }
        return Page("comparison", f"{len(runs)} runs compared", summary, sections, answer=own)
    chosen = found.better or _makes_less_up(found) or _least_harmed(found) or last
    answer = {
        "Fit to use?": f"{chosen}: {pages[chosen].answer.get('Fit to use?', pages[chosen].headline)}",
        "Which is better": _difference(found) + ("" if found.generated else _IN_PLACE),
    }
    if outside := [f"{name}: {outside_sentence(result)}" for name, result in graded.items() if result.made_up]:
        answer["Outside the data"] = " ".join(outside)
    if found.rivals:
        answer |= {f"What {name} cost": f"{name}: {cost_sentences(own)}" for name, own in found.rivals.items()}
    elif found.costs.measured:
        ends = (found.between | {last: found.costs}).items()
        answer["What it cost"] = " ".join(f"From {first} to {n}: {cost_sentences(c)}" for n, c in ends if c.measured)
        if chosen == last and found.costs.high and pages[last].fitness not in ("unfit", "unknown"):
            answer["Fit to use?"] = answer["Fit to use?"].removesuffix(HARMED) + HARMED
    return Page(
        "comparison",
        _headline(found),
        summary,
        sections,
        answer=answer,
        advice=_advice(found, pages),
        fitness=pages[chosen].fitness,
    )


def _headline(found: ComparisonAnalysis) -> str:
    assert found.difference
    first, *_, last = found.runs
    if found.better is None:
        return f"Neither {first} nor {last} is clearly better on these facts"
    return (
        f"{found.better} is better than {first if found.better == last else last} on these facts, by "
        f"{100 * abs(found.difference.value):.0f} points"
    )


def _difference(found: ComparisonAnalysis) -> str:
    assert found.difference
    (first, *_, last), d, verb = found.runs, found.difference, "recalls" if found.generated else "completes"
    value, low, high = (f"{100 * share:+z.0f}" for share in (d.value, d.low, d.high))
    return (
        f"Of {count(d.facts, 'fact')} that both were asked, {last} {verb} {percent(d.last)} and {first} "
        f"{percent(d.first)}: {value} points (95% interval: {low} to {high}). {last} has gained {d.gained:,} and "
        f"lost {d.lost:,}. A fact counts once, with the share of its wordings that are right."
    )


def _least_harmed(found: ComparisonAnalysis) -> str | None:
    """Of the first rival and the last, the one whose high costs are only a part of the other's."""
    first, *_, last = found.runs
    if not found.rivals:
        return None
    one, other = (set(found.rivals[name].high) for name in (first, last))
    return first if one < other else last if other < one else None


def _makes_less_up(comparison: ComparisonAnalysis) -> str | None:
    """Of the first run and the last, the one that alone makes up few answers."""
    first, *_, last = comparison.runs
    results = {name: comparison.runs[name].result for name in (first, last)}
    measured = {name: result for name, result in results.items() if isinstance(result, Graded) and result.made_up}
    careful = [name for name, result in measured.items() if not makes_much_up(result)]
    return careful[0] if len(measured) == 2 and len(careful) == 1 else None


def _advice(found: ComparisonAnalysis, pages: dict[str, Page]) -> list[str]:
    first, *_, last = found.runs
    if unfinished := [name for name, run in found.runs.items() if run.result.status == UNFINISHED]:
        return [f"Let {unfinished[0]} finish before you choose: it is unfinished."]
    if found.better is None and (careful := _makes_less_up(found)):
        return [f"Prefer {careful}, since it recalls about as much and makes up fewer answers."]
    if found.rivals:
        if chosen := found.better or _least_harmed(found):
            why = " for these facts" if found.better else ", since it recalls about as much and did less harm"
            return [f"Prefer {chosen}{why}.", *pages[chosen].advice[:1]]
        return [EITHER, *pages[last].advice[:1]]
    if found.better == first:
        trained = len(found.runs[last].history.steps) > 1
        return [f"Prefer {first} for these facts.", *pages[first].advice[:trained]]
    harm = (
        [f"Test {last} on your other tasks before it replaces {first}, since its costs are high."]
        if found.costs.high
        else []
    )
    choice = f"Prefer {last}{f' to {first}' if found.between else ''} for these facts." if found.better else EITHER
    # A model that was scored alone knows nothing of its costs.
    return [choice, *harm, *(own for own in pages[last].advice[:1] if not (harm and own == ALL_WELL))]


def _seeds_page(
    found: ComparisonAnalysis, seeds: Seeds, pages: dict[str, Page], summary: list[str], sections: list[Section]
) -> Page:
    runs = {name: run for name, run in found.runs.items() if isinstance(run, FactsAnalysis)}
    tally = ", ".join(f"{n} {'gives' if n == 1 else 'give'} {verdict}" for verdict, n in seeds.tally.items())
    shares = "; ".join(
        f"{name}: {percent(mean)} ({percent(low)} to {percent(high)})"
        for name, (mean, low, high) in seeds.scores.items()
    )
    summary = [f"Of {len(runs)} seeds, {tally}.", *summary]
    worst = next(name for name, run in runs.items() if run is seeds.worst)
    answer = {
        "Fit to use?": f"Going by the weakest seed, {worst}: {pages[worst].answer['Fit to use?']}",
        "What it learned": f"These shares are means over the seeds, with their range. {shares.capitalize()}.",
    }
    for label in ("Outside its data", "What it cost"):
        if label in pages[worst].answer:
            answer[label] = f"In {worst}: {pages[worst].answer[label]}"
    text = [
        "Form is knowing what kind of answer goes there, and content is knowing which one. Lines are means over the "
        "seeds, and bands run from the lowest seed to the highest. A verdict stands if most seeds give it, and the "
        "others are undetermined."
    ]
    if len(seeds.progress):
        chart = charts.Chart(
            "stages",
            "How much of form and of content is learned",
            charts.progress(charts.Axis(max(seeds.progress["step"])), seeds.progress),
        )
        sections = [Section("The mean of the seeds", text, [chart]), *sections]
    said = (
        "they do not settle the order of form and content"
        if seeds.verdict == "undetermined"
        else HEADLINES[seeds.verdict].lower()
    )
    return Page(
        pages[worst].about,
        f"Over {len(runs)} seeds, {said}",
        summary,
        sections,
        seeds.verdict,
        answer,
        pages[worst].advice,
        pages[worst].fitness,
    )
