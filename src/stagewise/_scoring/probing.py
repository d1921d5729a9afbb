"""Which facts to probe, and one probe of them. `run`, `scan` and the monitor all measure through this."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np
import polars as pl
import torch
from torch.nn.functional import cross_entropy

from stagewise._data.builtin import general_text
from stagewise._data.facts import REWORDED, TRAINED, UNSEEN, FactSet, require_facts, stratified
from stagewise._record.folder import RunFolder
from stagewise._record.means import Means, means_by
from stagewise._record.stored_facts import store_kinds
from stagewise._scoring.encode import encode_facts, encoding_notes
from stagewise._scoring.forward import Forward
from stagewise._scoring.models import Tokenizer, evaluating
from stagewise._scoring.packing import Query
from stagewise._scoring.ranks import ALONE, Ranks
from stagewise._scoring.scorer import Advance, Scorer, describe
from stagewise._scoring.tokens import Vocabulary
from stagewise._words import nats, percent


def probe_sample(data: FactSet, size: int, seed: int) -> pl.DataFrame:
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
    """Each fact's results, the sample's means by group, and what else goes in the record."""

    results: pl.DataFrame
    means: dict[str, Means]
    tables: dict[str, pl.DataFrame]
    more: dict[str, Any]

    @property
    def status(self) -> str:
        means = self.means[TRAINED]
        return f"form {nats(means.form_loss)}  content {nats(means.content_loss)}  correct {percent(means.correct)}"

    def write(self, folder: RunFolder, step: int, **more: Any) -> None:
        sample = {name: asdict(means) for name, means in self.means.items()}
        folder.add_probe(step, self.results, self.tables, sample=sample, **self.more, **more)


class Spectra(Protocol):
    def __call__(self) -> pl.DataFrame: ...


class Prober:
    """Scores the sampled `items`. A *thorough* probe adds the controls, and with `everything` all other facts."""

    def __init__(
        self,
        forward: Forward,
        tokenizer: Tokenizer,
        facts: FactSet,
        items: pl.DataFrame,
        *,
        everything: bool = False,
        general: bool = False,
        tracker: Spectra | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self.forward, self.facts, self.items = forward, facts, items
        self.everything, self.general, self.tracker = everything, general, tracker
        self.vocabulary = Vocabulary(tokenizer, forward.vocabulary)
        self._sampled = items.filter("sampled").select("item", "group", "prior_loss")
        sample = self._sampled["item"].to_list()
        used = list(range(len(facts.facts))) if everything else sample
        encoded = encode_facts(
            replace(facts, facts=tuple(facts.facts[i] for i in used)), self.vocabulary, forward.length
        )
        self.encoded = dict(zip(used, encoded, strict=True))
        self._quick = Scorer(forward, self.vocabulary, self.encoded, sample, False, ranks)
        self._thorough = Scorer(forward, self.vocabulary, self.encoded, used, True, ranks)

    def measure(self, thorough: bool, advance: Advance = lambda share: None) -> Probe:
        results = (self._thorough if thorough else self._quick)(advance)
        more: dict[str, Any] = {"full": thorough and self.everything}
        if thorough and self.general:
            more["general_loss"] = general_loss(self.forward, self.vocabulary)
        means = means_by(self._sampled.join(results, on="item", maintain_order="left"), "group")
        return Probe(results, means, {"spectra": self.tracker()} if self.tracker else {}, more)


def start_run(
    folder: RunFolder, made_by: str, settings: dict[str, Any], prober: Prober, digest: str, **more: Any
) -> None:
    facts = replace(prober.facts, notes=prober.facts.notes + encoding_notes(prober.facts, prober.vocabulary))
    about = {**store_kinds(folder, facts), "digest": digest}
    folder.start(
        "facts", settings, prober.items, made_by=made_by, data=about, device=str(prober.forward.device), **more
    )
