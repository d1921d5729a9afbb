"""Replies to prompts that a run does not teach, from which forgetting and blurting are read."""

from collections.abc import Sequence

import polars as pl

from stagewise._data.asides import common_facts, unrelated_prompts
from stagewise._data.corpus import QUESTIONS, TRAINED, Corpus, Fact
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._scoring.language_model import LanguageModel
from stagewise._scoring.recall import Asker

UNRELATED = 24


class AsidesProbe(Probe):
    def __init__(self, name: str, lm: LanguageModel, data: Corpus, facts: Sequence[Fact]) -> None:
        self.name, self.asker = name, Asker(lm, data, dict(enumerate(facts)))
        self.asked = pl.DataFrame(
            [(n, f.prompt, f.answers[0]) for n, f in enumerate(facts)], ["item", "prompt", "answer"], orient="row"
        )

    def measure(self, at: Moment) -> Measurement:
        if not at.generates:
            return Measurement()
        return Measurement(tables={self.name: self.asked.join(self.asker(), on="item", maintain_order="left")})


def forgetting_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return AsidesProbe("common", lm, data := common_facts(), data.facts) if plan.corpus and plan.costs else None


def blurting_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    if not (plan.corpus and plan.costs):
        return None
    asked = [fact for fact in plan.corpus.group(TRAINED) if fact.prompt] or plan.corpus.group(QUESTIONS)
    facts = unrelated_prompts(plan.corpus, asked[:1000], UNRELATED) if asked else []
    return AsidesProbe("unrelated", lm, plan.corpus, facts) if facts else None
