"""The report of a sweep: phase diagrams, and a row for each setting."""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any, NamedTuple

import polars as pl

from stagewise._paper.theory.analysis.claims import CLAIMS
from stagewise._paper.theory.analysis.results import TheoryAnalysis
from stagewise._paper.theory.analysis.runs import CHANCE_AUC, G, H
from stagewise._paper.theory.analysis.settings import SettingAnalysis
from stagewise._paper.theory.page import ABOUT, PARTS_TERMS
from stagewise._phrasing import count
from stagewise._report import charts
from stagewise._report.axes import Scale
from stagewise._report.charts import Chart
from stagewise._report.dates import learned_cell
from stagewise._report.figures import Figure, Figures, whole
from stagewise._report.glance import Table
from stagewise._report.layers import FORM, GREY, PALETTE, Plot
from stagewise._report.page import Page, Section
from stagewise._report.plots import heatmap, scatter

OUTCOME_LABELS = {
    "two-stages": "P first, Q later",
    "all-of-q": "All of Q learned",
    **{f"claim-{number}": f"Claim {number}: {claim.text}" for number, claim in enumerate(CLAIMS, start=1)},
}
BOUND = "1/√(log d)"
GLANCE_LABELS = {
    "two-stages": "Runs that learn P first, and Q later",
    "all-of-q": "Runs that learn all of Q",
    "claim-5": "Runs whose spectra cross over as claimed",
}
RESULT_COLUMNS = ("verdict", "P learned", "predicted", "Q learned", "AUC on P", "AUC on Q", "claims 1–5")


class _Cell(NamedTuple):
    """A setting in a phase diagram: the `value` that colours it, and the `text` that it shows."""

    value: float | None
    text: str


def sweep_page(analysis: TheoryAnalysis) -> Page:
    """Return the page of a folder in which one or two parameters vary."""
    settings = analysis.settings
    varied = " and ".join(settings[0].varied)
    seeds = count(len(settings[0].runs), "seed")
    headline = f"A sweep of {varied}: {count(len(settings), 'setting')}, {seeds} each"
    sections = [_diagrams_section(settings), _table_section(settings), *_prediction_sections(settings)]
    sections += _signal_sections(settings)
    run_count = len(analysis.result.runs)
    conclusion = ""
    figures = []
    if any(setting.judged for setting in settings):
        conclusion = f"Two stages appear in {analysis.totals['two-stages']:,} of {count(run_count, 'run')}"
        for outcome, label in GLANCE_LABELS.items():
            figures.append(Figure(label, analysis.totals[outcome], basis=f"of {run_count:,}", written=whole))
    return Page(
        ABOUT,
        headline,
        _summary(analysis),
        sections,
        next_step="To see one setting's curves and claims, run it alone, without --vary.",
        conclusion=conclusion,
        reasons=[f"{headline}.", "Two stages count only once both losses have levelled off.", PARTS_TERMS],
        figures=Figures(figures),
        main_chart=Chart("two-stages", "Seeds with P first and Q later", _outcome_diagram(settings, "two-stages")),
    )


def _summary(analysis: TheoryAnalysis) -> list[str]:
    runs = analysis.result.runs
    sentences = []
    diverged = sum(run.diverged for run in runs)
    if diverged:
        sentences.append(f"{diverged} of {len(runs)} runs diverged. They count as meeting nothing.")
    if any(setting.judged < len(setting.stable) for setting in analysis.settings):
        sentences.append("This sweep is unfinished. No run is judged.")
    if any(setting.judged for setting in analysis.settings):
        sentences += [_outcome_sentence(analysis, outcome) for outcome in OUTCOME_LABELS]
    return sentences


def _outcome_sentence(analysis: TheoryAnalysis, outcome: str) -> str:
    """Return how many runs have an outcome, and in which setting most do, if the settings differ in that."""
    total = f"{OUTCOME_LABELS[outcome]}: {analysis.totals[outcome]} of {len(analysis.result.runs)} runs"
    counts = [setting.counts[outcome] for setting in analysis.settings]
    if min(counts) == max(counts):
        return f"{total}."
    best = analysis.settings[counts.index(max(counts))]
    where = ", ".join(f"{name} = {value}" for name, value in best.varied.items())
    return f"{total}; most at {where}, with {max(counts)} of {len(best.runs)}."


def _diagrams_section(settings: list[SettingAnalysis]) -> Section:
    figures = [
        Chart("elementary-auc", "Median AUC on P at the end", _auc_diagram(settings, H)),
        Chart("specialized-auc", "Median AUC on Q at the end", _auc_diagram(settings, G)),
    ]
    for outcome, label in OUTCOME_LABELS.items():
        figures.append(Chart(outcome, label, _outcome_diagram(settings, outcome)))
    rows = []
    for number, claim in enumerate(CLAIMS, start=1):
        criteria = "; ".join(criterion.text for criterion in claim.criteria.values())
        rows.append([f"{number}. {claim.text}", criteria])
    text = ["Counts are seeds. All of Q is an AUC of 0.95 or more; 0.75 means one of its two negative clusters."]
    return Section("Phase diagrams", text, figures, [Table(["claim", "criteria, all of which must hold"], rows)])


