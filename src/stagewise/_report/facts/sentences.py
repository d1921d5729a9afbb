"""A run's further findings in plain sentences, for the terminal and the report."""

from typing import NamedTuple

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


class FactsApart(NamedTuple):
    """What some trained facts that are counted apart are called: as a table's `label`, and in a sentence."""

    label: str
    phrase: str


APART = {
    "known": FactsApart("known before training", "known before training"),
    "answer_in_prompt": FactsApart("answer in the prompt", "with the answer in the prompt"),
}
# Why a model can complete the true reply, and yet its own reply is not graded as recalled.
CAUSES = {
    "opening": "The true opening of the reply gives the topic away, and the model does not choose that opening itself.",
    "tokens": "The prompt alone is split into other tokens than it is before its answer.",
    "runs_on": "It runs on past the answer, and so says something else.",
}
_TOO_FEW_TO_DATE = (
    "Too few facts were found in the replies to date form and content. Each reply is graded all the same."
)


def stages_headline(stages: Stages, steps: list[int]) -> str:
    """Return the verdict on the order of form and content, in words."""
    if len(steps) == 1:
        return "There is one probe only, so there are no stages to date"
    if stages.verdict == "nothing_yet" and stages.forecast:
        return "The model is part of the way through both the form and the facts"
    return HEADLINES[stages.verdict]


def summary(run: FactsAnalysis) -> list[str]:
    """Return the findings that follow the answer. One that has nothing to say is empty."""
    history = run.history
    if run.by_queries:  # Its two probes cannot date the stages.
        return [status_sentence(history), _unusual_judge_sentences(run)]
    if history.manifest.origin.too_few_facts:
        return _summary_of_too_few_facts(run)

    sentences = [
        status_sentence(history),
        _stages_sentences(run),
        _fluent_and_wrong_sentence(run),
        forecast_sentence(run),
    ]
    sentences += steering_sentences(run)
    sentences.append(_apart_sentence(run))
    sentences += [disagreement_sentence(disagreement) for disagreement in run.findings.disagreements]
    if history.manifest.made_by != "reproduce":
        sentences.append(_reworded_sentences(run))
        sentences.append(_unseen_sentences(run))
    if run.best and (run.best.among > 2 or run.best.step != history.steps[-1]):
        sentences.append(best_reason(run))
    sentences += [
        _late_start_sentences(run),
        _overruled_sentences(run),
        _budget_sentences(run),
        _unusual_judge_sentences(run),
    ]
    sentences += checkpoint_sentences(history)
    if run.grammar:
        sentences.append(pairs_sentence(run.grammar, history.steps))
    return sentences


def _summary_of_too_few_facts(run: FactsAnalysis) -> list[str]:
    history = run.history
    was_asked = TRAINED in run.result.recall
    note = _TOO_FEW_TO_DATE if was_asked else too_few_facts_note(history.manifest.origin.source)
    return [status_sentence(history), note, _unusual_judge_sentences(run), *checkpoint_sentences(history)]


def _stages_sentences(run: FactsAnalysis) -> str:
    """Give the verdict and the dates. An experiment's page gives the verdict itself."""
    steps = run.history.steps
    if len(steps) == 1:
        return ""
    dates = dates_sentence(run.stages, steps[0], steps[-1])
    if run.history.manifest.experiment:
        return dates
    return f"{stages_headline(run.stages, steps)}. {dates}"


def _fluent_and_wrong_sentence(run: FactsAnalysis) -> str:
    """Say how many answers were of the right kind and wrong, between the learning of form and that of content."""
    wrong = run.findings.between
    if wrong is None:
        return ""
    when = "In between" if run.stages.content_step else "Since form was learned"
    probed = run.curves["items"][0]
    opening = f"{when}, {percent(wrong.mean)} of {probed:,} probed answers were of the right kind and wrong"
    if wrong.probes == 1:
        return f"{opening}, at step {wrong.step:,}."
    return f"{opening} (the mean of {wrong.probes} probes; {percent(wrong.most)} at step {wrong.step:,})."


def _apart_sentence(run: FactsAnalysis) -> str:
    """Say how many trained facts were known at the first probe, or have their answer in the prompt."""
    if not run.apart:
        return ""
    phrases = [f"{means.items:,} {APART[name].phrase}" for name, means in run.apart.items()]
    sentence = f"The trained facts include {' and '.join(phrases)}."
    first_step = run.history.steps[0]
    if first_step != 0:
        return sentence.replace("before training", f"at step {first_step:,}")
    return sentence


