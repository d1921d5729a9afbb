"""The page of a run on facts."""

import polars as pl

from stagewise._analysis.facts import MAX_ANSWERS, MAX_KINDS, FactsAnalysis
from stagewise._data.corpus import GROUPS
from stagewise._report import charts
from stagewise._report.charts import Axis, Chart, series
from stagewise._report.dates import about, dates_table
from stagewise._report.facts.sentences import APART, headline, summary
from stagewise._report.facts.steering import marks, steering_sections
from stagewise._report.means import MEANS_HEADER, means_cells
from stagewise._report.page import Page, Section, Table
from stagewise._report.pairs import pairs_section
from stagewise._report.spectra.values import training_section
from stagewise._words import count

LOSSES = {"content": charts.CONTENT, "form": charts.FORM}
OUTCOMES = {"correct": "#2f9e6b", "fluent and wrong": charts.CONTENT, "malformed": charts.FORM}


def facts_page(run: FactsAnalysis) -> Page:
    axis = Axis(run.history.steps[-1], run.stages, marks(run))
    sections = [
        _stages(run, axis),
        *steering_sections(run),
        *([pairs_section(run.grammar, run.history, axis, run.curves)] if run.grammar else []),
        _outcomes(run, axis),
        _groups(run, axis),
        _kinds(run),
        *([] if run.spectra is None else [training_section(run.spectra, axis)]),
        _answers(run),
    ]
    return Page(about(run.history), headline(run.stages, run.history.steps), summary(run), sections)


def _loss_chart(curves: pl.DataFrame, axis: Axis, small: bool) -> charts.Spec:
    long = series(curves, {"content_loss": "content", "form_loss": "form"})
    level = ("prior", curves["prior_loss"][0])
    return charts.stacked(axis, long, LOSSES, "loss (nats per answer)", small=small, level=level)


def _stages(run: FactsAnalysis, axis: Axis) -> Section:
    curves = run.curves
    text = [
        "Form is the cost of saying something that is no answer of the right kind. Content is the cost of "
        "choosing among the answers that are. They add up to the loss. Content shows knowledge only below the "
        "prior, the best that a model can do without reading the prompt.",
        f"{run.stages.reason} The curves follow {count(curves['items'][0], 'trained fact')} through "
        f"{count(len(run.history.steps), 'probe')}. Bars and brackets are 95% intervals.",
    ]
    chart = Chart("stages", "Loss on the trained facts, split into form and content", _loss_chart(curves, axis, False))
    return Section("When each was learned", text, [chart], [dates_table(run.stages)])


def _outcomes(run: FactsAnalysis, axis: Axis) -> Section:
    long = series(run.curves, dict(zip(("correct", "wrong", "malformed"), OUTCOMES, strict=True)))
    text = [
        "Each answer is the model's likeliest continuation. Malformed means that it is not an answer of this "
        "kind: it may still be good English."
    ]
    spec = charts.stacked(axis, long, OUTCOMES, "share of answers", share=True)
    return Section("What the answers were like", text, [Chart("answers", "Answers to the trained facts", spec)])


def _groups(run: FactsAnalysis, axis: Axis) -> Section:
    curves, colors = run.group_curves.rename({"group": "series"}), dict(zip(GROUPS, charts.PALETTE, strict=False))
    shown = [mean for mean in ("correct", "well_formed", "content_loss", "form_loss") if curves[mean].count()]
    drawn = [charts.mean_chart(f"groups-{mean.replace('_', '-')}", axis, curves, mean, colors) for mean in shown]
    first, last = run.history.steps[0], run.history.steps[-1]
    rows = [
        [f"{group}, step {step:,}", *means_cells(means[group])]
        for group in run.result.groups
        for step, means in {first: run.before, last: run.result.groups}.items()
    ]
    rows += [[f"trained, {APART[name][0]}, step {last:,}", *means_cells(means)] for name, means in run.apart.items()]
    text = [
        "Trained minus unseen is what training taught. Trained minus reworded is rote. The swapped loss is the "
        "content loss of the same answer after another prompt of its kind: knowledge lies well below it. The "
        "charts follow the probed sample, and the table holds every fact that the last probe scored."
    ]
    return Section("Trained, reworded and unseen facts", text, drawn, [Table(["", *MEANS_HEADER], rows)])


def _kinds(run: FactsAnalysis) -> Section:
    last, drawn, rows = run.history.steps[-1], [], []
    for n, (name, (kind, means, curves, stages)) in enumerate(list(run.kinds.items())[:MAX_ANSWERS], start=1):
        rows.append([name, f"{kind.valid} ({kind.reason})", *means_cells(means)])
        if curves is not None:
            caption = f"{name} ({count(curves['items'][0], 'probed fact')})"
            drawn.append(Chart(f"kind-{n}", caption, _loss_chart(curves, Axis(last, stages), True)))
    text = [
        "Each chart is shaded by its own kind's stages, which are rough where few facts were probed. "
        f"The table gives the trained facts at step {last:,}."
        + (f" Only the {MAX_KINDS} largest kinds are drawn." if len(run.kinds) > MAX_KINDS else "")
    ]
    return Section("Each kind", text, drawn, [Table(["kind", "valid answers", *MEANS_HEADER], rows)])


def _answers(run: FactsAnalysis) -> Section:
    text = [
        "Each answer is shown at the probe where it first appeared. Decoding stops at the first token that "
        "makes an answer malformed. Facts outside the probed sample are scored at most at the start and the end."
    ]
    if len(run.answers) < len(run.last):
        text.append(f"This shows {len(run.answers):,} of {len(run.last):,} facts. The run folder holds them all.")
    return Section("What the model said", text, answers={"rows": run.answers})
