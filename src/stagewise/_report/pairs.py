"""Minimal pairs through training: a section beside the facts', or a page of their own."""

import polars as pl

from stagewise._analysis.pairs import Grammar, PairCurve, PairsAnalysis
from stagewise._analysis.results import History
from stagewise._phrasing import count, percent
from stagewise._report import charts
from stagewise._report.charts import GREY, PALETTE, Axis, Chart
from stagewise._report.dates import about, checkpoint_sentences, dates_table, interval, status_sentence
from stagewise._report.page import Page, Section, Table
from stagewise._stages.verdict import Stage

NAMES = ("syntax and morphology", "semantics")
MAX_FIELDS = len(PALETTE) - 1


def _change(curve: PairCurve) -> str:
    mean, *ends = (f"{100 * value:+z.0f}" for value in (curve.change, *(curve.interval or ())))
    return f"{mean} points ({' to '.join(ends) or 'too few pairs for an interval'})"


def pairs_sentence(grammar: Grammar, steps: list[int]) -> str:
    curve = grammar.overall
    now = f"Of {count(curve.items, 'minimal pair')}, {percent(curve.correct[-1])} are correct"
    if len(steps) == 1:
        return now + "."
    return f"{now} ({percent(curve.correct[0])} at step {steps[0]:,}), a change of {_change(curve)}."


def pairs_section(grammar: Grammar, history: History, axis: Axis, facts: pl.DataFrame | None = None) -> Section:
    """`facts` has the trained facts' share of `correct` answers at each step, to draw on the same axis."""
    fields, steps, origin = grammar.fields, history.steps, history.manifest.pairs
    largest = sorted(fields, key=lambda field: -fields[field].items)[:MAX_FIELDS]
    curves = {f"pairs: {field}": fields[field].correct for field in sorted(largest)}
    colors = dict(zip(curves, PALETTE[1:], strict=False))
    if facts is not None:
        curves["trained facts"], colors["trained facts"] = facts["correct"].to_list(), GREY
    long = pl.DataFrame({"step": steps, **curves}).unpivot(index="step", variable_name="series")
    spec = charts.lines(
        axis, long, colors, "share correct", share=True, dashed=[] if facts is None else ["trained facts"]
    )
    rows = [
        [name, f"{c.items:,}", percent(c.correct[0]), percent(c.correct[-1]), _change(c)] for name, c in fields.items()
    ]
    text = [
        "A pair is correct if the model finds its good sentence likelier than its bad one. Chance is 50%. Brackets "
        "are 95% intervals over the pairs. " + " ".join(origin.notes if origin and facts is not None else ())
    ]
    header = ["field", "pairs", f"step {steps[0]:,}", f"step {steps[-1]:,}", "change"]
    return Section("Grammar", text, [Chart("pairs", "Minimal pairs by field", spec)], [Table(header, rows)])


def _dated(name: str, stage: Stage) -> str:
    if stage.floor is None or stage.learned is None:
        return f"Errors on {name} have not fallen to a level that holds, so they have no date."
    level, step = percent(stage.floor), stage.learned.step
    return f"Errors on {name} had levelled off at {level} by step {step:,} (95% interval: {interval(stage.learned)})."


def pairs_page(run: PairsAnalysis) -> Page:
    history, stages, steps = run.history, run.result.stages, run.history.steps
    summary = [status_sentence(history), pairs_sentence(run.grammar, steps)]
    axis = Axis(steps[-1], stages, names=("syntax", "semantics"))
    sections = [pairs_section(run.grammar, history, axis)]
    if stages and stages.form:
        summary += [
            _dated(name, stage) for name, stage in zip(NAMES, (stages.form, stages.content), strict=True) if stage
        ]
        text = ["In the verdict, form is syntax and morphology, content is semantics, and a loss is a share of errors."]
        sections.append(
            Section("When each was learned", [*text, stages.reason], tables=[dates_table(stages, axis.names)])
        )
    elif len(steps) > 1:
        summary.append(
            stages.reason if stages else "Dating two stages needs the fields syntax or morphology, and semantics."
        )
    return Page(about(history), "Minimal pairs through training", summary + checkpoint_sentences(history), sections)
