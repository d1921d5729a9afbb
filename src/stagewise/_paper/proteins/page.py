"""The report of a run on proteins."""

import polars as pl

from stagewise._paper.proteins.analysis import ORDER_MATTERS, ProteinsAnalysis, Skill, analyse_proteins
from stagewise._phrasing import INTERVAL, count, nats, percent, with_interval
from stagewise._report import charts
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart, series
from stagewise._report.dates import about, dates_table, stage_sentence, status_sentence, step_with_interval
from stagewise._report.figures import Figure, Figures, before_label, date_figures
from stagewise._report.glance import Table
from stagewise._report.layers import CONTENT, FORM, GREY, PALETTE
from stagewise._report.page import Page, Section
from stagewise._runs.reporting import RunType
from stagewise._stages.finder import Stages

BASELINE = "residue-only baseline"
# The ways of labelling residues that are charted, by the prefix of their columns.
SERIES = {"": "model", "residue_": "context averaged", "shuffled_": "context shuffled", "baseline_": BASELINE}
COLORS = dict(zip(SERIES.values(), (CONTENT, FORM, PALETTE[2], GREY), strict=True))
HEADLINES = {
    "form_then_content": "What a residue gives alone was learned first, and its context later",
    "content_then_form": "Context was learned before what a residue gives alone",
    "form_ahead": "What a residue gives alone was learned first, and its context is still being learned",
    "content_ahead": "So far, context has been learned ahead of what a residue gives alone",
    "level": "So far, a residue's identity and its context have been learned together",
    "together": "A residue's identity and its context were learned together",
    "form_only": "The model has learned what a residue gives alone, and little or nothing from its context",
    "nothing_yet": "The model has not yet learned what a residue gives alone",
}


def proteins_page(analysis: ProteinsAnalysis) -> Page:
    """Return the page of a run on proteins."""
    stages = analysis.result.stages
    assert stages
    axis = Axis(max(analysis.curves["step"]), stages, names=("elementary", "specialized"))
    sections = [
        _stages_section(analysis.curves, stages, axis),
        _baselines_section(analysis.curves, analysis.result.skills, axis),
    ]
    return Page(
        about(analysis.history),
        _headline(analysis, stages),
        _summary(analysis, stages),
        sections,
        next_step=_next_step(stages),
        reasons=[
            "The model labels each residue of a protein with its secondary structure. The elementary skill is what the "
            "amino acid alone tells, and the specialized one what its neighbours add."
        ],
        figures=Figures(_figures(analysis, stages), before_label(analysis.history.steps)),
    )


def _next_step(stages: Stages) -> str:
    if stages.content_step is None:
        return "Train for longer, with more --steps, to see when the specialized skill is learned."
    return "Run it again with another --seed, to see whether the order holds."


def _figures(analysis: ProteinsAnalysis, stages: Stages) -> list[Figure]:
    """Return the model's accuracy beside the baseline's, what the context saves, and the dates."""
    skills = analysis.result.skills
    basis = f"in {count(analysis.chains, 'held-out chain')}"
    gain, least_gain, most_gain = analysis.result.context_gain
    named_stages = {"elementary": stages.form, "specialized": stages.content}
    dates = {
        f"Step by which the {name} skill was learned": stage.learned for name, stage in named_stages.items() if stage
    }
    return [
        Figure("Residues labelled right", skills["model"].correct, before=analysis.curves["correct"][0], basis=basis),
        Figure("Right from the amino acid alone", skills["baseline"].correct, basis=basis),
        Figure("Loss that the neighbours save", gain, (least_gain, most_gain), basis="nats a residue", written=nats),
        *date_figures(dates),
    ]


def _headline(analysis: ProteinsAnalysis, stages: Stages) -> str:
    if analysis.context_unfinished:
        return "What a residue gives alone was learned first, and its context has not finished"
    return HEADLINES.get(stages.verdict, "This run does not settle the order of the two skills")