def _auc_diagram(settings: list[SettingAnalysis], output: int) -> Plot:
    """Return the diagram of the final AUC of one output, `H` or `G`."""

    def cell_of(setting: SettingAnalysis) -> _Cell:
        final_auc = setting.aucs[output].at_end
        return _Cell(final_auc, f"{final_auc:.2f}")

    return _diagram(settings, cell_of, domain=(CHANCE_AUC, 1))


def _outcome_diagram(settings: list[SettingAnalysis], outcome: str) -> Plot:
    """Return the diagram of the number of seeds that have an outcome."""
    seed_count = len(settings[0].runs)

    def cell_of(setting: SettingAnalysis) -> _Cell:
        return _Cell(setting.counts[outcome], f"{setting.counts[outcome]}/{seed_count}")

    return _diagram(settings, cell_of, domain=(0, seed_count))


def _diagram(
    settings: list[SettingAnalysis], cell_of: Callable[[SettingAnalysis], _Cell], domain: tuple[float, float]
) -> Plot:
    """Return a heat map with the first varied parameter across, and any second one down."""
    x_name, *other_names = settings[0].varied
    y_name = other_names[0] if other_names else ""
    rows = []
    for setting in settings:
        x_label = str(setting.varied[x_name])
        y_label = str(setting.varied[y_name]) if y_name else ""
        cell = cell_of(setting) if setting.stable else _Cell(None, "diverged")
        rows.append((x_label, y_label, cell.value, cell.text))
    cells = pl.DataFrame(rows, ["x", "y", "value", "text"], orient="row")
    return heatmap(cells, x_name, y_name, domain)


def _table_section(settings: list[SettingAnalysis]) -> Section:
    header = [*settings[0].varied, *RESULT_COLUMNS]
    rows = [[*setting.varied.values(), *_result_cells(setting)] for setting in settings]
    text = ["Dates are those of the mean over seeds. AUCs are medians, at the switch and at the end."]
    return Section("Each setting", text, tables=[Table(header, rows)])


def _result_cells(setting: SettingAnalysis) -> list[str]:
    """Return a setting's cell in each of the `RESULT_COLUMNS`."""
    if setting.stages is None:
        blanks = [""] * (len(RESULT_COLUMNS) - 1)
        return ["diverged", *blanks]
    return [
        setting.stages.verdict,
        learned_cell(setting.stages.form),
        "n/a" if setting.predicted_step is None else f"{setting.predicted_step:,}",
        learned_cell(setting.stages.content),
        *(f"{auc.at_switch:.2f} → {auc.at_end:.2f}" for auc in setting.aucs),
        " ".join(map(str, setting.claims)),
    ]


def _signal_sections(settings: list[SettingAnalysis]) -> list[Section]:
    """Return how the signal's training loss after stage one goes as d grows, if d is varied and that was recorded."""
    measured = [setting for setting in settings if setting.signal_loss and "d" in setting.varied]
    if not measured:
        return []
    rows: list[tuple[Any, ...]] = []
    for setting in measured:
        assert setting.signal_loss
        others = [f"{name} = {value}" for name, value in setting.varied.items() if name != "d"]
        rows.append((setting.varied["d"], others[0] if others else "measured", *setting.signal_loss))
    names = list(dict.fromkeys(name for _, name, *_ in rows))
    sizes = sorted({d for d, *_ in rows})
    rows += [(d, BOUND, 1 / math.sqrt(math.log(d)), None, None) for d in sizes]
    long = pl.DataFrame(rows, ["step", "series", "value", "low", "high"], orient="row")
    colors = dict(zip(names, cycle(PALETTE[1:]))) | {BOUND: GREY}
    axis = Scale("d, the dimension of a token's part (log scale)", sizes[0], sizes[-1], log=True, ticks=tuple(sizes))
    plot = charts.lines(axis, long, colors, "logistic loss on P", dashed=[BOUND])
    text = [
        "A public review of the paper bounds this loss by a multiple of 1/√(log d). The multiple is not given, so "
        "only the shape of the dashed line can be compared. Lines are medians, and bands the range of the seeds."
    ]
    chart = Chart("signal-loss", "Training loss of the signal weights, after stage one", plot)
    return [Section("The first stage's bound, as d grows", text, [chart])]


def _prediction_sections(settings: list[SettingAnalysis]) -> list[Section]:
    """Return the section that sets the measured end of stage one against the predicted, if any setting has both."""
    pairs = []
    for setting in settings:
        measured_step = setting.stages.form_step if setting.stages else None
        if setting.predicted_step and measured_step:
            pairs.append((setting.predicted_step, measured_step))
    if not pairs:
        return []
    points = pl.DataFrame(pairs, ["x", "y"], orient="row").with_columns(series=pl.lit("a setting"))
    plot = scatter(points, {"a setting": FORM}, "predicted step", "measured step", size=70, diagonal=0.25)
    text = ["The mean-field equation knows nothing of Q, of noise, or of finitely many prompts. The band is ±25%."]
    return [Section("The end of stage one", text, [Chart("prediction", "The step by which P is learned", plot)])]
