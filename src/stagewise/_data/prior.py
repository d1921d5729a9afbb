"""What a model could score without knowing any fact."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stagewise._data.corpus import Fact

_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-4


def prior_losses(facts: Sequence[Fact]) -> np.ndarray:
    """Return each fact's content loss under the best guess that ignores the prompt, for its group and kind.

    With one answer a fact, the mean is the entropy of the answers. With several, the best guess has no
    closed form, and expectation-maximisation finds it.
    """
    indices_by_group_and_kind = defaultdict(list)
    for index, fact in enumerate(facts):
        indices_by_group_and_kind[fact.group, fact.kind].append(index)
    losses = np.zeros(len(facts))
    for indices in indices_by_group_and_kind.values():
        probabilities = _probabilities_under_best_guess([facts[index] for index in indices])
        losses[indices] = -np.log(probabilities)
    return losses.clip(min=0)


def _probabilities_under_best_guess(facts: list[Fact]) -> np.ndarray:
    """Return the probability of each fact's right answers, under the one distribution that suits all facts best."""
    id_by_answer: dict[str, int] = {}
    links = []  # one for each right answer of each fact
    for fact_id, fact in enumerate(facts):
        for answer in fact.answers:
            answer_id = id_by_answer.setdefault(answer, len(id_by_answer))
            links.append((fact_id, answer_id))
    fact_ids, answer_ids = np.array(links).T

    guess = np.bincount(answer_ids) / len(answer_ids)
    for _ in range(_MAX_ITERATIONS):
        probabilities = np.bincount(fact_ids, guess[answer_ids])
        gain = np.bincount(answer_ids, 1 / probabilities[fact_ids]) / len(facts)
        if gain.max() < 1 + _TOLERANCE:  # log(max gain) bounds the distance from the optimum
            break
        guess *= gain
    return probabilities
