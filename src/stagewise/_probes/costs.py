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

UNRELATED_PROMPTS = 24


class ForgettingProbe(Probe):
    def __init__(self, lm: LanguageModel, grader: Grader) -> None:
        self.lm = lm
        self.grader = grader

    def measure(self, at: Moment) -> Measurement:
        if not at.generates:
            return Measurement()
        data, questions = common_facts()
        replies = graded_replies(self.lm, data, questions, self.grader)
        return Measurement({"judge": self.grader.name}, {COMMON: replies})


class BlurtingProbe(Probe):
    """Finds whether a fact's answer is `stated` after a prompt that does not ask for it. That needs no judge."""

    def __init__(self, lm: LanguageModel, data: Corpus, facts: Sequence[Fact]) -> None:
        self.lm = lm
        self.data = data
        self.answers = [list(fact.answers) for fact in facts]
        self.questions = [
            Question(n, fact.prompt, fact.turns, fact.whole_replies, fact.group, fact.row)
            for n, fact in enumerate(facts)
        ]

    def measure(self, at: Moment) -> Measurement:
        if not at.generates:
            return Measurement()
        replies = replies_to(self.lm, self.data, self.questions)
        stated = [
            any(mentions(reply, answer) for answer in answers)
            for reply, answers in zip(replies["reply"], self.answers, strict=True)
        ]
        table = replies.with_columns(answers=pl.Series(self.answers), stated=pl.Series(stated))
        return Measurement(tables={UNRELATED: table})


def forgetting_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return ForgettingProbe(lm, plan.grader) if plan.grader and plan.costs else None


def blurting_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    if not (plan.corpus and plan.grader and plan.costs):
        return None
    asked = [fact for fact in plan.corpus.group(TRAINED) if fact.prompt] or plan.corpus.group(QUESTIONS)
    facts = unrelated_prompts(plan.corpus, asked[:1000], UNRELATED_PROMPTS) if asked else []
    return BlurtingProbe(lm, plan.corpus, facts) if facts else None
