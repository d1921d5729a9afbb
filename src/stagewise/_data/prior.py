"""What a model could score without knowing any fact."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stagewise._data.corpus import Fact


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
