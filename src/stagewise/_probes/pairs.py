"""Both sentences' log-probabilities, for each of a run's minimal pairs."""

from stagewise._analysis.means import pair_means
from stagewise._data.pairs import PairSet
from stagewise._engine.language_model import LanguageModel
from stagewise._phrasing import percent
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.manifest import Origin
from stagewise._scoring.pairs import PairScorer


class PairsProbe(Probe):
    def __init__(self, lm: LanguageModel, pairs: PairSet, digest: str) -> None:
        self.table, self.scorer = pairs.table, PairScorer(lm, pairs)
        self.origin = Origin(pairs.source, pairs.notes, digest)

    def describe(self) -> Description:
        return Description(manifest={"pairs": self.origin}, files={"pairs": self.table})

    def measure(self, at: Moment) -> Measurement:
        results = self.scorer()
        fields = pair_means(self.table.join(results, on="item"))
        metrics = {f"pairs_{field}_correct": means.correct for field, means in fields.items()}
        correct = sum(means.items * means.correct for means in fields.values()) / len(results)
        return Measurement(tables={"pairs": results}, metrics=metrics, status=f"pairs {percent(correct)}")


def pairs_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return PairsProbe(lm, plan.pairs, plan.digest) if plan.pairs else None
