"""Several runs on one page."""

from itertools import cycle

import polars as pl

from stagewise._analysis.comparison import ComparisonAnalysis
from stagewise._analysis.theory.results import TheoryAnalysis
from stagewise._report import charts
from stagewise._report.dates import checkpoint_sentences, learned_cell
from stagewise._report.page import Page, Section, Table
from stagewise._words import count, percent, prompt_and_lead

MAX_ROWS = 2000
CURVES = {"form_loss": "form", "content_loss": "content", "well_formed": "well-formed", "correct": "correct"}


def comparison_page(found: ComparisonAnalysis, pages: dict[str, Page]) -> Page:
    """`pages` are the runs' own."""
    runs, rows, summary = found.runs, [], []
    first, *_, last = runs
    if found.shared:
        summary.append(
            f"Of {count(found.shared, 'fact')} that both scored, {last} has gained {len(found.gained):,} and lost "
            f"{len(found.lost):,}, against {first}."
        )
    cells = list(dict.fromkeys(name for run in runs.values() for name in run.scores))
    for name, run in runs.items():
        assert run.result.stages
        page, form, content = pages[name], learned_cell(run.result.stages.form), learned_cell(run.result.stages.content)
        scores = {cell: f"{x:.2f}" if isinstance(run, TheoryAnalysis) else percent(x) for cell, x in run.scores.items()}
        rows.append([name, page.about, form, content, *(scores.get(cell, "n/a") for cell in cells)])
        if len(run.curves) > 2:
            summary.append(f"{name}: {page.headline}. Form: {form}. Content: {content}.")
    curves = pl.concat([run.curves.with_columns(series=pl.lit(n)) for n, run in runs.items()], how="diagonal_relaxed")
    axis = charts.Axis(max(curves["step"]))
    colors = dict(zip(runs, cycle(charts.PALETTE)))
    shown = [mean for mean in CURVES if mean in curves and curves[mean].count() and curves["step"].n_unique() > 1]
    drawn = [charts.mean_chart(CURVES[mean], axis, curves, mean, colors) for mean in shown]
    summary += [sentence for run in runs.values() for sentence in checkpoint_sentences(run.history)]
    if not found.same_items:
        summary.append("The runs probed different items, so their losses are not directly comparable.")
    table = Table(["run", "model and data", "form learned", "content learned", *cells], rows)
    sections = [Section("Each run", [], drawn, [table])]
    for title, facts in (("Facts lost", found.lost), ("Facts gained", found.gained)):
        listed = [
            [prompt_and_lead(c.prompt, c.lead), " or ".join(c.answers), c.group, c.before, c.after] for c in facts
        ]
        table = Table(["prompt", "answer", "group", f"{first} said", f"{last} said"], listed[:MAX_ROWS])
        text = [f"These are the first {MAX_ROWS:,}. --json gives them all."] if len(facts) > MAX_ROWS else []
        sections += [Section(title, text, tables=[table])] if facts else []
    return Page("comparison", f"{len(runs)} runs compared", summary, sections)
