"""The report of a sweep: phase diagrams, and a row for each setting."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.claims import CLAIMS, KNOWS, judged, seeds_meeting
from stagewise._analysis.theory import Group, Run
from stagewise._report.charts import FORM
from stagewise._report.dates import learned_cell
from stagewise._report.page import Chart, Page, Section, Table, settings_table
from stagewise._report.plots import heatmap, scatter
from stagewise._report.theory.page import ABOUT, median_aucs
from stagewise._words import count

COUNTED: dict[str, tuple[str, Callable[[Run], bool]]] = {
    "two-stages": ("P first, Q later", lambda run: run.stages.verdict == "form_then_content"),
    "all-of-q": ("All of Q learned", lambda run: bool(run.auc[1, -1] >= KNOWS)),
    **{f"claim-{n}": (f"Claim {n}: {claim.text}", claim.met) for n, claim in enumerate(CLAIMS, start=1)},
}


def _label(group: Group) -> str:
    return ", ".join(f"{name} = {value}" for name, value in group.varied.items())


def sweep_page(manifest: dict[str, Any], groups: list[Group]) -> Page:
    runs = [run for group in groups for run in group.runs]
    seeds, finished = len(groups[0].runs), judged(runs)
    summary = []
    if diverged := sum(run.diverged is not None for run in runs):
        summary.append(f"{diverged} of {len(runs)} runs diverged. They count as meeting nothing.")
    if len(finished) + diverged < len(runs):
        summary.append("This sweep is unfinished. No run is judged.")
    for text, met in COUNTED.values() if finished else ():
        counts = [sum(map(met, judged(group.runs))) for group in groups]
        best = f"; most at {_label(groups[int(np.argmax(counts))])}, with {max(counts)} of {seeds}"
        summary.append(f"{text}: {sum(counts)} of {len(runs)} runs{best if min(counts) < max(counts) else ''}.")
    sections = [
        _diagrams(groups),
        _table(groups),
        *_prediction(groups),
        Section("This run", tables=[settings_table(manifest)]),
    ]
    headline = (
        f"A sweep of {' and '.join(manifest['vary'])}: {count(len(groups), 'setting')}, {count(seeds, 'seed')} each"
    )
    return Page(ABOUT, headline, "", summary, sections)


def _diagrams(groups: list[Group]) -> Section:
    names, seeds = list(groups[0].varied), len(groups[0].runs)

    def diagram(cell: Callable[[Group], tuple[float, str]], domain: tuple[float, float]) -> Any:
        rows = [
            (*[*map(str, g.varied.values()), ""][:2], *(cell(g) if g.sound else (None, "diverged"))) for g in groups
        ]
        return heatmap(
            pl.DataFrame(rows, ["x", "y", "value", "text"], orient="row"), names[0], "".join(names[1:]), domain
        )

    def skill(part: int) -> Any:
        return diagram(lambda g: ((value := median_aucs(g.sound)[part, 1]), f"{value:.2f}"), (0.5, 1))

    def share(met: Callable[[Run], bool]) -> Any:
        return diagram(lambda g: ((n := sum(map(met, judged(g.runs)))) / seeds, f"{n}/{seeds}"), (0, 1))

    drawn = [
        Chart("elementary-auc", "Median AUC of h at the end", skill(0)),
        Chart("specialized-auc", "Median AUC of g at the end", skill(1)),
        *(Chart(name, text, share(met)) for name, (text, met) in COUNTED.items()),
    ]
    criteria = [[f"{n}. {claim.text}", "; ".join(c.text for c in claim.criteria)] for n, claim in enumerate(CLAIMS, 1)]
    text = ["Counts are seeds. All of Q is an AUC of 0.95 or more; 0.75 means one of its two negative clusters."]
    return Section("Phase diagrams", text, drawn, [Table(["claim", "criteria, all of which must hold"], criteria)])


def _table(groups: list[Group]) -> Section:
    rows = [
        [
            *group.varied.values(),
            group.stages.verdict,
            learned_cell(group.stages.form),
            "n/a" if group.predicted_step is None else f"{group.predicted_step:,}",
            learned_cell(group.stages.content),
            *(f"{start:.2f} → {end:.2f}" for start, end in median_aucs(group.sound)),
            " ".join(map(str, seeds_meeting(group.runs))),
        ]
        if group.stages
        else [*group.varied.values(), "diverged", *[""] * 6]
        for group in groups
    ]
    header = ["verdict", "P learned", "predicted", "Q learned", "AUC of h", "AUC of g", "claims 1–5"]
    text = ["Dates are those of the mean over seeds. AUCs are medians, at the switch and at the end."]
    return Section("Each setting", text, tables=[Table([*groups[0].varied, *header], rows)])


def _prediction(groups: list[Group]) -> list[Section]:
    pairs = [
        (g.predicted_step, g.stages.form_step) for g in groups if g.predicted_step and g.stages and g.stages.form_step
    ]
    if not pairs:
        return []
    points = pl.DataFrame(pairs, ["x", "y"], orient="row").with_columns(series=pl.lit("a setting"))
    spec = scatter(points, {"a setting": FORM}, "predicted step", "measured step", size=70, diagonal=0.25)
    text = ["The mean-field equation knows nothing of Q, of noise, or of finitely many prompts. The band is ±25%."]
    return [Section("The end of stage one", text, [Chart("prediction", "The step by which P is learned", spec)])]
