"""The report of a run on proteins."""

import polars as pl

from stagewise._paper.proteins.analysis import ORDER_MATTERS, ProteinsAnalysis, Skill, analyse_proteins
from stagewise._phrasing import count, nats, percent
from stagewise._report import charts
from stagewise._report.charts import CONTENT, FORM, GREY, PALETTE, Axis, Chart, series
from stagewise._report.dates import about, dates_table, interval, stage_sentence, status_sentence
from stagewise._report.page import Page, Section, Table
from stagewise._runs.reporting import RunType
from stagewise._stages.finder import Stages

# By the prefix of their columns.
WAYS = {
    "": "model",
    "residue_": "context averaged",
    "shuffled_": "context shuffled",
    "baseline_": "residue-only baseline",
}
COLORS = dict(zip(WAYS.values(), (CONTENT, FORM, PALETTE[2], GREY), strict=True))
HEADLINES = {
    "form_then_content": "What a residue gives alone was learned first, and its context later",
    "content_then_form": "Context was learned before what a residue gives alone",
    "form_ahead": "What a residue gives alone was learned first, and its context is still being learned",
    "content_ahead": "So far, context has been learned ahead of what a residue gives alone",
    "level": "So far, a residue's identity and its context have been learned together",
    "together": "A residue's identity and its context were learned together",
    "form_only": "The model has learned what a residue gives alone, and little from its context",
    "nothing_yet": "The model has not yet learned what a residue gives alone",
}


def proteins_page(run: ProteinsAnalysis) -> Page:
    result, stages, steps = run.result, run.result.stages, run.history.steps
    assert stages
    model, baseline, shuffled = (percent(result.skills[name].correct) for name in ("model", "baseline", "shuffled"))
    summary = [
        status_sentence(run.history),
        stage_sentence("Elementary skill", stages.form, steps[0], steps[-1]),
        _specialized_sentence(stages, steps),
        f"On {count(run.chains, 'held-out chain')}, {model} of residues are labelled correctly. The residue-only "
        f"baseline gets {baseline}, and the model with its context shuffled {shuffled}.",
        "Context saves {} nats a residue (95% interval: {} to {}).".format(*map(nats, result.context_gain)),
    ]
    if (early := result.early_share) is not None:
        summary.append(f"{percent(min(max(early, 0), 1))} of that was there when the elementary skill was learned.")
    margin = f"more than {ORDER_MATTERS} nats a residue"
    summary.append(
        f"The model shows little or no use of the residues' order: shuffling them is not found to cost {margin}."
        if run.order_step is None
        else f"The residues' order matters from step {run.order_step:,} on: shuffling them then costs {margin}."
    )
    headline = HEADLINES.get(stages.verdict, "This run does not settle the order of the two skills")
    if run.context_unfinished:
        headline = "What a residue gives alone was learned first, and its context has not finished"
    return Page(about(run.history), headline, summary, _sections(run.curves, stages, result.skills))


def _specialized_sentence(stages: Stages, steps: list[int]) -> str:
    if not (stages.so_far and (half := stages.so_far.content.half) and stages.content_step is None):
        return stage_sentence("Specialized skill", stages.content, steps[0], steps[-1])
    return (
        f"Specialized skill was still growing at step {steps[-1]:,}. It had made half of its gain by step "
        f"{half.step:,} (95% interval: {interval(half)})."
    )


def _sections(curves: pl.DataFrame, stages: Stages, skills: dict[str, Skill]) -> list[Section]:
    axis = Axis(max(curves["step"]), stages, names=("elementary", "specialized"))
    labels = {"form_loss": "elementary: loss above the baseline", "gain": "specialized: loss that context saves"}
    labels["shuffled_gain"] = control = "control: the same, with the context shuffled"
    colors = dict(zip(labels.values(), (FORM, CONTENT, GREY), strict=True))
    both = charts.lines(axis, series(curves, labels), colors, "nats per residue", dashed=[control], dated=True)
    chart = Chart("stages", "The two skills", both)
    text = [
        "Elementary skill is what a residue's identity alone gives: the model's mean prediction for each amino acid, "
        "against a table of the training set's counts. The model's overall class shares swing from batch to batch, so "
        "for this measure they are rescaled to the training set's (except in a folder of format 1). Specialized skill "
        "is what the model gains over its mean prediction by "
        "reading the context. It has no known floor, so until it has flattened the two are compared by when each "
        "had made half of its gain. This is our reading of the paper's primary and secondary structure.",
        f"In the verdict, form is the elementary skill and content the specialized one. {stages.reason}",
    ]
    drawn, dashed = [], [WAYS["baseline_"]]
    for measure, caption, unit in (("loss", "Loss", "nats per residue"), ("correct", "Correct residues", "share")):
        long = series(curves, {prefix + measure: name for prefix, name in WAYS.items()})
        spec = charts.lines(axis, long, COLORS, unit, share=measure == "correct", dashed=dashed, zero=False)
        drawn.append(Chart(f"proteins-{measure}", caption, spec))
    names = [*WAYS.values(), "the classes' frequencies alone"]
    rows = [[name, nats(s.loss), percent(s.correct)] for name, s in zip(names, skills.values(), strict=True)]
    shuffling = [
        "The control shuffles the residues of each stretch, and they keep their labels. A skill that comes from their "
        "order does not survive it."
    ]
    return [
        Section("When each was learned", text, [chart], [dates_table(stages, axis.names)]),
        Section("Beside the baseline and the control", shuffling, drawn, [Table(["", "loss", "correct"], rows)]),
    ]


PROTEINS_RUN = RunType(analyse_proteins, proteins_page)
