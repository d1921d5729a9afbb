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
    """Scores a run's minimal pairs at every probe."""

    def __init__(self, lm: LanguageModel, pairs: PairSet, digest: str) -> None:
        self.table = pairs.table
        self.scorer = PairScorer(lm, pairs)
        self.origin = Origin(pairs.source, pairs.notes, digest)

    def describe(self) -> Description:
        """Return where the pairs came from, and their table."""
        return Description(manifest={"pairs": self.origin}, files={"pairs": self.table})

    def measure(self, at: Moment) -> Measurement:
        """Return each pair's log-probabilities, and the share of each field's pairs that are correct."""
        results = self.scorer()
        means_by_field = pair_means(self.table.join(results, on="item"))
        metrics = {f"pairs_{field}_correct": means.correct for field, means in means_by_field.items()}
        correct_pairs = sum(means.items * means.correct for means in means_by_field.values())
        status = f"pairs {percent(correct_pairs / len(results))}"
        return Measurement(tables={"pairs": results}, metrics=metrics, status=status)


def pairs_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of minimal pairs, if the plan has any."""
    if plan.pairs:
        return PairsProbe(lm, plan.pairs, plan.digest)
    return None
