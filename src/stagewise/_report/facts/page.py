"""The page of a run on facts."""

import polars as pl

from stagewise._analysis.answers import MAX_ANSWERS
from stagewise._analysis.facts import MAX_KINDS, FactsAnalysis
from stagewise._data.corpus import GROUPS, TRAINED
from stagewise._grading.grades import DECLINED, RIGHT, WRONG
from stagewise._phrasing import count, percent
from stagewise._report import charts
from stagewise._report.charts import Axis, Chart, series
from stagewise._report.costs import costs_sections
from stagewise._report.dates import about, dates_table
from stagewise._report.facts.answer import advice, answer, headline
from stagewise._report.facts.sentences import APART, summary
from stagewise._report.facts.steering import forecast_sentence, marks, steering_sections
from stagewise._report.means import MEANS_HEADER, MEANS_TERMS, means_cells
from stagewise._report.page import Page, Section, Table
from stagewise._report.pairs import pairs_section
from stagewise._report.replies import judge_sentence, outside_sections

CURVES = ("recalled", "correct", "content_loss", "form_loss")
LOSSES = {"content": charts.CONTENT, "form": charts.FORM}
OUTCOMES = {"correct": "#2f9e6b", "fluent and wrong": charts.CONTENT, "malformed": charts.FORM}
GRADES = {RIGHT: "right", WRONG: "wrong", DECLINED: "declined"}


def facts_page(run: FactsAnalysis) -> Page:
    axis, over_time = Axis(run.history.steps[-1], run.stages, marks(run)), len(run.history.steps) > 1
    sections = [
        *([_stages(run, axis)] if over_time and not run.history.manifest.origin.too_few_facts else []),
        *([_sections(run)] if run.result.sections else []),
        _answers(run),
        *outside_sections(run.result),
        *costs_sections(run.result.costs, run.spoiled, run.cost_curves, axis.last),
        *steering_sections(run),
        *([pairs_section(run.grammar, run.history, axis, run.curves)] if run.grammar else []),
        *([_outcomes(run, axis)] if over_time else []),
        _groups(run, axis),
        _kinds(run),
    ]
    return Page(
        about(run.history),
        headline(run),
        summary(run),
        sections,
        answer=answer(run),
        advice=list(advice(run)),
        fitness=run.fitness,
        axis=axis,
    )


def _loss_chart(curves: pl.DataFrame, axis: Axis) -> charts.Spec:
    long = series(curves, {"content_loss": "content", "form_loss": "form"})
    level = ("prior", curves["prior_loss"][0])
    return charts.stacked(axis, long, LOSSES, "loss (nats per answer)", level=level)


def _stages(run: FactsAnalysis, axis: Axis) -> Section:
    curves, every = run.curves, len(run.items.filter(group=TRAINED))
    sample = (
        f"{curves['items'][0]:,} of the {every:,} trained facts"
        if curves["items"][0] < every
        else count(every, "trained fact")
    )
    text = [
        "The loss on an answer has two parts. Form is knowing what kind of answer goes there, such as a country. "
        "Content is knowing which one. Each counts as learned once 90% of its loss is gone. Content counts from the "
        "prior, the best guess that ignores the prompt, and leaves out facts that were known or stand in the prompt.",
        f"{run.stages.reason} The curves follow {sample} through {count(len(run.history.steps), 'probe')}, or "
        "measurements during training. Bars and brackets are 95% intervals.",
    ]
    long = (
        charts.series(run.progress, {name: name for name in run.progress.columns[1:]})
        if run.progress.width > 1
        else None
    )
    ahead = run.stages.forecast if forecast_sentence(run) else None
    drawn = (
        []
        if long is None
        else [Chart("stages", "How much of form and of content is learned", charts.progress(axis, long, ahead))]
    )
    drawn.append(Chart("losses", "Loss on the trained facts, as content plus form", _loss_chart(curves, axis)))
    return Section("When it learned form and content", text, drawn, [dates_table(run.stages)])


def _sections(run: FactsAnalysis) -> Section:
    sections, steps = sorted(run.result.sections, key=lambda own: own.correct), run.history.steps
    rows = [
        [s.section, f"{s.file}, line {s.line}", f"{s.items:,}", percent(s.before), percent(s.correct)] for s in sections
    ]
    text = [
        "A fact is recited if the model goes on with it after the document's own text before it. The sections that "
        "are recited least come first. Facts that their passage has already named are left out."
    ]
    header = ["section", "first fact", "facts", f"recited at step {steps[0]:,}", f"at step {steps[-1]:,}"]
    return Section("Which sections were learned", text, tables=[Table(header, rows[:MAX_ANSWERS])])


