"""Several runs on one page."""

from itertools import cycle

import polars as pl

from stagewise._data.facts import GROUPS, TRAINED
from stagewise._report import charts
from stagewise._report.facts_page import about
from stagewise._report.findings import Findings
from stagewise._report.page import Chart, Page, Section, Table
from stagewise._report.sentences import HEADLINES
from stagewise._report.tables import crossing_cell
from stagewise._words import percent


def comparison_page(runs: dict[str, Findings]) -> Page:
    axis = charts.Axis(max(run.steps[-1] for run in runs.values()))
    colors = dict(zip(runs, cycle(charts.PALETTE)))
    curves = pl.concat(run.curves("group", group=TRAINED).with_columns(series=pl.lit(n)) for n, run in runs.items())
    drawn = [
        Chart(
            name,
            caption,
            charts.lines(axis, curves.select("step", "series", value=column), colors, unit, share=unit == "share"),
        )
        for name, column, caption, unit in (
            ("form", "form_loss", "Form loss", "nats per answer"),
            ("content", "content_loss", "Content loss", "nats per answer"),
            ("well-formed", "well_formed", "Well-formed answers", "share"),
            ("correct", "correct", "Correct answers", "share"),
        )
        if curves[column].count()
    ]
    header = ["run", "model and data", "form learned", "content learned", *(f"{g} correct" for g in GROUPS)]
    rows = [
        [
            name,
            about(run),
            *(crossing_cell(stage.learned if stage else None) for stage in (run.stages.form, run.stages.content)),
            *(percent(run.after[group].correct if group in run.after else None) for group in GROUPS),
        ]
        for name, run in runs.items()
    ]
    summary = [f"{name}: {HEADLINES[run.stages.verdict]}." for name, run in runs.items()]
    if len({frozenset(run.sample.filter(group=TRAINED)["prompt"]) for run in runs.values()}) > 1:
        summary.append("The runs probed different facts, so their losses are not directly comparable.")
    section = Section("The trained facts in each run", charts=drawn, tables=[Table(header, rows)])
    return Page("comparison", f"{len(runs)} runs compared", "", summary, [section])
