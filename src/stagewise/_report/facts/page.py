"""The page of a run on facts."""

from pathlib import PurePath
from typing import Any

import polars as pl

from stagewise._analysis.facts import Findings, date_facts
from stagewise._analysis.means import MEANS_HEADER, means_by
from stagewise._data.facts import GROUPS, TRAINED, Kind
from stagewise._record.corpus import stored_kinds
from stagewise._record.folder import RunFolder
from stagewise._report import charts
from stagewise._report.charts import Axis, series
from stagewise._report.dates import dates_table
from stagewise._report.facts.sentences import headline, summary
from stagewise._report.facts.steering import marks, steering_sections
from stagewise._report.page import Chart, Page, Section, Table, settings_table
from stagewise._report.pairs import Pairs
from stagewise._report.spectra.values import training_section
from stagewise._words import count, nats

MAX_KINDS = 12
MAX_ANSWERS = 5000
LOSSES = {"content": charts.CONTENT, "form": charts.FORM}
OUTCOMES = {"correct": "#2f9e6b", "fluent and wrong": charts.CONTENT, "malformed": charts.FORM}


def about(run: Findings) -> str:
    return f"{PurePath(run.manifest['settings']['model']).name} on {PurePath(run.manifest['data']['source']).name}"


def facts_page(run: Findings, folder: RunFolder, pairs: Pairs | None) -> Page:
    axis, spectra = Axis(run.steps[-1], run.stages, marks(run)), folder.table("spectra")
    details = Section("This run", run.manifest["data"]["notes"], tables=[settings_table(run.manifest)])
    sections = [
        _stages(run, axis),
        *steering_sections(run),
        *([pairs.section(axis, run.curves("group", group=TRAINED))] if pairs else []),
        _outcomes(run, axis),
        _groups(run, axis),
        _kinds(run, stored_kinds(folder)),
        *([] if spectra is None else [training_section(spectra, axis)]),
        _answers(run),
    ]
    sentences = [*summary(run), *([pairs.sentence()] if pairs else [])]
    return Page(about(run), headline(run), run.stages.verdict, sentences, [*sections, details])


def _loss_chart(curves: pl.DataFrame, axis: Axis, small: bool) -> charts.Spec:
    long = series(curves, {"content_loss": "content", "form_loss": "form"})
    level = ("prior", curves["prior_loss"][0])
    return charts.stacked(axis, long, LOSSES, "loss (nats per answer)", small=small, level=level)


def _stages(run: Findings, axis: Axis) -> Section:
    curves = run.curves("group", group=TRAINED)
    text = [
        "Form is the cost of saying something that is no answer of the right kind. Content is the cost of "
        "choosing among the answers that are. They add up to the loss. Content shows knowledge only below the "
        "prior, the best that a model can do without reading the prompt.",
        f"{run.stages.reason} The curves follow {count(curves['items'][0], 'trained fact')} through "
        f"{count(len(run.steps), 'probe')}. Bars and brackets are 95% intervals.",
    ]
    chart = Chart("stages", "Loss on the trained facts, split into form and content", _loss_chart(curves, axis, False))
    return Section("When each was learned", text, [chart], [dates_table(run.stages)])


def _outcomes(run: Findings, axis: Axis) -> Section:
    outcome = pl.col("outcome")
    by_step = run.sample.filter(group=TRAINED).group_by("step", maintain_order=True)
    shares = by_step.agg((outcome == name).mean().alias(name) for name in ("correct", "wrong", "malformed"))
    long = series(shares, dict(zip(shares.columns[1:], OUTCOMES, strict=True)))
    text = [
        "Each answer is the model's likeliest continuation. Malformed means that it is not an answer of this "
        "kind: it may still be good English."
    ]
    spec = charts.stacked(axis, long, OUTCOMES, "share of answers", share=True)
    return Section("What the answers were like", text, [Chart("answers", "Answers to the trained facts", spec)])


