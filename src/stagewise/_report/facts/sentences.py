"""A run's further findings in plain sentences, for the terminal and the report."""

from collections.abc import Iterator

from stagewise._analysis.decision import ENOUGH
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.findings import Disagreement
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, UNSEEN, too_few_facts_note
from stagewise._grading.grades import DEFAULT_JUDGE
from stagewise._phrasing import count, nats, percent, quote
from stagewise._report.dates import checkpoint_sentences, dates_sentence, status_sentence
from stagewise._report.facts.answer import best_reason
from stagewise._report.facts.steering import forecast_sentence, steering_sentences
from stagewise._report.means import noun_of
from stagewise._report.pairs import pairs_sentence
from stagewise._report.replies import judge_sentence, regrading_sentence
from stagewise._stages.finder import Stages

HEADLINES = {
    "already_known": "The model knew these facts before training",
    "content_only": "The model had the form already, and learned the facts",
    "nothing_yet": "Neither the form nor the facts count as learned yet",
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
CAUSES = {
    "opening": "The true opening of the reply gives the topic away, and the model does not choose that opening itself.",
    "tokens": "The prompt alone is split into other tokens than it is before its answer.",
    "runs_on": "It runs on past the answer, and so says something else.",
}
_TOO_FEW_TO_DATE = (
    "Too few facts were found in the replies to date form and content. Each reply is graded all the same."
)


def stages_headline(stages: Stages, steps: list[int]) -> str:
    if len(steps) == 1:
        return "There is one probe only, so there are no stages to date"
    if stages.verdict == "nothing_yet" and stages.forecast:
        return "The model is part of the way through both the form and the facts"
    return HEADLINES[stages.verdict]


def summary(run: FactsAnalysis) -> list[str]:
    history, manifest, steps = run.history, run.history.manifest, run.history.steps
    if manifest.origin.too_few_facts:
        too_few = _TOO_FEW_TO_DATE if TRAINED in run.result.recall else too_few_facts_note(manifest.origin.source)
        return [status_sentence(history), too_few, *_judge(run), *checkpoint_sentences(history)]
    opening = "" if manifest.experiment else f"{stages_headline(run.stages, steps)}. "
    return [
        status_sentence(history),
        opening + dates_sentence(run.stages, steps[0], steps[-1]) if len(steps) > 1 else "",
        _between(run),
        forecast_sentence(run),
        *steering_sentences(run),
        _apart(run),
        *map(disagreement_sentence, run.findings.disagreements),
        *((_reworded(run), _unseen(run)) if manifest.made_by != "reproduce" else ()),
        best_reason(run) if run.best and (run.best.among > 2 or run.best.step != steps[-1]) else "",
        *_caveats(run),
        *_judge(run),
        *checkpoint_sentences(history),
        pairs_sentence(run.grammar, steps) if run.grammar else "",
    ]


def _judge(run: FactsAnalysis) -> Iterator[str]:
    """What the reader should know of the judge, unless it is the usual one and has graded from the start."""
    if regrading := regrading_sentence(run.history):
        yield regrading
    elif run.result.judge != DEFAULT_JUDGE:
        yield judge_sentence(run.result.judge)


def _caveats(run: FactsAnalysis) -> Iterator[str]:
    if (first := run.history.steps[0]) > 0:
        remedy = " Give the model before training with --base." if run.history.manifest.made_by == "scan" else ""
        yield f"The first probe is at step {first:,}, so earlier learning is not seen.{remedy}"
    probed, sampled = run.curves["items"][0], len(run.items.filter("sampled", group=TRAINED))
    if run.overruled:
        yield (
            f"The curves follow a sample of {count(probed, 'fact')}, which alone would give {run.overruled}. All "
            f"{run.result.groups[TRAINED].items:,} trained facts at the last step say otherwise, and they decide."
        )
    thinned = [f"scored {probed:,} trained facts and not {sampled:,}"] if probed < sampled else []
    thinned += [f"were taken at only {count(len(run.history.steps), 'step')}"] if run.history.thinned else []
    if thinned:
        yield (
            f"To keep within the monitor's budget, probes {', and '.join(thinned)}. A larger budget would narrow the "
            "intervals."
        )


def _between(run: FactsAnalysis) -> str:
    if (wrong := run.findings.between) is None:
        return ""
    opening = "In between" if run.stages.content_step else "Since form was learned"
    share = (
        f"{opening}, {percent(wrong.mean)} of {run.curves['items'][0]:,} probed answers were of the right kind and "
        "wrong"
    )
    if wrong.probes == 1:
        return f"{share}, at step {wrong.step:,}."
    return f"{share} (the mean of {wrong.probes} probes; {percent(wrong.most)} at step {wrong.step:,})."


def _apart(run: FactsAnalysis) -> str:
    apart = [f"{means.items:,} {APART[name][1]}" for name, means in run.apart.items()]
    said = f"The trained facts include {' and '.join(apart)}." if apart else ""
    return said.replace("before training", f"at step {first:,}") if (first := run.history.steps[0]) else said


def disagreement_sentence(found: Disagreement) -> str:
    facts = count(found.facts, noun_of(found.group))
    if found.cause == "other_words":
        return (
            f"For {facts}, the free reply states the fact in other words than were trained, so it counts as recalled "
            "and not as correct."
        )
    return (
        f"For {facts}, the model can complete the true reply, but its own reply is not graded as recalled. "
        f"{CAUSES[found.cause]}"
    )


def _sections(run: FactsAnalysis) -> str:
    if len(sections := run.result.sections) < 2:
        return ""
    learned, worst = sum(own.correct >= ENOUGH[TRAINED] for own in sections), min(sections, key=lambda own: own.correct)
    said = (
        f"In {learned:,} of {count(len(sections), 'section')}, {percent(ENOUGH[TRAINED])} of the facts or more are "
        "recited."
    )
    weakest = f" The weakest is {quote(worst.section or worst.file)}, with {percent(worst.correct)} of {worst.items:,}."
    return said + (weakest if learned < len(sections) else "")


def _reworded(run: FactsAnalysis) -> str:
    if run.recites or (QUESTIONS in run.known and REWORDED not in run.known):
        return _sections(run)
    if REWORDED not in run.known:
        return "No wording is kept out of training, so rote learning is not tested. A 'reworded' column would test it."
    if (misses := run.findings.misses) is None:
        return ""
    said = (
        f"Of {count(sum(misses), 'reworded prompt')} that fail, {misses.wrong:,} get a wrong answer, and "
        f"{misses.malformed:,} get no answer of the right kind."
    )
    if len(run.history.steps) > 1 and REWORDED in run.result.groups:
        before = run.before[REWORDED]
        after = run.result.groups[REWORDED]
        said += (
            f" The content loss of rewordings went from {nats(before.content_loss)} to {nats(after.content_loss)}, "
            f"where guessing gives {nats(after.prior_loss)}."
        )
        if run.last.filter(group=REWORDED)["lead"].str.len_bytes().sum():
            said += " That loss is measured after the true opening of each reply, which can give the topic away."
    return said + (" So under half of what was learned carries over to other wordings." if run.findings.rote else "")


def _unseen(run: FactsAnalysis) -> str:
    if UNSEEN not in run.known and (run.recites or run.result.made_up):
        return ""
    if UNSEEN not in run.known:
        remedy = (
            "--hold-out 0.2"
            if run.history.manifest.made_by in ("run", "teach")
            else "Untrained rows whose 'split' is 'test'"
        )
        return f"No facts were held out, so it is not known how much the model can guess. {remedy} would show it."
    if run.findings.unseen_wrong is None:
        return ""
    facts = count(run.result.groups[UNSEEN].items, "unseen fact")
    sentence = (
        f"Of {facts}, which were held out of training, {percent(run.findings.unseen_wrong)} get a wrong answer of "
        "the right kind"
    )
    if run.findings.makes_answers_up:
        return f"{sentence}, and the model has grown more confident in its errors."
    return sentence + "."
