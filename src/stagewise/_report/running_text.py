"""The page of a run on running text."""

import polars as pl

from stagewise._analysis.running_text import TextAnalysis, TextMeans
from stagewise._phrasing import INTERVAL, count, nats, with_interval
from stagewise._record.folder import DIVERGED, UNFINISHED
from stagewise._report import charts
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart
from stagewise._report.dates import about, checkpoint_sentences, crossing_cell, dates_sentence, status_sentence
from stagewise._report.figures import Figure, Figures, before_label
from stagewise._report.glance import Table
from stagewise._report.layers import CONTENT, FORM, GREY, PALETTE
from stagewise._report.page import WHAT_IT_LEARNED, Page, Section
from stagewise._report.pairs import pairs_figure, pairs_section, pairs_sentence
from stagewise._report.wording import lower_first
from stagewise._stages.so_far import Gain, SoFar

HEADLINES = {
    "already_known": "The model predicted this text well before training, and has gained little",
    "nothing_yet": "The model has gained nothing in form or content over word frequencies",
    "form_only": "The model has gained in form, and not yet in content",
    "content_only": "The model has gained in content, and not in form",
    "form_then_content": "The model learned the form of this text first, and its content later",
    "content_then_form": "The model learned the content of this text first, and its form later",
    "together": "The model learned the form and the content of this text together",
    "form_ahead": "So far, form has been learned ahead of content",
    "content_ahead": "So far, content has been learned ahead of form",
    "level": "So far, form and content have been learned at the same pace",
    "undetermined": "The model has gained in form and in content, in no clear order",
}
# The three parts of the loss, each with its field in `TextMeans` and its column in the curves.
PARTS = {"form": "word_form_loss", "content": "word_content_loss", "spelling": "spelling_loss"}
COLORS = {"form": FORM, "content": CONTENT, "spelling": PALETTE[1]}
TEXT_HEADER = ("loss", "form", "content", "spelling")
TEXT_TERMS = (
    "The loss on each token is split exactly. Form is predicting the next word's class: which common word or mark it "
    "is, or else whether it is in lower case, a name or a number. Content is predicting which word of that class. "
    "Spelling is predicting the rest of a word once it has begun. The unigram knows only how frequent each token is, "
    "and the bigram also knows the one token before. Losses are in nats a token."
)
# The vertical axis of a chart spans at least this many nats.
_LEAST_SPAN = 0.05


def text_cells(means: TextMeans) -> list[str]:
    """Return a table's cells for these means, in the order of `TEXT_HEADER`."""
    return [nats(means.loss), nats(means.word_form_loss), nats(means.word_content_loss), nats(means.spelling_loss)]


def text_page(run: TextAnalysis) -> Page:
    """Return the page of a run on running text."""
    so_far = run.stages.so_far
    assert so_far
    axis = Axis(run.history.steps[-1], run.stages)
    sections = [_losses_section(run, so_far, axis), _passage_section(run)]
    if run.grammar:
        sections.append(pairs_section(run.grammar, run.history, axis))
    return Page(
        about(run.history),
        _headline(run),
        _summary(run, so_far),
        sections,
        answer={WHAT_IT_LEARNED: _learned_sentences(run, so_far)},
        advice=_advice(run),
        axis=axis,
        reasons=_reasons(run),
        figures=Figures(_figures(run, so_far), before_label(run.history.steps)),
        main_chart=_stages_chart(run, axis),
    )


def _reasons(run: TextAnalysis) -> list[str]:
    sentences = ["Form is predicting what sort of word comes next, and content is predicting which one."]
    if run.result.text.loss > run.result.bigram.loss:
        sentences.append("The model still predicts this text worse than a table of bigrams does.")
    return sentences


def _figures(run: TextAnalysis, so_far: SoFar) -> list[Figure]:
    """Return the loss beside a bigram model's, what form and content have gained, and any minimal pairs."""
    steps = run.history.steps
    unit = "nats a token"
    loss_before = run.curves["loss"][0] if len(steps) > 1 else None
    figures = [
        Figure("Loss on held-out text", run.result.text.loss, before=loss_before, basis=unit, written=nats),
        Figure("Loss of a bigram table, to compare", run.result.bigram.loss, basis=unit, written=nats),
    ]
    if len(steps) > 1:
        for name, gain in (("form", so_far.form), ("content", so_far.content)):
            label = f"Gain in {name}, beyond word frequencies"
            figures.append(Figure(label, gain.value, (gain.low, gain.high), basis=unit, written=nats))
    if run.grammar:
        figures.append(pairs_figure("Grammar pairs correct", run.grammar.overall, steps))
    return figures


def _stages_chart(run: TextAnalysis, axis: Axis) -> Chart | None:
    """Return the curves of the losses of form and of content together. One probe alone has none."""
    if len(run.history.steps) == 1:
        return None
    long = charts.series(run.curves, {PARTS[part]: part for part in ("form", "content")})
    return Chart(
        "stages", "Form and content loss, without that of spelling", charts.lines(axis, long, COLORS, "nats a token")
    )


def _headline(run: TextAnalysis) -> str:
    headline = HEADLINES[run.stages.verdict] if len(run.history.steps) > 1 else "One model on running text"
    if run.result.status == UNFINISHED:
        return f"Unfinished: {lower_first(headline)}"
    return headline


def _learned_sentences(run: TextAnalysis, so_far: SoFar) -> str:
    """Give the model's loss beside the baselines', and what form and content have gained."""
    result = run.result
    sentences = [
        f"On {count(result.text.tokens, 'token')} in {count(run.passages, 'passage')}, its loss is "
        f"{nats(result.text.loss)} nats a token, against {nats(result.unigram.loss)} for a unigram model and "
        f"{nats(result.bigram.loss)} for a bigram."
    ]
    if len(run.history.steps) > 1:
        sentences.append(_gain_sentence("Form", so_far.form))
        sentences.append(_gain_sentence("Content", so_far.content))
    return " ".join(sentences)


