"""A run's findings in plain sentences, for the terminal and the top of the report."""

from collections.abc import Iterator

import polars as pl

from stagewise._analysis.facts import Findings
from stagewise._data.facts import REWORDED, TOO_LITTLE, TRAINED, UNSEEN
from stagewise._report.dates import dates_sentence, status_sentence
from stagewise._report.facts.steering import forecast_sentence, steering_sentences
from stagewise._stages.finder import Stages
from stagewise._words import count, nats, percent

HEADLINES = {
    "already_known": "The model knew these facts before training",
    "content_only": "The model had the form already, and learned the facts",
    "nothing_yet": "The model has learned neither the form nor the facts",
    "form_only": "The model has learned the form, but not the facts",
    "content_partial": "The model has learned the form, and part of the facts",
    "form_then_content": "The model learned the form first, and the facts later",
    "content_then_form": "The model had the facts first, and learned their form later",
    "together": "The model learned the form and the facts together",
    "undetermined": "This run does not settle the order of form and content",
}


def headline(run: Findings) -> str:
    if len(run.steps) == 1:
        return "There is one probe only, so there are no stages to date"
    if run.stages.verdict == "nothing_yet" and run.stages.forecast:
        return "The model is part of the way through both the form and the facts"
    return HEADLINES[run.stages.verdict]


def summary(run: Findings) -> list[str]:
    sentences = [
        status_sentence(run.status, run.steps[-1], run.events),
        *(note for note in run.manifest["data"]["notes"] if TOO_LITTLE in note),
        dates_sentence(run.stages, run.steps[0], run.steps[-1]) if len(run.steps) > 1 else "",
        _between(run, run.stages),
        forecast_sentence(run),
        *steering_sentences(run),
        _trained(run),
        *((_reworded(run), _unseen(run)) if run.manifest["made_by"] != "reproduce" else ()),
        *_caveats(run),
        *run.flags,
    ]
    if general := run.general_loss():
        sentences.append(f"Loss on general text went from {nats(general[0])} to {nats(general[1])} nats a token.")
    return [sentence for sentence in sentences if sentence]


def _caveats(run: Findings) -> Iterator[str]:
    if run.steps[0] > 0:
        remedy = " Give the model before training with --base." if run.manifest["made_by"] == "scan" else ""
        yield f"The first probe is at step {run.steps[0]:,}, so earlier learning is not seen.{remedy}"
    if any(event.get("thinned") for event in run.events):
        yield "Probes were spaced out to keep within the monitor's budget. A larger one would narrow the intervals."


def _between(run: Findings, stages: Stages) -> str:
    if stages.form_step is None or stages.content_step == run.steps[0] or len(run.steps) == 1:
        return ""
    inside = pl.col("step").is_between(stages.form_step, stages.content_step or float("inf"), closed="left")
    shares = run.sample.filter(inside, pl.col("form_loss").is_not_null(), group=TRAINED)
    if shares.is_empty():
        return ""
    wrong = shares.group_by("step").agg(share=(pl.col("outcome") == "wrong").mean()).sort("step").rows()
    opening = "In between" if stages.content_step else "Since form was learned"
    step, most = max(wrong, key=lambda row: row[1])
    if len(wrong) == 1:
        return f"{opening}, {percent(most)} of answers were fluent and wrong, at step {step:,}."
    mean = sum(share for _, share in wrong) / len(wrong)
    return (
        f"{opening}, {percent(mean)} of answers were fluent and wrong "
        f"(the mean of {len(wrong)} probes; {percent(most)} at step {step:,})."
    )


def _correct(run: Findings, group: str) -> str:
    before, after = run.before[group], run.after[group]
    when = "before training" if run.steps[0] == 0 else f"at step {run.steps[0]:,}"
    earlier = f" ({percent(before.correct)} {when})" if len(run.steps) > 1 else ""
    probed = "" if run.probes[-1]["full"] else "probed "
    return (
        f"Of {count(after.items, f'{probed}{group} fact')}, {percent(after.correct)} are answered correctly{earlier}."
    )


def _trained(run: Findings) -> str:
    trained = run.last.filter(group=TRAINED)
    apart = [
        f"{n:,} {what}"
        for n, what in (
            (trained["known"].sum(), "known before training"),
            (trained["answer_in_prompt"].sum(), "with the answer in the prompt"),
        )
        if n
    ]
    commonest = trained.explode("answers").group_by("kind", "answers").len().group_by("kind").agg(pl.max("len"))
    guess, correct = float(commonest["len"].sum()) / len(trained), run.after[TRAINED].correct
    beside = f" Always giving a kind's commonest answer would score {percent(guess)}." * (0.2 <= correct <= guess + 0.1)
    return _correct(run, TRAINED) + beside + (f" They include {' and '.join(apart)}." if apart else "")


def _reworded(run: Findings) -> str:
    before, after = run.before, run.after
    if REWORDED not in after:
        return "No fact has a rewording, so rote learning is not tested. A 'reworded' column would test it."
    taught, carried = (after[group].correct - before[group].correct for group in (TRAINED, REWORDED))
    learned = run.stages.content is not None and run.stages.content.progress >= 0.25
    rote = learned and taught >= 0.2 and carried < taught / 2
    return _correct(run, REWORDED) + (" Most of what was learned is tied to the trained wording." if rote else "")


def _unseen(run: Findings) -> str:
    if UNSEEN not in run.after:
        remedy = "--hold-out 0.2" if run.manifest["made_by"] == "run" else "Untrained rows whose 'split' is 'test'"
        return f"No facts were held out, so made-up answers are not tested. {remedy} would test them."
    after = run.after[UNSEEN]
    if after.well_formed is None:
        return _correct(run, UNSEEN)
    wrong = run.last.filter(pl.col("form_loss").is_not_null(), group=UNSEEN)["outcome"] == "wrong"
    share = float(wrong.to_numpy().mean())
    losses = run.curves("group", group=UNSEEN)["content_loss"].to_list()
    sentence = f"{_correct(run, UNSEEN)} {percent(share)} get a fluent, wrong answer"
    if share >= 0.5 and losses[-1] > 1.2 * min(losses):
        return f"{sentence}, and the model has grown more confident in its errors: it makes answers up."
    return sentence + "."
