"""The page of a run on facts."""

import polars as pl

from stagewise._analysis.answers import MAX_TABLE_ROWS
from stagewise._analysis.facts import MAX_CHARTED_KINDS, FactsAnalysis
from stagewise._data.corpus import GROUPS, TRAINED
from stagewise._grading.grades import DECLINED, RIGHT, UNANSWERED, WRONG
from stagewise._phrasing import count, percent
from stagewise._report import charts
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart, series
from stagewise._report.costs import costs_sections
from stagewise._report.dates import about, dates_table
from stagewise._report.facts.advice import advice
from stagewise._report.facts.answer import answer, headline, is_ruled_out, ruling
from stagewise._report.facts.figures import answer_figures, facts_figures
from stagewise._report.facts.sentences import APART, summary
from stagewise._report.facts.steering import decision_marks, forecast_sentence, steering_sections
from stagewise._report.figures import Figures, before_label
from stagewise._report.figures_chart import shares_chart
from stagewise._report.glance import Table
from stagewise._report.layers import CONTENT, FORM, PALETTE, Plot
from stagewise._report.means import MEANS_HEADER, MEANS_TERMS, means_cells
from stagewise._report.page import Page, Section
from stagewise._report.pairs import pairs_section
from stagewise._report.replies import judge_sentence, outside_sections
from stagewise._report.stage_charts import Level, progress_chart, stacked_losses, stacked_shares

# With fewer probes, the curves say less than the figures do.
LEAST_STEPS_OF_CURVE = 5
# The means that are drawn for each group.
GROUP_MEANS = ("recalled", "correct", "content_loss", "form_loss")
LOSS_COLORS = {"content": CONTENT, "form": FORM}
OUTCOME_COLORS = {"correct": "#2f9e6b", "fluent and wrong": CONTENT, "malformed": FORM}
# The labels in the searchable table: of graded replies, and of facts that were only completed.
GRADE_LABELS = {RIGHT: "right", WRONG: "wrong", DECLINED: "declined", UNANSWERED: "no final answer"}
COMPLETION_LABELS = {"correct": "correct", "fluent": "fluent and wrong", "malformed": "malformed"}


def facts_page(run: FactsAnalysis) -> Page:
    """Return the page of a run on facts."""
    axis = Axis(run.history.steps[-1], run.stages, decision_marks(run))
    ruled = ruling(run)
    return Page(
        about(run.history),
        headline(run),
        summary(run),
        _sections(run, axis),
        answer=answer(run),
        advice=advice(run),
        fitness="unfit" if is_ruled_out(run) else run.fitness,
        axis=axis,
        conclusion=ruled.conclusion,
        reasons=ruled.reasons,
        figures=facts_figures(run),
        main_chart=_main_chart(run),
    )


def _has_curves(run: FactsAnalysis) -> bool:
    return len(run.history.steps) > 1 and not run.by_queries


def _dates_stages(run: FactsAnalysis) -> bool:
    return _has_curves(run) and not run.history.manifest.origin.too_few_facts


def _main_chart(run: FactsAnalysis) -> Chart | None:
    """Return the right answers as bars, or None if the curves of form and content are to open the page."""
    if _dates_stages(run) and len(run.history.steps) >= LEAST_STEPS_OF_CURVE:
        return None
    return shares_chart(Figures(answer_figures(run), before_label(run.history.steps)))


def _sections(run: FactsAnalysis, axis: Axis) -> list[Section]:
    sections = []
    if _dates_stages(run):
        sections.append(_stages_section(run, axis))
    if run.result.sections:
        sections.append(_documents_section(run))
    sections.append(_answers_section(run))
    sections += outside_sections(run.result)
    sections += costs_sections(run.result.costs, run.spoiled, run.cost_curves, axis.last)
    sections += steering_sections(run)
    if run.grammar:
        sections.append(pairs_section(run.grammar, run.history, axis, run.curves))
    if _has_curves(run):
        sections.append(_outcomes_section(run, axis))
    sections.append(_groups_section(run, axis))
    sections.append(_kinds_section(run))
    return sections


def _stages_section(run: FactsAnalysis, axis: Axis) -> Section:
    """Return the curves of form and content, and their dates."""
    probed = run.curves["items"][0]
    trained = len(run.items.filter(group=TRAINED))
    sample = f"{probed:,} of the {trained:,} trained facts" if probed < trained else count(trained, "trained fact")
    text = [
        "The loss on an answer has two parts. Form is knowing what kind of answer goes there, such as a country. "
        "Content is knowing which one. Each counts as learned once 90% of its loss is gone. Content counts from the "
        "prior, the best guess that ignores the prompt, and leaves out facts that were known or stand in the prompt.",
        f"{run.stages.reason} The curves follow {sample} through {count(len(run.history.steps), 'probe')}, or "
        "measurements during training. Bars and brackets are 95% intervals.",
    ]

    stage_charts = []
    dated_stages = [column for column in run.progress.columns if column != "step"]
    if dated_stages:
        long = series(run.progress, {stage: stage for stage in dated_stages})
        forecast = run.stages.forecast if forecast_sentence(run) else None
        stage_charts.append(progress_chart(axis, long, forecast))
    losses = _loss_plot(run.curves, axis)
    stage_charts.append(Chart("losses", "Loss on the trained facts, as content plus form", losses))
    return Section("When it learned form and content", text, stage_charts, [dates_table(run.stages)])


def _loss_plot(curves: pl.DataFrame, axis: Axis) -> Plot:
    """Return a chart of the form loss stacked on the content loss, with the prior as a level."""
    long = series(curves, {"content_loss": "content", "form_loss": "form"})
    prior = Level("prior: the best guess that ignores the prompt", curves["prior_loss"][0])
    return stacked_losses(axis, long, LOSS_COLORS, "loss (nats per answer)", prior)


