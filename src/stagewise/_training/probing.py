"""When to probe, which facts to probe, and writing each probe down."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
import torch
from torch.nn.functional import cross_entropy

from stagewise._data.builtin import general_text
from stagewise._data.facts import REWORDED, TRAINED, UNSEEN, Fact, stratified
from stagewise._record.folder import RunFolder
from stagewise._record.means import Means, means_by
from stagewise._scoring.encode import Encoded
from stagewise._scoring.forward import Forward
from stagewise._scoring.models import evaluating
from stagewise._scoring.packing import Query
from stagewise._scoring.scorer import Advance, Scorer
from stagewise._scoring.tokens import Vocabulary
from stagewise._spectra.tracking import Tracker


def probe_sample(facts: Sequence[Fact], size: int, seed: int) -> list[int]:
    """`size` trained facts, and a third as many each of their rewordings and of the unseen facts."""
    rng = np.random.default_rng([seed, 3])

    def draw(pool: list[int], n: int) -> list[int]:
        return [pool[i] for i in stratified([facts[i] for i in pool], n, rng)]

    trained = draw([i for i, fact in enumerate(facts) if fact.group == TRAINED], size)
    rows = {facts[i].row for i in trained}
    reworded = [i for i, fact in enumerate(facts) if fact.group == REWORDED and fact.row in rows]
    unseen = [i for i, fact in enumerate(facts) if fact.group == UNSEEN]
    return sorted(trained + draw(reworded, -(-size // 3)) + draw(unseen, -(-size // 3)))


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


class Prober:
    """Scores a fixed sample of the facts, or at a *full* probe all of them with their controls."""

    def __init__(
        self,
        folder: RunFolder,
        forward: Forward,
        vocabulary: Vocabulary,
        facts: Sequence[Encoded],
        general: bool,
        tracker: Tracker | None,
    ) -> None:
        self.tracker = tracker
        self.folder, self.forward, self.vocabulary, self.general = folder, forward, vocabulary, general
        self.items = folder.items().select("item", "group", "prior_loss", "sampled")
        sample = self.items.filter("sampled")["item"].to_list()
        self.sample = Scorer(forward, vocabulary, facts, sample, control=False)
        self.whole = Scorer(forward, vocabulary, facts, range(len(facts)), control=True)

    def __call__(self, step: int, full: bool, advance: Advance, **more: Any) -> Means:
        """Record a probe, and return the means of the sample's trained facts."""
        results = (self.whole if full else self.sample)(advance)
        if full and self.general:
            more["general_loss"] = general_loss(self.forward, self.vocabulary)
        groups = means_by(self.items.filter(pl.col("sampled")).join(results, on="item"), "group")
        sample = {name: asdict(means) for name, means in groups.items()}
        self.folder.add_probe(
            step, results, {"spectra": self.tracker()} if self.tracker else None, full=full, sample=sample, **more
        )
        return groups[TRAINED]
