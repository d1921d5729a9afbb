"""What a language model's probes are to measure, and on which facts and pairs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN, Corpus, require_facts
from stagewise._data.pairs import PairSet, draw_pairs, read_pairs
from stagewise._data.selection import stratified
from stagewise._data.tables import Source
from stagewise._errors import InputError
from stagewise._record.corpus import digest, items_table

PROBE_PAIRS = 400


@dataclass(frozen=True)
class Plan:
    """`items` has a row for each of the corpus's facts. `digest` tells this data from other data."""

    corpus: Corpus | None
    items: pl.DataFrame
    pairs: PairSet | None
    digest: str
    every_fact: bool = False  # whether a thorough probe goes beyond the sample
    spectra: str = "none"
    general_loss: bool = False

    @property
    def source(self) -> str:
        return "facts" if self.corpus else "pairs"


def plan_probes(
    data: Corpus | PairSet, pairs: Source | PairSet | None, probe_facts: int, probe_pairs: int | None, seed: int
) -> Plan:
    if isinstance(data, PairSet):
        if pairs is not None:
            raise InputError(f"{data.source} holds minimal pairs already. Give facts, or drop --pairs.")
        corpus, pairs, items = None, data, pl.DataFrame()
    else:
        corpus, items = data, _sampled_items(data, probe_facts, seed)
    if pairs is None and probe_pairs is not None:
        raise InputError("--probe-pairs needs minimal pairs. Add --pairs.")
    size = PROBE_PAIRS if probe_pairs is None else probe_pairs
    drawn = None if pairs is None else draw_pairs(read_pairs(pairs), size, seed, evenly=True)
    return Plan(corpus, items, drawn, digest(corpus, drawn))


def _sampled_items(data: Corpus, size: int, seed: int) -> pl.DataFrame:
    """`size` trained facts are `sampled`, and a third as many each of the other groups."""
    require_facts(data, TRAINED)
    facts, rng = data.facts, np.random.default_rng([seed, 3])

    def draw(pool: list[int], n: int) -> list[int]:
        return [pool[i] for i in stratified([facts[i] for i in pool], n, rng)]

    trained = draw([i for i, fact in enumerate(facts) if fact.group == TRAINED], size)
    places = {facts[i].place for i in trained}
    reworded = [i for i, fact in enumerate(facts) if fact.group == REWORDED and fact.place in places]
    unseen = [i for i, fact in enumerate(facts) if fact.group == UNSEEN]
    sample = trained + draw(reworded, -(-size // 3)) + draw(unseen, -(-size // 3))
    return items_table(facts).with_columns(sampled=pl.col("item").is_in(sample))