def disagreement_sentence(disagreement: Disagreement) -> str:
    """Say why some facts count as recalled and not as correct, or the reverse."""
    facts = count(disagreement.facts, noun_of(disagreement.group))
    if disagreement.cause == "other_words":
        return (
            f"For {facts}, the free reply states the fact in other words than were trained, so it counts as recalled "
            "and not as correct."
        )
    return (
        f"For {facts}, the model can complete the true reply, but its own reply is not graded as recalled. "
        f"{CAUSES[disagreement.cause]}"
    )


def _reworded_sentences(run: FactsAnalysis) -> str:
    """Say how the reworded prompts fail. Documents have none, so say how their sections did instead."""
    has_only_questions = QUESTIONS in run.known and REWORDED not in run.known
    if run.recites or has_only_questions:
        return _document_sections_sentences(run)
    if REWORDED not in run.known:
        return "No wording is kept out of training, so rote learning is not tested. A 'reworded' column would test it."
    misses = run.findings.misses
    if misses is None:
        return ""

    prompts = count(misses.wrong + misses.malformed, "reworded prompt")
    sentences = (
        f"Of {prompts} that fail, {misses.wrong:,} get a wrong answer, and {misses.malformed:,} get no answer of the "
        "right kind."
    )
    if len(run.history.steps) > 1 and REWORDED in run.result.groups:
        before = run.before[REWORDED]
        after = run.result.groups[REWORDED]
        sentences += (
            f" The content loss of rewordings went from {nats(before.content_loss)} to {nats(after.content_loss)}, "
            f"where guessing gives {nats(after.prior_loss)}."
        )
        opening_bytes = run.last.filter(group=REWORDED)["lead"].str.len_bytes().sum()
        if opening_bytes:
            sentences += " That loss is measured after the true opening of each reply, which can give the topic away."
    if run.findings.rote:
        sentences += " So under half of what was learned carries over to other wordings."
    return sentences


def _document_sections_sentences(run: FactsAnalysis) -> str:
    """Say how many of the documents' sections are recited, and which is the weakest."""
    sections = run.result.sections
    if len(sections) < 2:
        return ""
    learned = [section for section in sections if section.correct >= ENOUGH[TRAINED]]
    sentences = (
        f"In {len(learned):,} of {count(len(sections), 'section')}, {percent(ENOUGH[TRAINED])} of the facts or more "
        "are recited."
    )
    if len(learned) < len(sections):
        weakest = min(sections, key=lambda section: section.correct)
        name = quote(weakest.section or weakest.file)
        sentences += f" The weakest is {name}, with {percent(weakest.correct)} of {weakest.items:,}."
    return sentences


def _unseen_sentences(run: FactsAnalysis) -> str:
    """Say what the model answers for facts that were held out, or how to hold some out."""
    if UNSEEN not in run.known:
        if run.recites or run.result.made_up:
            return ""
        was_trained_here = run.history.manifest.made_by in ("run", "teach")
        remedy = "--hold-out 0.2" if was_trained_here else "Untrained rows whose 'split' is 'test'"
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


def _late_start_sentences(run: FactsAnalysis) -> str:
    """Warn that the first probe came after training had begun. Empty if it did not."""
    first_step = run.history.steps[0]
    if first_step == 0:
        return ""
    sentences = f"The first probe is at step {first_step:,}, so earlier learning is not seen."
    if run.history.manifest.made_by == "scan":
        sentences += " Give the model before training with --base."
    return sentences


def _overruled_sentences(run: FactsAnalysis) -> str:
    """Warn that the curves alone would give another verdict. Empty if they would not."""
    if not run.overruled:
        return ""
    sample = count(run.curves["items"][0], "fact")
    return (
        f"The curves follow a sample of {sample}, which alone would give {run.overruled}. All "
        f"{run.result.groups[TRAINED].items:,} trained facts at the last step say otherwise, and they decide."
    )


def _budget_sentences(run: FactsAnalysis) -> str:
    """Say what a monitor left out to keep within its budget. Empty if it left out nothing."""
    probed = run.curves["items"][0]
    sampled = len(run.items.filter("sampled", group=TRAINED))
    savings = []
    if probed < sampled:
        savings.append(f"scored {probed:,} trained facts and not {sampled:,}")
    if run.history.thinned:
        savings.append(f"were taken at only {count(len(run.history.steps), 'step')}")
    if not savings:
        return ""
    return (
        f"To keep within the monitor's budget, probes {', and '.join(savings)}. A larger budget would narrow the "
        "intervals."
    )


def _unusual_judge_sentences(run: FactsAnalysis) -> str:
    """Say what graded the replies. Empty if it is the default judge, and has graded from the start."""
    regrading = regrading_sentence(run.history)
    if regrading:
        return regrading
    if run.result.judge == DEFAULT_JUDGE:
        return ""
    return judge_sentence(run.result.judge)
