"""The split, the controls and the greedy answer of a run's facts."""

from dataclasses import asdict, replace

from stagewise._analysis.means import means_by, weighted
from stagewise._data.corpus import TRAINED, Corpus
from stagewise._engine.language_model import LanguageModel
from stagewise._phrasing import nats, percent
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.corpus import corpus_record
from stagewise._scoring.encode import Encoded, encode_corpus, template_notes
from stagewise._scoring.scorer import Scorer

LOGGED = ("form_loss", "content_loss", "well_formed", "correct")


def encode_items(lm: LanguageModel, corpus: Corpus, plan: Plan) -> dict[int, Encoded]:
    """The facts that a thorough probe scores, by item."""
    used = (plan.items if plan.every_fact else plan.items.filter("sampled"))["item"].to_list()
    return dict(zip(used, encode_corpus(lm, replace(corpus, facts=tuple(corpus.facts[i] for i in used))), strict=True))


class FactsProbe(Probe):
    """Scores the sampled facts. A thorough probe adds the swapped control, and any other facts that are planned."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, plan: Plan) -> None:
        self.corpus = replace(corpus, notes=corpus.notes + template_notes(corpus, lm.vocabulary.tokenizer))
        self.lm, self.plan = lm, plan
        self.encoded = encode_items(lm, corpus, plan)
        self._scorers: dict[tuple[bool, int], Scorer] = {}

    def describe(self) -> Description:
        origin, files = corpus_record(self.corpus, self.plan.items, self.plan.digest)
        return Description(manifest={"data": origin}, files=files)

    def measure(self, at: Moment) -> Measurement:
        if (size := (at.thorough, at.stride)) not in self._scorers:
            facts = {item: self.encoded[item] for item in self.plan.asked(at)["item"]}
            self._scorers[size] = Scorer(self.lm, facts, control=at.thorough)
        results = self._scorers[size](at.advance)
        means = means_by(
            weighted(self.plan.items.filter("sampled")).join(results, on="item", maintain_order="left"), "group"
        )
        sample, own = (
            {group: {k: v for k, v in asdict(each).items() if k != "recalled"} for group, each in means.items()},
            means[TRAINED],
        )
        return Measurement(
            {"full": at.thorough and self.plan.every_fact, "sample": sample},
            {"probes": results},
            {f"{group}_{name}": v[name] for group, v in sample.items() for name in LOGGED if v[name] is not None},
            f"form {nats(own.form_loss)}  content {nats(own.content_loss)}  correct {percent(own.correct)}",
        )


def facts_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return FactsProbe(lm, plan.corpus, plan) if plan.corpus else None
