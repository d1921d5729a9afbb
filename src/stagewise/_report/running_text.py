"""The page of a run on running text."""

from collections.abc import Iterator

import polars as pl

from stagewise._analysis.running_text import TextAnalysis, TextMeans
from stagewise._phrasing import count, nats
from stagewise._record.folder import DIVERGED, UNFINISHED
from stagewise._report import charts
from stagewise._report.charts import Axis, Chart
from stagewise._report.dates import about, checkpoint_sentences, crossing_cell, dates_sentence, status_sentence
from stagewise._report.page import Page, Section, Table
from stagewise._report.pairs import pairs_section, pairs_sentence
from stagewise._stages.so_far import Gain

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
PARTS = {"form": "word_form_loss", "content": "word_content_loss", "spelling": "spelling_loss"}
COLORS = {"form": charts.FORM, "content": charts.CONTENT, "spelling": charts.PALETTE[1]}
TEXT_HEADER = ("loss", "form", "content", "spelling")
TEXT_TERMS = (
    "The loss on each token is split exactly. Form is predicting the next word's class: which common word or mark it "
    "is, or else whether it is in lower case, a name or a number. Content is predicting which word of that class. "
    "Spelling is predicting the rest of a word once it has begun. The unigram knows only how frequent each token is, "
    "and the bigram also knows the one token before. Losses are in nats a token."
)


def text_cells(means: TextMeans) -> list[str]:
    return [nats(getattr(means, name)) for name in ("loss", *PARTS.values())]


def text_page(run: TextAnalysis) -> Page:
    history, result, steps, so_far = run.history, run.result, run.history.steps, run.stages.so_far
    assert so_far
    over_time, axis = len(steps) > 1, Axis(steps[-1], run.stages)
    loss = (
        f"On {count(result.text.tokens, 'token')} in {count(run.passages, 'passage')}, its loss is "
        f"{nats(result.text.loss)} "
        f"nats a token, against {nats(result.unigram.loss)} for a unigram model and {nats(result.bigram.loss)} "
        "for a bigram."
    )
    gains = [_gain("Form", so_far.form), _gain("Content", so_far.content)] if over_time else []
    summary = [
        status_sentence(history),
        so_far.reason if so_far.form.half and so_far.content.half else "",
        dates_sentence(run.stages, steps[0], steps[-1]) if result.form_step and result.content_step else "",
        _against_the_bigram(run),
        pairs_sentence(run.grammar, steps) if run.grammar else "",
        ""
        if history.manifest.made_by == "run"
        else "These figures hold only if the model was not trained on this text.",
        *checkpoint_sentences(history),
    ]
    sections = [
        _curves(run, axis),
        _passage(run),
        *([pairs_section(run.grammar, history, axis)] if run.grammar else []),
    ]
    headline = HEADLINES[run.stages.verdict] if over_time else "One model on running text"
    if result.status == UNFINISHED:
        headline = f"Unfinished: {headline[0].lower()}{headline[1:]}"
    answer = {"What it learned": " ".join([loss, *gains])}
    return Page(about(history), headline, summary, sections, answer=answer, advice=list(_advice(run)), axis=axis)


def _gain(name: str, gain: Gain) -> str:
    if gain.half is None:
        return f"{name} has made no clear gain."
    return f"{name} has gained {nats(gain.value)} (95% interval: {nats(gain.low)} to {nats(gain.high)})."


def _against_the_bigram(run: TextAnalysis) -> str:
    model, unigram, bigram = (m.word_form_loss for m in (run.result.text, run.result.unigram, run.result.bigram))
    if not (run.stages.so_far and run.stages.so_far.form.half):
        return ""
    return (
        f"In form the model is {nats(unigram - model)} below the unigram, and a table of bigrams is "
        f"{nats(unigram - bigram)} "
        "below it. What a bigram can do is no sign of grammar."
    )


def _advice(run: TextAnalysis) -> Iterator[str]:
    if run.result.status == DIVERGED:
        yield "Start again with a lower learning rate."
    elif run.result.status == UNFINISHED:
        yield "Let training finish."
    elif run.overfit_after is not None:
        yield f"Stop at step {run.overfit_after:,}, or train on more text: the held-out loss has risen since then."
    elif len(run.history.steps) > 1 and not (run.result.form_step and run.result.content_step):
        yield "Train for longer to date both stages. Until the losses level off, their order can change."
    if run.grammar is None:
        yield "To test grammar itself, add minimal pairs, as in --pairs blimp."


def _curves(run: TextAnalysis, axis: Axis) -> Section:
    result, steps, drawn = run.result, run.history.steps, []
    models = {f"step {steps[-1]:,}": result.text, "unigram": result.unigram, "bigram": result.bigram}
    for name, column in PARTS.items() if len(steps) > 1 else ():
        levels = {n: getattr(models[n], column) for n in ("unigram", "bigram")}
        own = run.curves.select("step", pl.col(column).alias("the model"), **levels)
        # An untrained model's loss would flatten the part that matters.
        least = min(*own["the model"], *levels.values())
        top = max(levels["unigram"], own["the model"][-1])
        span = max(top - least, 0.05)
        colors = {"the model": COLORS[name], "unigram": charts.PALETTE[0], "bigram": charts.GREY}
        long, domain = own.unpivot(index="step", variable_name="series"), (max(least - span / 10, 0), top + span / 2)
        spec = charts.lines(axis, long, colors, "nats a token", domain=domain, dashed=list(levels))
        drawn.append(Chart(name, name.capitalize(), spec))
    tables = [Table(["", *TEXT_HEADER], [[name, *text_cells(means)] for name, means in models.items()])]
    text = [TEXT_TERMS]
    if (so_far := run.stages.so_far) and drawn:
        rows = [
            [n, nats(g.value), crossing_cell(g.half)] for n, g in (("form", so_far.form), ("content", so_far.content))
        ]
        tables.append(Table(["", "gain so far", "half of it made by"], rows))
        text.append(
            "A gain counts from the unigram, or from the first probe if that is lower. Brackets are 95% intervals over "
            "the passages. Losses far above the unigram's lie off the top of the charts."
        )
    return Section("Form, content and spelling", text, drawn, tables)


def _passage(run: TextAnalysis) -> Section:
    text = [
        "This is one of the held-out passages. The darker a token, the higher its loss, up to 8 nats. Later "
        "pieces of a word count here too."
    ]
    losses = {
        step: [own[name].round(2).to_list() for name in ("form_loss", "content_loss")]
        for step, own in run.tokens.items()
    }
    passage = {
        "tokens": run.tokens[run.history.steps[0]]["text"].to_list(),
        "steps": list(losses),
        "losses": list(losses.values()),
    }
    return Section("A passage, token by token", text, passage=passage)
