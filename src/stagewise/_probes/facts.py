"""The split, the controls and the greedy answer of a run's facts."""

from dataclasses import asdict, replace

from stagewise._analysis.means import means_by, with_weights
from stagewise._data.corpus import TRAINED, Corpus
from stagewise._engine.language_model import LanguageModel
from stagewise._phrasing import nats, percent
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.corpus import corpus_record
from stagewise._scoring.encode import Encoded, encode_corpus, template_notes
from stagewise._scoring.scorer import Scorer

# The means of each group that go to the user's logger.
LOGGED = ("form_loss", "content_loss", "well_formed", "correct")


def encode_items(lm: LanguageModel, corpus: Corpus, plan: Plan) -> dict[int, Encoded]:
    """Encode the facts that a thorough probe scores, and return them by item."""
    rows = plan.items if plan.every_fact else plan.items.filter("sampled")
    items = rows["item"].to_list()
    facts = tuple(corpus.facts[item] for item in items)
    encoded = encode_corpus(lm, replace(corpus, facts=facts))
    return dict(zip(items, encoded, strict=True))


class FactsProbe(Probe):
    """Scores the sampled facts. A thorough probe adds the swapped control, and any other facts that are planned."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, plan: Plan) -> None:
        self.lm = lm
        self.plan = plan
        notes = corpus.notes + template_notes(corpus, lm.vocabulary.tokenizer)
        self.corpus = replace(corpus, notes=notes)
        self.encoded = encode_items(lm, corpus, plan)
        self._scorers: dict[tuple[bool, int], Scorer] = {}  # by a moment's `thorough` and `stride`

    def describe(self) -> Description:
        """Return where the corpus came from, and the files that store it."""
        origin, files = corpus_record(self.corpus, self.plan.items, self.plan.digest)
        return Description(manifest={"data": origin}, files=files)

    def measure(self, at: Moment) -> Measurement:
        """Return the results of each fact that is asked at this moment, and each group's means over the sample."""
        results = self._scorer(at)(at.advance)
        sample = with_weights(self.plan.items.filter("sampled"))
        means_by_group = means_by(sample.join(results, on="item", maintain_order="left"), "group")

        stored_means = {}
        metrics = {}
        for group, means in means_by_group.items():
            fields = asdict(means)
            fields.pop("recalled", None)  # That is read from replies, which another probe generates.
            stored_means[group] = fields
            for name in LOGGED:
                if fields[name] is not None:
                    metrics[f"{group}_{name}"] = fields[name]

        trained = means_by_group[TRAINED]
        status = (
            f"form {nats(trained.form_loss)}  content {nats(trained.content_loss)}  correct {percent(trained.correct)}"
        )
        values = {"full": at.thorough and self.plan.every_fact, "sample": stored_means}
        return Measurement(values=values, tables={"probes": results}, metrics=metrics, status=status)

    def _scorer(self, at: Moment) -> Scorer:
        """Return the scorer of the facts that are asked at this moment. Moments that ask the same facts share one."""
        key = (at.thorough, at.stride)
        if key not in self._scorers:
            facts = {item: self.encoded[item] for item in self.plan.asked(at)["item"]}
            self._scorers[key] = Scorer(self.lm, facts, control=at.thorough)
        return self._scorers[key]


def facts_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of facts, if the plan has any."""
    if plan.corpus:
        return FactsProbe(lm, plan.corpus, plan)
    return None
