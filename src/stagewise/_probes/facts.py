"""Which facts and pairs to probe, and one probe of them. `run`, `scan` and the monitor all measure through this."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch
from torch.nn.functional import cross_entropy

from stagewise._analysis.means import Means, means_by
from stagewise._data.builtin import general_text
from stagewise._data.facts import REWORDED, TRAINED, UNSEEN, Corpus, require_facts, stratified
from stagewise._data.pairs import PairSet, draw_pairs, read_pairs
from stagewise._data.tables import Source
from stagewise._errors import InputError
from stagewise._models.loading import Tokenizer, evaluating
from stagewise._models.ranks import ALONE, Ranks
from stagewise._record.corpus import digest, store_kinds, store_pairs
from stagewise._record.folder import RunFolder
from stagewise._record.pairs import PairMeans, pair_means
from stagewise._scoring.encode import encode_facts, encoding_notes
from stagewise._scoring.forward import Forward
from stagewise._scoring.likelihood import Advance
from stagewise._scoring.packing import Query
from stagewise._scoring.pairs import PairScorer
from stagewise._scoring.scorer import Scorer, describe
from stagewise._scoring.tokens import Vocabulary
from stagewise._words import nats, percent

PROBE_PAIRS = 400


@dataclass(frozen=True)
class Watched:
    """What a run probes: facts with their `items`, minimal pairs, or both. `digest` tells it from other data."""

    facts: Corpus
    items: pl.DataFrame
    pairs: PairSet | None
    digest: str


def watch(
    data: Corpus | PairSet, pairs: Source | PairSet | None, probe_facts: int, probe_pairs: int | None, seed: int
) -> Watched:
    if isinstance(data, PairSet):
        if pairs is not None:
            raise InputError(f"{data.source} holds minimal pairs already. Give facts, or drop --pairs.")
        facts, pairs, items = Corpus(data.source, (), {}, None, ()), data, pl.DataFrame(schema={"item": pl.Int64})
    else:
        facts, items = data, probe_sample(data, probe_facts, seed)
    if pairs is None and probe_pairs is not None:
        raise InputError("--probe-pairs needs minimal pairs. Add --pairs.")
    size = PROBE_PAIRS if probe_pairs is None else probe_pairs
    drawn = None if pairs is None else draw_pairs(read_pairs(pairs), size, seed, evenly=True)
    return Watched(facts, items, drawn, digest(facts, drawn))


def probe_sample(data: Corpus, size: int, seed: int) -> pl.DataFrame:
    """The run's items. `size` trained facts are `sampled`, and a third as many each of the other groups."""
    require_facts(data, TRAINED)
    facts, rng = data.facts, np.random.default_rng([seed, 3])

    def draw(pool: list[int], n: int) -> list[int]:
        return [pool[i] for i in stratified([facts[i] for i in pool], n, rng)]

    trained = draw([i for i, fact in enumerate(facts) if fact.group == TRAINED], size)
    places = {facts[i].place for i in trained}
    reworded = [i for i, fact in enumerate(facts) if fact.group == REWORDED and fact.place in places]
    unseen = [i for i, fact in enumerate(facts) if fact.group == UNSEEN]
    sample = trained + draw(reworded, -(-size // 3)) + draw(unseen, -(-size // 3))
    return describe(facts).with_columns(sampled=pl.col("item").is_in(sample))


def general_loss(forward: Forward, vocabulary: Vocabulary) -> float:
    """Nats per token on a little ordinary English."""
    encoded = vocabulary.encode([(text, "") for text in general_text()])
    texts = [(context + rest)[: forward.length] for context, rest, _ in encoded]
    losses = []
    with evaluating(forward.model):
        for batch, logits in forward([Query(text[:-1], len(text) - 1) for text in texts]):
            targets = torch.tensor([token for i in batch for token in texts[i][1:]], device=logits.device)
            losses.append(cross_entropy(logits, targets, reduction="none"))
    return torch.cat(losses).mean().item()


@dataclass(frozen=True)
class Probe:
    """Each fact's results, the sample's means by group and the pairs' by field, and what else goes in the record."""

    results: pl.DataFrame
    means: dict[str, Means]
    pairs: dict[str, PairMeans]
    tables: dict[str, pl.DataFrame]
    more: dict[str, Any]

    @property
    def status(self) -> str:
        parts = []
        if means := self.means.get(TRAINED):
            parts = [
                f"form {nats(means.form_loss)}",
                f"content {nats(means.content_loss)}",
                f"correct {percent(means.correct)}",
            ]
        if n := sum(field.items for field in self.pairs.values()):
            parts.append(f"pairs {percent(sum(field.items * field.correct for field in self.pairs.values()) / n)}")
        return "  ".join(parts)

    def write(self, folder: RunFolder, step: int, **more: Any) -> None:
        sample = {name: asdict(means) for name, means in self.means.items()}
        folder.add_probe(step, self.results, self.tables, sample=sample, **self.more, **more)


class Prober:
    """Scores the sampled items. A *thorough* probe adds the controls, and with `everything` all other facts."""

    def __init__(
        self,
        forward: Forward,
        tokenizer: Tokenizer,
        watched: Watched,
        *,
        everything: bool = False,
        general: bool = False,
        tracker: Callable[[], pl.DataFrame] | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self.forward, self.watched, self.ranks = forward, watched, ranks
        self.everything, self.general, self.tracker = everything, general, tracker
        self.vocabulary = Vocabulary(tokenizer, forward.vocabulary)
        facts = watched.facts
        self.sample = watched.items.filter("sampled")["item"].to_list() if facts.facts else []
        used = list(range(len(facts.facts))) if everything else self.sample
        chosen = replace(facts, facts=tuple(facts.facts[i] for i in used))
        self.encoded = dict(zip(used, encode_facts(chosen, self.vocabulary, forward.length), strict=True))
        self._scorers: dict[bool, Scorer] = {}
        self._pairs = watched.pairs and PairScorer(forward, self.vocabulary, watched.pairs, ranks)

    def measure(self, thorough: bool, advance: Advance = lambda share: None) -> Probe:
        results, means, fields = self.watched.items, {}, {}
        if self.sample:
            if thorough not in self._scorers:
                items = list(self.encoded) if thorough else self.sample
                self._scorers[thorough] = Scorer(
                    self.forward, self.vocabulary, self.encoded, items, thorough, self.ranks
                )
            results = self._scorers[thorough](advance)
            means = means_by(
                self.watched.items.filter("sampled").join(results, on="item", maintain_order="left"), "group"
            )
        more: dict[str, Any] = {"full": thorough and self.everything}
        if thorough and self.general:
            more["general_loss"] = general_loss(self.forward, self.vocabulary)
        tables = {"spectra": self.tracker()} if self.tracker else {}
        if self._pairs and self.watched.pairs:
            tables["pairs"] = self._pairs()
            fields = pair_means(self.watched.pairs.table.join(tables["pairs"], on="item"))
        return Probe(results, means, fields, tables, more)

    def start(self, folder: RunFolder, made_by: str, settings: dict[str, Any], **more: Any) -> None:
        """Begin the record that this prober's probes go in."""
        facts, pairs = self.watched.facts, self.watched.pairs
        facts = replace(facts, notes=facts.notes + encoding_notes(facts, self.vocabulary))
        more["data"] = {**store_kinds(folder, facts), "digest": self.watched.digest}
        if pairs:
            more["pairs"] = store_pairs(folder, pairs)
        source = "facts" if facts.facts else "pairs"
        folder.start(source, settings, self.watched.items, made_by=made_by, device=str(self.forward.device), **more)