def _outcomes(run: FactsAnalysis, axis: Axis) -> Section:
    long = series(run.curves, dict(zip(("correct", "wrong", "malformed"), OUTCOMES, strict=True)))
    text = [
        f"These are the {run.curves['items'][0]:,} probed facts, with the model started on the true reply. Fluent and "
        "wrong is another answer of the same kind. Malformed is no answer of that kind: it may still be good English."
    ]
    spec = charts.stacked(axis, long, OUTCOMES, "share of answers", share=True)
    return Section("What the answers were like", text, [Chart("answers", "Answers to the trained facts", spec)])


def _groups(run: FactsAnalysis, axis: Axis) -> Section:
    curves, colors = run.group_curves.rename({"group": "series"}), dict(zip(GROUPS, charts.PALETTE, strict=False))
    shown = [mean for mean in CURVES if curves.drop_nulls(mean)["step"].n_unique() > 1]
    drawn = [charts.mean_chart(f"groups-{mean.replace('_', '-')}", axis, curves, mean, colors) for mean in shown]
    sampled = ", ".join(
        f"{n:,} {group}"
        for group, n in run.group_curves.filter(step=run.history.steps[0])["group", "items"].rows()[::-1]
    )
    first, last = run.history.steps[0], run.history.steps[-1]
    rows = [
        [f"{group}, step {step:,}", *means_cells(means[group])]
        for group in run.result.groups
        for step, means in {first: run.before, last: run.result.groups}.items()
    ]
    rows += [[f"trained, {APART[name][0]}, step {last:,}", *means_cells(means)] for name, means in run.apart.items()]
    text = [
        "Trained facts are asked as they were trained. Reworded ones are the same facts in words that were never "
        "trained, and unseen ones were held out of training. Questions come from a list of their own.",
        MEANS_TERMS,
        f"The charts follow the probed sample ({sampled}), so they can end a little apart from the table, which holds "
        "every fact that the last probe scored.",
    ]
    return Section("Trained, reworded and unseen facts", text, drawn, [Table(["", *MEANS_HEADER], rows)])


def _kinds(run: FactsAnalysis) -> Section:
    last, drawn, rows = run.history.steps[-1], [], []
    for n, (name, (kind, means, curves, stages)) in enumerate(list(run.kinds.items())[:MAX_ANSWERS], start=1):
        rows.append([name, f"{kind.valid} ({kind.reason})", *means_cells(means)])
        if curves is not None and len(curves) > 1:
            caption = f"{name} ({count(curves['items'][0], 'probed fact')})"
            drawn.append(Chart(f"kind-{n}", caption, _loss_chart(curves, Axis(last, stages))))
    text = [
        "A kind is a set of facts that share their possible answers. Each chart is shaded by its own kind's stages, "
        "which are rough where few facts were probed. "
        f"The table gives the trained facts at step {last:,}."
        + (f" Only the {MAX_KINDS} largest kinds are drawn." if len(run.kinds) > MAX_KINDS else "")
    ]
    return Section("Each kind", text, drawn, [Table(["kind", "valid answers", *MEANS_HEADER], rows)])


def _answers(run: FactsAnalysis) -> Section:
    text = []
    outcomes: dict[str, str] = {}
    if run.result.recall:
        text.append(
            "Each prompt has the model's own reply at the last step, by greedy decoding, with its grade and the "
            f"reason for that. {judge_sentence(run.result.judge)}"
        )
        outcomes |= GRADES
    if run.last["grade"].null_count():
        outcomes |= {"correct": "correct", "fluent": "fluent and wrong", "malformed": "malformed"}
    text.append(
        "Those that are still wrong come first. “By step” shows how the model completed the true reply, from the "
        "probe at which each answer first appeared."
    )
    if len(run.answers) == MAX_ANSWERS:
        text.append(f"This shows at most {MAX_ANSWERS:,} rows. The run folder holds them all.")
    return Section("What the model said", text, answers={"rows": run.answers, "outcomes": outcomes})