def _summary(analysis: ProteinsAnalysis, stages: Stages) -> list[str]:
    result = analysis.result
    steps = analysis.history.steps
    gain, least_gain, most_gain = result.context_gain
    sentences = [
        status_sentence(analysis.history),
        stage_sentence("Elementary skill", stages.form, steps[0], steps[-1]),
        _specialized_sentence(stages, steps),
        _accuracy_sentence(result.skills, analysis.chains),
        with_interval(f"Context saves {nats(gain)} nats a residue", nats(least_gain), nats(most_gain), INTERVAL) + ".",
    ]
    if result.early_share is not None:
        share = min(max(result.early_share, 0), 1)
        sentences.append(f"{percent(share)} of that was there when the elementary skill was learned.")
    sentences.append(_order_sentence(analysis.order_step))
    return sentences


def _specialized_sentence(stages: Stages, steps: list[int]) -> str:
    """Return when the specialized skill was learned, or if it is still growing, when it had made half of its gain."""
    halfway = stages.so_far.content.half if stages.so_far else None
    if stages.content_step is not None or not halfway:
        return stage_sentence("Specialized skill", stages.content, steps[0], steps[-1])
    return (
        f"Specialized skill was still growing at step {steps[-1]:,}. It had made half of its gain by "
        f"{step_with_interval(halfway, INTERVAL)}."
    )


def _accuracy_sentence(skills: dict[str, Skill], chains: int) -> str:
    correct = {name: percent(skill.correct) for name, skill in skills.items()}
    return (
        f"On {count(chains, 'held-out chain')}, {correct['model']} of residues are labelled correctly. "
        f"The residue-only baseline gets {correct['baseline']}, and the model with its context shuffled "
        f"{correct['shuffled']}."
    )


def _order_sentence(order_step: int | None) -> str:
    margin = f"more than {ORDER_MATTERS} nats a residue"
    if order_step is None:
        return f"The model shows little or no use of the residues' order: shuffling them is not found to cost {margin}."
    return f"The residues' order matters from step {order_step:,} on: shuffling them then costs {margin}."


def _stages_section(curves: pl.DataFrame, stages: Stages, axis: Axis) -> Section:
    control = "control: the same, with the context shuffled"
    labels = {
        "form_loss": "elementary: loss above the baseline",
        "gain": "specialized: loss that context saves",
        "shuffled_gain": control,
    }
    colors = dict(zip(labels.values(), (FORM, CONTENT, GREY), strict=True))
    plot = charts.lines(axis, series(curves, labels), colors, "nats per residue", dashed=[control])
    chart = Chart("stages", "The two skills", plot)
    text = [
        "Elementary skill is what a residue's identity alone gives: the model's mean prediction for each amino acid, "
        "against a table of the training set's counts. The model's overall class shares swing from batch to batch, so "
        "for this measure they are rescaled to the training set's (except in a folder of format 1). Specialized skill "
        "is what the model gains over its mean prediction by reading the context. It has no known floor, so until it "
        "has flattened the two are compared by when each had made half of its gain. This is our reading of the "
        "paper's primary and secondary structure.",
        f"In the verdict, form is the elementary skill and content the specialized one. {stages.reason}",
    ]
    return Section("When each was learned", text, [chart], [dates_table(stages, axis.names)])


def _baselines_section(curves: pl.DataFrame, skills: dict[str, Skill], axis: Axis) -> Section:
    def chart(measure: str, caption: str, unit: str) -> Chart:
        lines = series(curves, {prefix + measure: name for prefix, name in SERIES.items()})
        plot = charts.lines(axis, lines, COLORS, unit, share=measure == "correct", dashed=[BASELINE], zero=False)
        return Chart(f"proteins-{measure}", caption, plot)

    figures = [chart("loss", "Loss", "nats per residue"), chart("correct", "Correct residues", "share")]
    names = [*SERIES.values(), "the classes' frequencies alone"]
    rows = [
        [name, nats(skill.loss), percent(skill.correct)] for name, skill in zip(names, skills.values(), strict=True)
    ]
    text = [
        "The control shuffles the residues of each stretch, and they keep their labels. A skill that comes from their "
        "order does not survive it."
    ]
    return Section("Beside the baseline and the control", text, figures, [Table(["", "loss", "correct"], rows)])


PROTEINS_RUN = RunType(analyse_proteins, proteins_page)
