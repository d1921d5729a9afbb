"""Several runs on one page."""

from itertools import cycle

import polars as pl

from stagewise._analysis.results import Drawn
from stagewise._errors import InputError
from stagewise._report import charts
from stagewise._report.changes import Changes, changes_sections, changes_sentence
from stagewise._report.dates import learned_cell
from stagewise._report.page import Chart, Page, Section, Table

CURVES = (
    ("form", "form_loss", "Form loss", "nats"),
    ("content", "content_loss", "Content loss", "nats"),
    ("well-formed", "well_formed", "Well-formed answers", "share"),
    ("correct", "correct", "Correct answers", "share"),
)


def comparison_page(runs: dict[str, Drawn], changed: Changes) -> Page:
    cells = list(dict.fromkeys(name for run in runs.values() for name in run.cells))
    rows, outcomes = [], []
    for name, run in runs.items():
        if (stages := run.result.stages) is None:
            raise InputError(f"{name} has no one pair of curves to compare. Read its own report.")
        form, content = learned_cell(stages.form), learned_cell(stages.content)
        rows.append([name, run.page.about, form, content, *(run.cells.get(cell, "n/a") for cell in cells)])
        if len(run.curves) > 2:
            outcomes.append(f"{name}: {run.page.headline}. Form: {form}. Content: {content}.")
    curves = pl.concat([run.curves.with_columns(series=pl.lit(n)) for n, run in runs.items()], how="diagonal_relaxed")
    axis = charts.Axis(max(curves["step"]))
    colors = dict(zip(runs, cycle(charts.PALETTE)))
    drawn = [
        Chart(
            name,
            caption,
            charts.lines(axis, curves.select("step", "series", value=column), colors, unit, share=unit == "share"),
        )
        for name, column, caption, unit in CURVES
        if column in curves.columns and curves[column].count() and curves["step"].n_unique() > 1
    ]
    first, *_, last = runs
    summary = [changes_sentence(changed, first, last)] * bool(changed.shared)
    summary += outcomes
    summary += [flag for run in runs.values() for flag in run.flags]
    if len({run.probed for run in runs.values()}) > 1:
        summary.append("The runs probed different items, so their losses are not directly comparable.")
    table = Table(["run", "model and data", "form learned", "content learned", *cells], rows)
    return Page(
        "comparison",
        f"{len(runs)} runs compared",
        "",
        summary,
        [Section("Each run", [], drawn, [table]), *changes_sections(changed, first, last)],
    )
