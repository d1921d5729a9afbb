"""Minimal pairs through training: a section beside the facts', or a page of their own."""

import polars as pl

from stagewise._analysis.pairs import Grammar, PairCurve, PairsAnalysis
from stagewise._analysis.results import History
from stagewise._phrasing import INTERVAL, count, percent, with_interval
from stagewise._record.folder import UNFINISHED
from stagewise._report import charts
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart
from stagewise._report.dates import about, checkpoint_sentences, dates_table, status_sentence, step_with_interval
from stagewise._report.figures import Figure, Figures, before_label, share_figure
from stagewise._report.glance import Table
from stagewise._report.layers import GREY, PALETTE
from stagewise._report.page import Page, Section
from stagewise._report.wording import lower_first, points
from stagewise._stages.finder import Stages
from stagewise._stages.verdict import Stage

FIELD_COLORS = PALETTE[1:]
MAX_FIELDS = len(FIELD_COLORS)
MAX_FIELD_FIGURES = 4
TERMS = (
    "A pair is correct if the model finds its good sentence likelier than its bad one. Chance is 50%. Brackets "
    "are 95% intervals over the pairs."
)


def pairs_page(run: PairsAnalysis) -> Page:
    """Return the page of a run that probed minimal pairs alone."""
    history = run.history
    stages = run.result.stages
    axis = Axis(history.steps[-1], stages, names=("syntax", "semantics"))
    summary = [status_sentence(history), pairs_sentence(run.grammar, history.steps)]
    sections = [pairs_section(run.grammar, history, axis)]

    if stages and stages.form:
        summary.append(_date_sentence("syntax and morphology", stages.form))
        if stages.content:
            summary.append(_date_sentence("semantics", stages.content))
        sections.append(_dates_section(stages, axis.names))
    elif len(history.steps) > 1:
        if stages:
            summary.append(stages.reason)
        else:
            summary.append("Dating two stages needs the fields syntax or morphology, and semantics.")
    summary += checkpoint_sentences(history)
    return Page(
        about(history),
        "Minimal pairs through training",
        summary,
        sections,
        next_step=_next_step(run.grammar),
        conclusion=_conclusion(run),
        reasons=["A pair is a grammatical sentence and one with a small error. Guessing gets 50%."],
        figures=Figures(_figures(run.grammar, history.steps), before_label(history.steps)),
    )


def _next_step(grammar: Grammar) -> str:
    if grammar.overall.interval is None:
        return "Give more pairs: a few hundred can show a change."
    return "To measure the learning of facts as well, probe a file of them beside the pairs."


def _conclusion(run: PairsAnalysis) -> str:
    """Say whether training has changed the share of correct pairs."""
    curve = run.grammar.overall
    conclusion = f"The model prefers the grammatical sentence in {percent(curve.correct[-1])} of the pairs"
    if run.result.status == UNFINISHED:
        conclusion = f"Unfinished: {lower_first(conclusion)}"
    if len(run.history.steps) == 1:
        return conclusion
    if curve.interval is None:
        return f"{conclusion}, which are too few to show a change"
    low, high = curve.interval
    if low <= 0 <= high:
        return f"{conclusion}, which is no clear change"
    return f"{conclusion}, which is {'more' if curve.change > 0 else 'less'} than at first"


def _figures(grammar: Grammar, steps: list[int]) -> list[Figure]:
    """Return the share of all pairs that are correct, and that of each of the largest fields."""
    figures = [pairs_figure("Correct, in all fields", grammar.overall, steps)]
    if len(grammar.fields) > 1:
        for field in _largest_fields(grammar.fields)[:MAX_FIELD_FIGURES]:
            figures.append(pairs_figure(f"Correct, in {field.replace('_', ' ')}", grammar.fields[field], steps))
    return figures


def pairs_figure(label: str, curve: PairCurve, steps: list[int]) -> Figure:
    """Return the share of some pairs that is correct at the last probe, beside that at the first."""
    before = curve.correct[0] if len(steps) > 1 else None
    return share_figure(label, curve.correct[-1], curve.items, "pair", before)


def _largest_fields(fields: dict[str, PairCurve]) -> list[str]:
    return sorted(fields, key=lambda field: -fields[field].items)


def pairs_sentence(grammar: Grammar, steps: list[int]) -> str:
    """Say how many pairs are correct at the last probe, and how that has changed since the first."""
    curve = grammar.overall
    now = f"Of {count(curve.items, 'minimal pair')}, {percent(curve.correct[-1])} are correct"
    if len(steps) == 1:
        return now + "."
    return f"{now} ({percent(curve.correct[0])} at step {steps[0]:,}), a change of {_change_phrase(curve)}."


def pairs_section(grammar: Grammar, history: History, axis: Axis, facts: pl.DataFrame | None = None) -> Section:
    """Return the section on minimal pairs, by field.

    `facts` has the trained facts' share of `correct` answers at each step, to draw on the same axis.
    """
    origin = history.manifest.pairs
    notes = ""
    if origin and facts is not None:
        notes = " ".join(origin.notes)
    chart = _fields_chart(grammar.fields, history.steps, axis, facts)
    table = _fields_table(grammar.fields, history.steps)
    return Section("Grammar", [f"{TERMS} {notes}"], [chart], [table])


def _fields_chart(fields: dict[str, PairCurve], steps: list[int], axis: Axis, facts: pl.DataFrame | None) -> Chart:
    """Return a line for each of the largest fields, and a dashed one for any trained facts."""
    largest = _largest_fields(fields)[:MAX_FIELDS]
    curves = {f"pairs: {field}": fields[field].correct for field in sorted(largest)}
    colors = dict(zip(curves, FIELD_COLORS, strict=False))
    dashed = []
    if facts is not None:
        label = "trained facts"
        curves[label] = facts["correct"].to_list()
        colors[label] = GREY
        dashed.append(label)
    long = pl.DataFrame({"step": steps, **curves}).unpivot(index="step", variable_name="series")
    plot = charts.lines(axis, long, colors, "share correct", share=True, dashed=dashed)
    return Chart("pairs", "Minimal pairs by field", plot)


def _fields_table(fields: dict[str, PairCurve], steps: list[int]) -> Table:
    rows = []
    for field, curve in fields.items():
        before = percent(curve.correct[0])
        after = percent(curve.correct[-1])
        rows.append([field, f"{curve.items:,}", before, after, _change_phrase(curve)])
    return Table(["field", "pairs", f"step {steps[0]:,}", f"step {steps[-1]:,}", "change"], rows)


def _change_phrase(curve: PairCurve) -> str:
    """Return the change from the first probe to the last, such as "+4 points (+1 to +7)"."""
    if curve.interval is None:
        return f"{points(curve.change)} points (too few pairs for an interval)"
    low, high = curve.interval
    return with_interval(f"{points(curve.change)} points", points(low), points(high))


def _date_sentence(fields: str, stage: Stage) -> str:
    """Say when the errors on these fields levelled off."""
    if stage.floor is None or stage.learned is None:
        return f"Errors on {fields} have not fallen to a level that holds, so they have no date."
    date = step_with_interval(stage.learned, INTERVAL)
    return f"Errors on {fields} had levelled off at {percent(stage.floor)} by {date}."


def _dates_section(stages: Stages, names: tuple[str, str]) -> Section:
    text = [
        "In the verdict, form is syntax and morphology, content is semantics, and a loss is a share of errors.",
        stages.reason,
    ]
    return Section("When each was learned", text, tables=[dates_table(stages, names)])