def _groups(run: Findings, axis: Axis) -> Section:
    curves = run.curves("group")
    colors = dict(zip(GROUPS, charts.PALETTE, strict=False))
    drawn = [
        Chart(
            f"groups-{column.replace('_', '-')}",
            caption,
            charts.lines(
                axis, curves.select("step", series="group", value=column), colors, unit, share=unit == "share"
            ),
        )
        for column, caption, unit in (
            ("correct", "Correct answers", "share"),
            ("well_formed", "Well-formed answers", "share"),
            ("content_loss", "Content loss", "nats per answer"),
            ("form_loss", "Form loss", "nats per answer"),
        )
        if curves[column].count()
    ]
    before, after = run.before, run.after
    rows = [
        [f"{group}, step {step:,}", *means[group].cells()]
        for group in after
        for step, means in {run.steps[0]: before, run.steps[-1]: after}.items()
    ]
    trained = run.last.filter(group=TRAINED)
    for column, label in (("known", "known before training"), ("answer_in_prompt", "answer in the prompt")):
        for means in means_by(trained.filter(column), "group").values():
            rows.append([f"trained, {label}, step {run.steps[-1]:,}", *means.cells()])
    text = [
        "Trained minus unseen is what training taught. Trained minus reworded is rote. The swapped loss is the "
        "content loss of the same answer after another prompt of its kind: knowledge lies well below it. The "
        "charts follow the probed sample, and the table holds every fact that the last probe scored."
    ]
    if general := run.general_loss():
        text.append(
            f"The cost of tuning: loss on six paragraphs of general English went from {nats(general[0])} to "
            f"{nats(general[1])} nats a token."
        )
    return Section("Trained, reworded and unseen facts", text, drawn, [Table(["", *MEANS_HEADER], rows)])


def _kinds(run: Findings, kinds: dict[str, Kind]) -> Section:
    means = means_by(run.last.filter(group=TRAINED), "kind")
    names = sorted(means, key=lambda name: -means[name].items)
    drawn = []
    for n, name in enumerate(names[:MAX_KINDS], start=1):
        curves = run.curves("kind", group=TRAINED, kind=name)
        if not curves.is_empty():
            axis = Axis(run.steps[-1], date_facts(run.sample.filter(group=TRAINED, kind=name)))
            caption = f"{name} ({count(curves['items'][0], 'probed fact')})"
            drawn.append(Chart(f"kind-{n}", caption, _loss_chart(curves, axis, True)))
    rows = [[name, f"{kinds[name].valid} ({kinds[name].reason})", *means[name].cells()] for name in names[:MAX_ANSWERS]]
    text = [
        "Each chart is shaded by its own kind's stages, which are rough where few facts were probed. "
        f"The table gives the trained facts at step {run.steps[-1]:,}."
        + (f" Only the {MAX_KINDS} largest kinds are drawn." if len(names) > MAX_KINDS else "")
    ]
    return Section("Each kind", text, drawn, [Table(["kind", "valid answers", *MEANS_HEADER], rows)])


def _answers(run: Findings) -> Section:
    # Probed facts have the fullest history, and mistakes are what a reader looks for.
    ranked = run.last.sort(~pl.col("sampled"), pl.col("outcome") == "correct", maintain_order=True)
    shown = ranked.head(MAX_ANSWERS).sort(pl.col("group") != TRAINED, ~pl.col("sampled"), "item")
    scored = pl.concat([run.first, run.sample, run.last]).join(shown, on="item", how="semi")
    history: dict[int, list[list[Any]]] = {}
    for item, step, outcome, said in scored.sort("step").select("item", "step", "outcome", "said").rows():
        changes = history.setdefault(item, [])
        if not changes or changes[-1][1:] != [outcome, said]:
            changes.append([step, outcome, said])
    columns = ("prompt", "lead", "answers", "kind", "group", "known", "answer_in_prompt")
    rows = [{**{c: fact[c] for c in columns}, "said": history[fact["item"]]} for fact in shown.iter_rows(named=True)]
    text = [
        "Each answer is shown at the probe where it first appeared. Decoding stops at the first token that "
        "makes an answer malformed. Facts outside the probed sample are scored at most at the start and the end."
    ]
    if len(shown) < len(run.last):
        text.append(f"This shows {len(shown):,} of {len(run.last):,} facts. The run folder holds them all.")
    return Section("What the model said", text, answers={"rows": rows})
