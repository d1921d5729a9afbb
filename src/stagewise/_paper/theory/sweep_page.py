"""The report of a sweep: phase diagrams, and a row for each setting."""

from collections.abc import Callable
from typing import Any

import polars as pl

from stagewise._paper.theory.analysis.claims import CLAIMS
from stagewise._paper.theory.analysis.results import TheoryAnalysis
from stagewise._paper.theory.analysis.settings import SettingAnalysis
from stagewise._paper.theory.page import ABOUT
from stagewise._phrasing import count
from stagewise._report.charts import FORM, Chart
from stagewise._report.dates import learned_cell
from stagewise._report.page import Page, Section, Table
from stagewise._report.plots import heatmap, scatter

COUNTED = {
    "two-stages": "P first, Q later",
    "all-of-q": "All of Q learned",
    **{f"claim-{n}": f"Claim {n}: {claim.text}" for n, claim in enumerate(CLAIMS, start=1)},
}


def sweep_page(run: TheoryAnalysis) -> Page:
    groups, runs, seeds, summary = run.settings, len(run.result.runs), len(run.settings[0].runs), []
    if diverged := [each for each in run.result.runs if each.diverged]:
        summary.append(f"{len(diverged)} of {runs} runs diverged. They count as meeting nothing.")
    if any(group.judged < len(group.sound) for group in groups):
        summary.append("This sweep is unfinished. No run is judged.")
    for name, text in COUNTED.items() if any(group.judged for group in groups) else ():
        counts, best = [group.counts[name] for group in groups], ""
        if min(counts) < max(counts):
            where = ", ".join(f"{key} = {value}" for key, value in groups[counts.index(max(counts))].varied.items())
            best = f"; most at {where}, with {max(counts)} of {seeds}"
        summary.append(f"{text}: {run.totals[name]} of {runs} runs{best}.")
    headline = (
        f"A sweep of {' and '.join(groups[0].varied)}: {count(len(groups), 'setting')}, {count(seeds, 'seed')} each"
    )
    return Page(ABOUT, headline, summary, [_diagrams(groups), _table(groups), *_prediction(groups)])


def _diagrams(groups: list[SettingAnalysis]) -> Section:
    names, seeds = list(groups[0].varied), len(groups[0].runs)

    def diagram(cell: Callable[[SettingAnalysis], tuple[float, str]], domain: tuple[float, float]) -> Any:
        rows = [
            (*[*map(str, g.varied.values()), ""][:2], *(cell(g) if g.sound else (None, "diverged"))) for g in groups
        ]
        return heatmap(
            pl.DataFrame(rows, ["x", "y", "value", "text"], orient="row"), names[0], "".join(names[1:]), domain
        )

    def skill(part: int) -> Any:
        return diagram(lambda g: (g.aucs[part][1], f"{g.aucs[part][1]:.2f}"), (0.5, 1))

    def share(name: str) -> Any:
        return diagram(lambda g: (g.counts[name], f"{g.counts[name]}/{seeds}"), (0, seeds))

    drawn = [
        Chart("elementary-auc", "Median AUC of h at the end", skill(0)),
        Chart("specialized-auc", "Median AUC of g at the end", skill(1)),
        *(Chart(name, text, share(name)) for name, text in COUNTED.items()),
    ]
    criteria = [
        [f"{n}. {claim.text}", "; ".join(c.text for c in claim.criteria.values())] for n, claim in enumerate(CLAIMS, 1)
    ]
    text = ["Counts are seeds. All of Q is an AUC of 0.95 or more; 0.75 means one of its two negative clusters."]
    return Section("Phase diagrams", text, drawn, [Table(["claim", "criteria, all of which must hold"], criteria)])


def _table(groups: list[SettingAnalysis]) -> Section:
    def row(group: SettingAnalysis) -> list[str]:
        if group.stages is None:
            return ["diverged", *[""] * 6]
        predicted = "n/a" if group.predicted_step is None else f"{group.predicted_step:,}"
        dates = [learned_cell(group.stages.form), predicted, learned_cell(group.stages.content)]
        aucs = [f"{start:.2f} → {end:.2f}" for start, end in group.aucs]
        return [group.stages.verdict, *dates, *aucs, " ".join(map(str, group.claims))]

    rows = [[*group.varied.values(), *row(group)] for group in groups]
    header = ["verdict", "P learned", "predicted", "Q learned", "AUC of h", "AUC of g", "claims 1–5"]
    text = ["Dates are those of the mean over seeds. AUCs are medians, at the switch and at the end."]
    return Section("Each setting", text, tables=[Table([*groups[0].varied, *header], rows)])


def _prediction(groups: list[SettingAnalysis]) -> list[Section]:
    pairs = [
        (g.predicted_step, g.stages.form_step) for g in groups if g.predicted_step and g.stages and g.stages.form_step
    ]
    if not pairs:
        return []
    points = pl.DataFrame(pairs, ["x", "y"], orient="row").with_columns(series=pl.lit("a setting"))
    spec = scatter(points, {"a setting": FORM}, "predicted step", "measured step", size=70, diagonal=0.25)
    text = ["The mean-field equation knows nothing of Q, of noise, or of finitely many prompts. The band is ±25%."]
    return [Section("The end of stage one", text, [Chart("prediction", "The step by which P is learned", spec)])]
