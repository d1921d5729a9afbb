"""What the model replies, in its own words, when it is asked for a run's facts."""

from stagewise._analysis.means import IS_RECALLED, mean, weighted
from stagewise._data.corpus import QUESTIONS, TRAINED, Corpus
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._scoring.language_model import LanguageModel
from stagewise._scoring.recall import Asker
from stagewise._words import percent


class RecallProbe(Probe):
    def __init__(self, lm: LanguageModel, corpus: Corpus, plan: Plan) -> None:
        self.lm, self.corpus, self.plan = lm, corpus, plan

    def measure(self, at: Moment) -> Measurement:
        if not at.generates:
            return Measurement()
        facts = {item: self.corpus.facts[item] for item in self.plan.asked(at)["item"]}
        replies = Asker(self.lm, self.corpus, facts)(at.advance)
        sample = weighted(self.plan.items.filter("sampled")).join(replies, on="item")
        shares = dict(sample.group_by("group").agg(mean(IS_RECALLED)).sort("group").rows())
        metrics = {f"{group}_recalled": share for group, share in shares.items()}
        status = "".join(
            [f"recalled {percent(shares[group])}" for group in (TRAINED, QUESTIONS) if group in shares][:1]
        )
        return Measurement(tables={"replies": replies}, metrics=metrics, status=status)


def recall_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return RecallProbe(lm, plan.corpus, plan) if plan.corpus and plan.recall else None