def _gain_sentence(name: str, gain: Gain) -> str:
    if gain.half is None:
        return f"{name} has made no clear gain."
    return f"{name} has gained {with_interval(nats(gain.value), nats(gain.low), nats(gain.high), INTERVAL)}."


def _summary(run: TextAnalysis, so_far: SoFar) -> list[str]:
    history = run.history
    sentences = [status_sentence(history)]
    if so_far.form.half and so_far.content.half:
        sentences.append(so_far.reason)
    if _has_both_dates(run):
        sentences.append(dates_sentence(run.stages, history.steps[0], history.steps[-1]))
    if so_far.form.half:
        sentences.append(_against_the_bigram(run))
    if run.grammar:
        sentences.append(pairs_sentence(run.grammar, history.steps))
    if history.manifest.made_by != "run":
        sentences.append("These figures hold only if the model was not trained on this text.")
    return sentences + checkpoint_sentences(history)


def _has_both_dates(run: TextAnalysis) -> bool:
    """Return whether form and content were both learned, at steps after 0."""
    return bool(run.result.form_step and run.result.content_step)


def _against_the_bigram(run: TextAnalysis) -> str:
    """Set the model's gain in form beside what a table of bigrams gains."""
    unigram_loss = run.result.unigram.word_form_loss
    model_gain = unigram_loss - run.result.text.word_form_loss
    bigram_gain = unigram_loss - run.result.bigram.word_form_loss
    return (
        f"In form the model is {nats(model_gain)} below the unigram, and a table of bigrams is {nats(bigram_gain)} "
        "below it. What a bigram can do is no sign of grammar."
    )


def _advice(run: TextAnalysis) -> list[str]:
    advice = []
    if run.result.status == DIVERGED:
        advice.append("Start again with a lower learning rate.")
    elif run.result.status == UNFINISHED:
        advice.append("Let training finish.")
    elif run.overfit_after is not None:
        advice.append(
            f"Stop at step {run.overfit_after:,}, or train on more text: the held-out loss has risen since then."
        )
    elif len(run.history.steps) > 1 and not _has_both_dates(run):
        advice.append("Train for longer to date both stages. Until the losses level off, their order can change.")
    if run.grammar is None:
        advice.append("To test grammar itself, add minimal pairs, as in --pairs blimp.")
    return advice


def _losses_section(run: TextAnalysis, so_far: SoFar, axis: Axis) -> Section:
    """Return the three parts of the loss beside the baselines', with their curves if there are several probes."""
    title = "Form, content and spelling"
    loss_rows = [
        [f"step {run.history.steps[-1]:,}", *text_cells(run.result.text)],
        ["unigram", *text_cells(run.result.unigram)],
        ["bigram", *text_cells(run.result.bigram)],
    ]
    loss_table = Table(["", *TEXT_HEADER], loss_rows)
    if len(run.history.steps) == 1:
        return Section(title, [TEXT_TERMS], tables=[loss_table])

    gain_rows = [
        ["form", nats(so_far.form.value), crossing_cell(so_far.form.half)],
        ["content", nats(so_far.content.value), crossing_cell(so_far.content.half)],
    ]
    gain_table = Table(["", "gain so far", "half of it made by"], gain_rows)
    gain_terms = (
        "A gain counts from the unigram, or from the first probe if that is lower. Brackets are 95% intervals over "
        "the passages. Losses far above the unigram's lie off the top of the charts."
    )
    part_charts = [_part_chart(run, part, axis) for part in PARTS]
    return Section(title, [TEXT_TERMS, gain_terms], part_charts, [loss_table, gain_table])


def _part_chart(run: TextAnalysis, part: str, axis: Axis) -> Chart:
    """Return the curve of one part of the loss, with the two baselines as dashed levels."""
    column = PARTS[part]
    unigram_loss = getattr(run.result.unigram, column)
    bigram_loss = getattr(run.result.bigram, column)
    curves = run.curves.select("step", pl.col(column).alias("the model"), unigram=unigram_loss, bigram=bigram_loss)

    # The top goes by the last loss, since an untrained model's would flatten the part that matters.
    bottom = min(*curves["the model"], unigram_loss, bigram_loss)
    top = max(unigram_loss, curves["the model"][-1])
    span = max(top - bottom, _LEAST_SPAN)
    domain = (max(bottom - span / 10, 0), top + span / 2)

    long = curves.unpivot(index="step", variable_name="series")
    colors = {"the model": COLORS[part], "unigram": PALETTE[0], "bigram": GREY}
    plot = charts.lines(axis, long, colors, "nats a token", domain=domain, dashed=["unigram", "bigram"])
    return Chart(part, f"{part.capitalize()} loss on held-out text", plot)


def _passage_section(run: TextAnalysis) -> Section:
    text = [
        "This is one of the held-out passages. The darker a token, the higher its loss, up to 8 nats. Later "
        "pieces of a word count here too."
    ]
    losses_by_step = []
    for tokens in run.tokens.values():
        form_losses = tokens["form_loss"].round(2).to_list()
        content_losses = tokens["content_loss"].round(2).to_list()
        losses_by_step.append([form_losses, content_losses])
    passage = {
        "tokens": run.tokens[run.history.steps[0]]["text"].to_list(),
        "steps": list(run.tokens),
        "losses": losses_by_step,
    }
    return Section("A passage, token by token", text, passage=passage)