def _documents_section(run: FactsAnalysis) -> Section:
    """Return how much of each of the documents' sections is recited."""
    weakest_first = sorted(run.result.sections, key=lambda section: section.correct)
    rows = []
    for section in weakest_first[:MAX_TABLE_ROWS]:
        place = f"{section.file}, line {section.line}"
        rows.append([section.section, place, f"{section.items:,}", percent(section.before), percent(section.correct)])
    text = [
        "A fact is recited if the model goes on with it after the document's own text before it. The sections that "
        "are recited least come first. Facts that their passage has already named are left out."
    ]
    steps = run.history.steps
    header = ["section", "first fact", "facts", f"recited at step {steps[0]:,}", f"at step {steps[-1]:,}"]
    return Section("Which sections were learned", text, tables=[Table(header, rows)])


def _answers_section(run: FactsAnalysis) -> Section:
    """Return the searchable table of what the model said."""
    text = []
    outcomes: dict[str, str] = {}
    if run.result.recall:
        text.append(
            "Each prompt has the model's own reply at the last step, by greedy decoding, with its grade and the "
            f"reason for that. {judge_sentence(run.result.judge)}"
        )
        outcomes |= GRADE_LABELS
    if run.last["grade"].has_nulls():
        outcomes |= COMPLETION_LABELS
    text.append(
        "Those that are still wrong come first. “By step” shows how the model completed the true reply, from the "
        "probe at which each answer first appeared."
    )
    if len(run.answers) == MAX_TABLE_ROWS:
        text.append(f"This shows at most {MAX_TABLE_ROWS:,} rows. The run folder holds them all.")
    return Section("What the model said", text, answers={"rows": run.answers, "outcomes": outcomes})


def _outcomes_section(run: FactsAnalysis, axis: Axis) -> Section:
    """Return the shares of correct, wrong and malformed answers by step."""
    long = series(run.curves, {"correct": "correct", "wrong": "fluent and wrong", "malformed": "malformed"})
    text = [
        f"These are the {run.curves['items'][0]:,} probed facts, with the model started on the true reply. Fluent and "
        "wrong is another answer of the same kind. Malformed is no answer of that kind: it may still be good English."
    ]
    plot = stacked_shares(axis, long, OUTCOME_COLORS, "share of answers")
    return Section("What the answers were like", text, [Chart("answers", "Answers to the trained facts", plot)])


def _groups_section(run: FactsAnalysis, axis: Axis) -> Section:
    """Return the curves and the means of each group of facts."""
    first_probe = run.group_curves.filter(step=run.history.steps[0])
    sample_sizes = [f"{items:,} {group}" for group, items in reversed(first_probe["group", "items"].rows())]
    text = [
        "Trained facts are asked as they were trained. Reworded ones are the same facts in words that were never "
        "trained, and unseen ones were held out of training. Questions come from a list of their own.",
        MEANS_TERMS,
        f"The charts follow the probed sample ({', '.join(sample_sizes)}), so they can end a little apart from the "
        "table, which holds every fact that the last probe scored.",
    ]
    return Section("Trained, reworded and unseen facts", text, _groups_charts(run, axis), [_groups_table(run)])


def _groups_charts(run: FactsAnalysis, axis: Axis) -> list[Chart]:
    """Return a chart for each mean that was measured at several steps, with a line for each group."""
    curves = run.group_curves.rename({"group": "series"})
    colors = dict(zip(GROUPS, PALETTE, strict=False))
    mean_charts = []
    for mean in GROUP_MEANS:
        if curves.drop_nulls(mean)["step"].n_unique() > 1:
            name = f"groups-{mean.replace('_', '-')}"
            mean_charts.append(charts.mean_chart(name, axis, curves, mean, colors))
    return mean_charts


def _groups_table(run: FactsAnalysis) -> Table:
    """Return each group's means at the first probe and the last, and then those of the facts counted apart."""
    first_step = run.history.steps[0]
    last_step = run.history.steps[-1]
    rows = []
    for group, last_means in run.result.groups.items():
        if first_step != last_step:
            rows.append([f"{group}, step {first_step:,}", *means_cells(run.before[group])])
        rows.append([f"{group}, step {last_step:,}", *means_cells(last_means)])
    for name, means in run.apart.items():
        rows.append([f"trained, {APART[name].label}, step {last_step:,}", *means_cells(means)])
    return Table(["", *MEANS_HEADER], rows)


def _kinds_section(run: FactsAnalysis) -> Section:
    """Return the means of each kind of fact, and the losses of the largest kinds by step."""
    last_step = run.history.steps[-1]
    shown_kinds = list(run.kinds.items())[:MAX_TABLE_ROWS]
    rows = []
    kind_charts = []
    for number, (name, analysis) in enumerate(shown_kinds, start=1):
        valid_answers = f"{analysis.kind.valid} ({analysis.kind.reason})"
        rows.append([name, valid_answers, *means_cells(analysis.means)])
        curves = analysis.curves
        if curves is not None and len(curves) > 1:
            caption = f"{name} ({count(curves['items'][0], 'probed fact')})"
            plot = _loss_plot(curves, Axis(last_step, analysis.stages))
            kind_charts.append(Chart(f"kind-{number}", caption, plot))

    text = (
        "A kind is a set of facts that share their possible answers. Each chart is shaded by its own kind's stages, "
        f"which are rough where few facts were probed. The table gives the trained facts at step {last_step:,}."
    )
    if len(run.kinds) > MAX_CHARTED_KINDS:
        text += f" Only the {MAX_CHARTED_KINDS} largest kinds are drawn."
    return Section("Each kind", [text], kind_charts, [Table(["kind", "valid answers", *MEANS_HEADER], rows)])
