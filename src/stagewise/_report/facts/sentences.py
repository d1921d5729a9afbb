"""A run's findings in plain sentences, for the terminal and the top of the report."""

from collections.abc import Iterator

from stagewise._analysis.facts import FactsAnalysis
from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN, too_few_facts_note
from stagewise._report.dates import checkpoint_sentences, dates_sentence, status_sentence
from stagewise._report.facts.steering import forecast_sentence, steering_sentences
from stagewise._report.pairs import pairs_sentence
from stagewise._stages.finder import Stages
from stagewise._words import count, percent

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
# As a table's label, and in a sentence.
APART = {
    "known": ("known before training",) * 2,
    "answer_in_prompt": ("answer in the prompt", "with the answer in the prompt"),
}


def headline(stages: Stages, steps: list[int]) -> str:
    if len(steps) == 1:
        return "There is one probe only, so there are no stages to date"
    if stages.verdict == "nothing_yet" and stages.forecast:
        return "The model is part of the way through both the form and the facts"
    return HEADLINES[stages.verdict]


def summary(run: FactsAnalysis) -> list[str]:
    history, manifest, steps = run.history, run.history.manifest, run.history.steps
    return [
        status_sentence(history),
        too_few_facts_note(manifest.origin.source) if manifest.origin.too_few_facts else "",
        dates_sentence(run.stages, steps[0], steps[-1]) if len(steps) > 1 else "",
        _between(run),
        forecast_sentence(run),
        *steering_sentences(run),
        " ".join(_trained(run)),
        *((_reworded(run), _unseen(run)) if manifest.made_by != "reproduce" else ()),
        *_caveats(run),
        *checkpoint_sentences(history),
        pairs_sentence(run.grammar, steps) if run.grammar else "",
    ]


def _caveats(run: FactsAnalysis) -> Iterator[str]:
    if (first := run.history.steps[0]) > 0:
        remedy = " Give the model before training with --base." if run.history.manifest.made_by == "scan" else ""
        yield f"The first probe is at step {first:,}, so earlier learning is not seen.{remedy}"
    if run.history.thinned:
        yield "Probes were spaced out to keep within the monitor's budget. A larger one would narrow the intervals."


def _between(run: FactsAnalysis) -> str:
    if (wrong := run.findings.between) is None:
        return ""
    opening = "In between" if run.stages.content_step else "Since form was learned"
    share = f"{opening}, {percent(wrong.mean)} of answers were fluent and wrong"
    if wrong.probes == 1:
        return f"{share}, at step {wrong.step:,}."
    return f"{share} (the mean of {wrong.probes} probes; {percent(wrong.most)} at step {wrong.step:,})."


def _correct(run: FactsAnalysis, group: str) -> str:
    before, after, steps = run.before[group], run.result.groups[group], run.history.steps
    when = "before training" if steps[0] == 0 else f"at step {steps[0]:,}"
    earlier = f" ({percent(before.correct)} {when})" if len(steps) > 1 else ""
    facts = count(after.items, f"{group} fact" if run.history.probes[-1]["full"] else f"probed {group} fact")
    return f"Of {facts}, {percent(after.correct)} are answered correctly{earlier}."


def _trained(run: FactsAnalysis) -> Iterator[str]:
    yield _correct(run, TRAINED)
    if run.findings.commonest is not None:
        yield f"Always giving a kind's commonest answer would score {percent(run.findings.commonest)}."
    if apart := [f"{means.items:,} {APART[name][1]}" for name, means in run.apart.items()]:
        yield f"They include {' and '.join(apart)}."


def _reworded(run: FactsAnalysis) -> str:
    if REWORDED not in run.result.groups:
        return "No fact has a rewording, so rote learning is not tested. A 'reworded' column would test it."
    rote = " Most of what was learned is tied to the trained wording." if run.findings.rote else ""
    return _correct(run, REWORDED) + rote


def _unseen(run: FactsAnalysis) -> str:
    if UNSEEN not in run.result.groups:
        remedy = "--hold-out 0.2" if run.history.manifest.made_by == "run" else "Untrained rows whose 'split' is 'test'"
        return f"No facts were held out, so made-up answers are not tested. {remedy} would test them."
    if run.findings.unseen_wrong is None:
        return _correct(run, UNSEEN)
    sentence = f"{_correct(run, UNSEEN)} {percent(run.findings.unseen_wrong)} get a fluent, wrong answer"
    if run.findings.makes_answers_up:
        return f"{sentence}, and the model has grown more confident in its errors: it makes answers up."
    return sentence + "."
