"""The loss of teaching, at each position that is read, in nats.

    held    = KL(target || model)       over its likeliest tokens, the kind's class `C` as one, and all others as one
    content = -log P(y) / P(C)          as in the split, where `y` is the first token of the answer

A target of one token makes `held` the usual cross-entropy. With `C` pooled, `held` says how often an answer of the kind
comes here and `content` says which one, so neither pulls against the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from stagewise._engine.packing import Query, Tokens

LISTED = 24  # tokens of a target that are kept one by one
LEAST_REST = 1e-6  # a floor on the model's probability of all other tokens, which keeps its logarithm finite


class Content(NamedTuple):
    """The target for the first token of an answer.

    Attributes:
        answer_class: The tokens that an answer of the kind may start with.
        mass: The probability that those tokens should have together.
        answer: The one of them that is right.
        weight: The weight of the content loss.
    """

    answer_class: Int[Tensor, " members"]
    mass: float
    answer: int
    weight: float


class Drill(NamedTuple):
    """A text to train on, with a target distribution after each of its last few tokens.

    Attributes:
        tokens: The text.
        listed: At each position that is read, the tokens that have a target of their own.
        target: The probabilities that those tokens should have.
        weight: The weight of the held loss.
        content: The target for an answer, if one starts at the first position that is read.
    """

    tokens: Tokens
    listed: Int[Tensor, "reads listed"]
    target: Float[Tensor, "reads listed"]
    weight: float = 1
    content: Content | None = None

    @property
    def query(self) -> Query:
        """The query that gives the logits at this drill's targets."""
        return Query(self.tokens, len(self.listed))


class _PlacedContent(NamedTuple):
    """A content target, with the index of its drill in the batch and its row in the batch's logits."""

    drill: int
    row: int
    content: Content


def plain_drill(context: Tokens, reply: Tokens) -> Drill:
    """Return the drill whose loss is the usual cross-entropy of the reply."""
    listed = torch.tensor(reply)[:, None].expand(-1, LISTED)
    all_on_first = torch.eye(1, LISTED).expand(len(reply), -1)
    return Drill(context + reply[:-1], listed, all_on_first)


def losses(drills: Sequence[Drill], logits: Float[Tensor, "reads vocabulary"]) -> Float[Tensor, " drills"]:
    """Return each drill's weighted loss, from the logits at all their targets, in order."""
    device = logits.device
    listed = torch.cat([drill.listed for drill in drills])
    target = torch.cat([drill.target for drill in drills]).to(device)
    contents = _placed_contents(drills)
    log_listed, log_classes = _log_probabilities(logits, listed, contents)

    held = (torch.xlogy(target, target) - target * log_listed).sum(-1)
    target_rest = 1 - target.sum(-1)
    model_rest = 1 - (log_listed.exp() * (target > 0)).sum(-1)

    content_loss = logits.new_zeros(len(drills))
    for (index, row, content), log_answer_and_class in zip(contents, log_classes, strict=True):
        log_class_mass = log_answer_and_class[1:].logsumexp(0)
        target_mass = logits.new_tensor(content.mass)
        held[row] += torch.xlogy(target_mass, target_mass) - target_mass * log_class_mass
        target_rest[row] -= target_mass
        model_rest[row] -= log_class_mass.exp()
        content_loss[index] = content.weight * (log_class_mass - log_answer_and_class[0])

    target_rest = target_rest.clamp(min=0)
    held = held + torch.xlogy(target_rest, target_rest) - target_rest * model_rest.clamp(min=LEAST_REST).log()
    weights = logits.new_tensor([drill.weight for drill in drills])
    return content_loss + weights * _sum_by_drill(held, drills)


def _placed_contents(drills: Sequence[Drill]) -> list[_PlacedContent]:
    contents = []
    first_row = 0
    for index, drill in enumerate(drills):
        if drill.content:
            contents.append(_PlacedContent(index, first_row, drill.content))
        first_row += len(drill.listed)
    return contents


def _log_probabilities(
    logits: Float[Tensor, "reads vocabulary"], listed: Int[Tensor, "reads listed"], contents: Sequence[_PlacedContent]
) -> tuple[Float[Tensor, "reads listed"], list[Tensor]]:
    """Return the log-probabilities of the listed tokens, and for each content those of its answer and then its class.

    All are picked at once, since each picking fills a gradient of the whole vocabulary's size.
    """
    rows = [torch.arange(len(listed)).repeat_interleave(LISTED)]
    columns = [listed.flatten().cpu()]
    for _, row, content in contents:
        tokens = torch.cat([torch.tensor([content.answer]), content.answer_class])
        rows.append(torch.full((len(tokens),), row))
        columns.append(tokens)
    picked = logits.log_softmax(-1)[torch.cat(rows).to(logits.device), torch.cat(columns).to(logits.device)]
    log_listed, *log_classes = picked.split([len(part) for part in rows])
    return log_listed.view(listed.shape), log_classes


def _sum_by_drill(values: Float[Tensor, " reads"], drills: Sequence[Drill]) -> Float[Tensor, " drills"]:
    reads = torch.tensor([len(drill.listed) for drill in drills])
    drill_of_row = torch.arange(len(drills)).repeat_interleave(reads).to(values.device)
    return values.new_zeros(len(drills)).index_add(0, drill_of_row, values)
