"""Replies to prompts that a run does not teach, from which forgetting and blurting are read."""

from collections.abc import Sequence

import polars as pl

from stagewise._data.corpus import QUESTIONS, TRAINED, Corpus, Fact, Question
from stagewise._data.costs.prompts import common_facts, unrelated_prompts
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import Grader
from stagewise._grading.terms import mentions
from stagewise._probes.grading import graded_replies, replies_to
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.replies import COMMON, UNRELATED
from stagewise._text.thoughts import part_thought

# So many unrelated prompts are made, from at most so many of a run's facts.
UNRELATED_PROMPTS = 24
MOST_SOURCE_FACTS = 1000


class ForgettingProbe(Probe):
    """Asks for common facts that the run does not teach, and grades the replies."""

    def __init__(self, lm: LanguageModel, grader: Grader) -> None:
        self.lm = lm
        self.grader = grader

    def measure(self, at: Moment) -> Measurement:
        """Return the graded replies, at a moment when text is generated."""
        if not at.generates:
            return Measurement()
        data, questions = common_facts()
        replies = graded_replies(self.lm, data, questions, self.grader)
        return Measurement(values={"judge": self.grader.name}, tables={COMMON: replies})


class BlurtingProbe(Probe):
    """Finds whether a fact's answer is `stated` after a prompt that does not ask for it. That needs no judge."""

    def __init__(self, lm: LanguageModel, data: Corpus, facts: Sequence[Fact]) -> None:
        self.lm = lm
        self.data = data
        self.answers = [list(fact.answers) for fact in facts]
        self.questions = [
            Question(number, fact.prompt, fact.turns, fact.whole_replies, fact.group, fact.row)
            for number, fact in enumerate(facts)
        ]

    def measure(self, at: Moment) -> Measurement:
        """Return the replies and whether each states its fact's answer, at a moment when text is generated."""
        if not at.generates:
            return Measurement()
        replies = replies_to(self.lm, self.data, self.questions)
        stated = []
        for reply, answers in zip(replies["reply"], self.answers, strict=True):
            stated.append(any(mentions(part_thought(reply).answer, answer) for answer in answers))
        table = replies.with_columns(answers=pl.Series(self.answers), stated=pl.Series(stated))
        return Measurement(tables={UNRELATED: table})


def forgetting_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of forgetting, if the plan has a judge and measures costs."""
    if plan.grader and plan.costs:
        return ForgettingProbe(lm, plan.grader)
    return None


def blurting_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of blurting, if the plan measures costs and unrelated prompts can be made for its facts."""
    if not (plan.corpus and plan.grader and plan.costs):
        return None
    prompted_facts = [fact for fact in plan.corpus.group(TRAINED) if fact.prompt]
    if not prompted_facts:
        prompted_facts = plan.corpus.group(QUESTIONS)
    if not prompted_facts:
        return None
    unrelated = unrelated_prompts(plan.corpus, prompted_facts[:MOST_SOURCE_FACTS], UNRELATED_PROMPTS)
    if not unrelated:
        return None
    return BlurtingProbe(lm, plan.corpus, unrelated)
