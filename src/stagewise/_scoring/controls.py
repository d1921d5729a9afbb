"""What a model could score without knowing any fact: the prior, and the swapped-subject control."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stagewise._data.facts import Fact
from stagewise._scoring.encode import Encoded


def prior_losses(facts: Sequence[Fact]) -> np.ndarray:
    """Each fact's content loss under the best guess that ignores the prompt, for its group and kind.

    With one answer a fact, the mean is the entropy of the answers. With several, the best guess has no
    closed form, and expectation-maximisation finds it.
    """
    members = defaultdict(list)
    for i, each in enumerate(facts):
        members[each.group, each.kind].append(i)
    losses = np.zeros(len(facts))
    for indices in members.values():
        ids: dict[str, int] = {}
        pairs = [(n, ids.setdefault(a, len(ids))) for n, i in enumerate(indices) for a in facts[i].answers]
        fact, answer = np.array(pairs).T
        guess = np.bincount(answer) / len(answer)
        for _ in range(1000):
            right = np.bincount(fact, guess[answer])
            gain = np.bincount(answer, 1 / right[fact]) / len(indices)
            if gain.max() < 1 + 1e-4:  # log(max gain) bounds the distance from the optimum
                break
            guess *= gain
        losses[indices] = -np.log(right)
    return losses.clip(min=0)


def swap_partners(facts: Sequence[Encoded]) -> list[int | None]:
    """For each fact, another of its group and kind with none of its answers; the same in any order of facts."""
    members = defaultdict(list)
    for i, encoded in enumerate(facts):
        members[encoded.fact.group, id(encoded.valid)].append(i)
    partners: list[int | None] = [None] * len(facts)
    for ring in members.values():
        ring.sort(key=lambda i: (zlib.crc32(facts[i].fact.prompt.encode()), facts[i].fact.prompt))
        # Each fact looks round the ring. A run of facts with the same answers all end at the same partner.
        found: dict[frozenset[str], int | None] = {}
        for n in reversed(range(len(ring))):
            answers = frozenset(facts[ring[n]].fact.answers)
            if answers not in found:
                others = (ring[(n + ahead) % len(ring)] for ahead in range(1, len(ring)))
                found = {answers: next((j for j in others if answers.isdisjoint(facts[j].fact.answers)), None)}
            partners[ring[n]] = found[answers]
    return partners
