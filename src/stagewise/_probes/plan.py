"""What a language model's probes are to measure, and on which facts, pairs and passages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, UNSEEN, Corpus, require_facts
from stagewise._data.pairs import PairSet, draw_pairs, read_pairs
from stagewise._data.running_text import RunningText, TextSample, hold_passages
from stagewise._data.selection import by_importance, stratified
from stagewise._data.sources import Data
from stagewise._data.tables import Source
from stagewise._errors import InputError
from stagewise._probes.interface import Moment
from stagewise._record.corpus import digest, items_table

PROBE_PAIRS = 400
# A fact whose answer is over this many times as surprising as the average one is sampled more often.
USUAL = 2


@dataclass(frozen=True)
class Plan:
    """`items` has a row for each of the corpus's facts. `digest` tells this data from other data."""

    corpus: Corpus | None
    items: pl.DataFrame
    pairs: PairSet | None
    digest: str
    every_fact: bool = False  # whether a thorough probe goes beyond the sample
    spectra: str = "none"
    recall: bool = True
    costs: bool = True
    own_text: Sequence[str] = ()  # paragraphs on which the user wants the loss watched
    text: TextSample | None = None

    @property
    def source(self) -> str:
        return "facts" if self.corpus else "text" if self.text else "pairs"

    def asked(self, at: Moment) -> pl.DataFrame:
        """The items that are probed at this moment. The sample at a larger stride lies within that at a smaller."""
        if at.thorough and self.every_fact:
            return self.items
        sample = self.items.filter("sampled").sort(pl.col("^chance$"), "kind", "item")
        return sample.filter(pl.int_range(pl.len()).over("group") % at.stride == 0).sort("item")


def plan_probes(
    data: Data,
    pairs: Source | PairSet | None,
    probe_facts: int,
    probe_pairs: int | None,
    seed: int,
    evenly: bool = False,
) -> Plan:
    """With `evenly`, the sample is taken as facts that stand for others like them, and none has a `chance`."""
    if isinstance(data, PairSet):
        if pairs is not None:
            raise InputError(f"{data.source} holds minimal pairs already. Give facts, or drop --pairs.")
        corpus, pairs, items = None, data, pl.DataFrame()
    elif isinstance(data, RunningText):
        corpus, items = None, pl.DataFrame()
    else:
        corpus, items = data, _sampled_items(data, probe_facts, seed, evenly)
    if pairs is None and probe_pairs is not None:
        raise InputError("--probe-pairs needs minimal pairs. Add --pairs.")
    size = PROBE_PAIRS if probe_pairs is None else probe_pairs
    drawn = None if pairs is None else draw_pairs(read_pairs(pairs), size, seed, evenly=True)
    if isinstance(data, RunningText):
        return Plan(None, items, drawn, data.digest + digest(None, drawn), text=hold_passages(data, probe_facts, seed))
    return Plan(corpus, items, drawn, digest(corpus, drawn))


def _sampled_items(data: Corpus, size: int, seed: int, evenly: bool) -> pl.DataFrame:
    """`size` trained facts are `sampled`, each with its `chance`, and a third as many each of the other groups."""
    require_facts(data, TRAINED)
    facts, items, rng = data.facts, items_table(data.facts), np.random.default_rng([seed, 3])
    pool, surprise = (items.filter(group=TRAINED)[name].to_numpy() for name in ("item", "prior_loss"))
    importance = np.ones(len(pool)) if evenly else (surprise / (USUAL * surprise.mean() + 1e-12)).clip(min=1)
    drawn, chances = by_importance([facts[i] for i in pool], importance, size, rng)
    sample, chance = pool[drawn].tolist(), {facts[pool[n]].place: chances[n] for n in drawn}
    reworded = [i for i, fact in enumerate(facts) if fact.group == REWORDED and fact.place in chance]
    for others in (reworded, *([i for i, f in enumerate(facts) if f.group == group] for group in (UNSEEN, QUESTIONS))):
        sample += [others[i] for i in stratified([facts[i] for i in others], -(-size // 3), rng)]
    # A rewording weighs as its original does. Only the ratios within a group matter to its means.
    each = pl.Series(
        [chance.get(f.place, 1.0) if f.group in (TRAINED, REWORDED) else 1.0 for f in facts], dtype=pl.Float64
    )
    items = items.with_columns(sampled=pl.col("item").is_in(sample))
    return items if evenly else items.with_columns(chance=each)
