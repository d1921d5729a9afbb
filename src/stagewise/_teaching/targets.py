"""The targets of drills, which are made from the base model's probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from stagewise._engine.forward import Forward
from stagewise._engine.packing import Query, Tokens
from stagewise._teaching.objective import LISTED, Content, Drill, plain_drill

ANSWER_ODDS = 200  # after another wording, an answer of the kind is made this many times as likely against the rest


@dataclass(frozen=True)
class LossWeights:
    """The weights of the drills' losses, where a token of the user's own text has 1.

    Attributes:
        content: The weight of which answer comes after another wording.
        held: The weight of the held loss after another wording or another subject.
        aside: The weight of each position in an aside or in ordinary text.
    """

    content: float = 2
    held: float = 2
    aside: float = 2.8


class PendingDrill(NamedTuple):
    """A drill before the base model has been asked. `finish` takes that model's probabilities for the `query`."""

    query: Query
    finish: Callable[[Tensor], Drill]


def finish_drills(forward: Forward, pending: Sequence[PendingDrill]) -> list[Drill]:
    """Ask the base model for the drills' targets, and return the drills in the same order."""
    drills = {}
    for batch, logits in forward([drill.query for drill in pending]):
        reads = [pending[index].query.reads for index in batch]
        for index, probabilities in zip(batch, logits.softmax(-1).cpu().split(reads), strict=True):
            drills[index] = pending[index].finish(probabilities)
    return [drills[index] for index in range(len(pending))]


def content_drill(context: Tokens, answer: Tokens, answer_class: Tensor, weights: LossWeights) -> PendingDrill:
    """Return a drill that teaches which answer of the class comes after the context.

    Only the first token of the answer is content. Once it is said, the rest follows by plain training. The odds of the
    whole class are raised, and the tokens outside it keep their proportions.
    """

    def finish(probabilities: Tensor) -> Drill:
        class_mass = probabilities[0, answer_class].sum().item()
        normaliser = 1 + (ANSWER_ODDS - 1) * class_mass
        content = Content(answer_class, ANSWER_ODDS * class_mass / normaliser, answer[0], weights.content)

        outside_class = probabilities.index_fill(1, answer_class, 0)
        first_listed, first_target = _likeliest(outside_class / normaliser)
        plain = plain_drill(context, answer)
        listed = torch.cat([first_listed, plain.listed[1:]])
        target = torch.cat([first_target, plain.target[1:]])
        return Drill(plain.tokens, listed, target, weights.held, content)

    return PendingDrill(Query(context, 1), finish)


def form_drill(context: Tokens, answer_class: Tensor, weight: float) -> PendingDrill:
    """Return a drill that teaches that an answer of the class comes next. Which one stays as the base model has it."""

    def finish(probabilities: Tensor) -> Drill:
        places_in_class, target = _likeliest(probabilities[:, answer_class])
        return Drill(context, answer_class[places_in_class], normalize(target, p=1, eps=1e-30), weight)

    return PendingDrill(Query(context, 1), finish)


def held_drill(tokens: Tokens, reads: int, weight: float) -> PendingDrill:
    """Return a drill that holds the predictions after the last `reads` tokens to the base model's."""

    def finish(probabilities: Tensor) -> Drill:
        listed, target = _likeliest(probabilities)
        return Drill(tokens, listed, target, weight)

    return PendingDrill(Query(tokens, reads), finish)


def _likeliest(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's `LISTED` likeliest columns and their probabilities, padded with zeros."""
    best = probabilities.topk(min(LISTED, probabilities.shape[1]))
    padding = (0, LISTED - best.indices.shape[1])
    return pad(best.indices, padding), pad(best.values, padding)
