"""The loss of teaching, at each position that is read, in nats.

    held    = KL(target || model)       over its likeliest tokens, the kind's class `C` as one, and all others as one
    content = -log P(y) / P(C)          as in the split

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


class Content(NamedTuple):
    """Of the tokens in `kind`, which together should have the probability `mass`, the `answer` is right."""

    kind: Int[Tensor, " members"]
    mass: float
    answer: int
    weight: float


class Drill(NamedTuple):
    """A text, with a target after each of its last few tokens. Any `content` is at the first of those."""

    tokens: Tokens
    listed: Int[Tensor, "reads listed"]
    target: Float[Tensor, "reads listed"]
    weight: float = 1
    content: Content | None = None

    @property
    def query(self) -> Query:
        return Query(self.tokens, len(self.listed))


def copying(context: Tokens, reply: Tokens) -> Drill:
    """Plain training on the reply."""
    target = torch.eye(1, LISTED).expand(len(reply), -1)
    return Drill(context + reply[:-1], torch.tensor(reply)[:, None].expand(-1, LISTED), target)


def losses(drills: Sequence[Drill], logits: Float[Tensor, "reads vocabulary"]) -> Float[Tensor, " drills"]:
    device, sizes = logits.device, torch.tensor([len(drill.listed) for drill in drills])
    listed = torch.cat([drill.listed for drill in drills]).to(device)
    target = torch.cat([drill.target for drill in drills]).to(device)
    firsts = (sizes.cumsum(0) - sizes).tolist()
    pooled = [(n, firsts[n], drill.content) for n, drill in enumerate(drills) if drill.content]
    # All that is needed of the vocabulary is picked at once, since each picking fills a gradient of its whole size.
    rows = [
        torch.arange(len(listed)).repeat_interleave(LISTED),
        *(torch.full((len(c.kind) + 1,), r) for _, r, c in pooled),
    ]
    columns = [listed.flatten().cpu(), *(torch.cat([torch.tensor([c.answer]), c.kind]) for _, _, c in pooled)]
    picked = logits.log_softmax(-1)[torch.cat(rows).to(device), torch.cat(columns).to(device)]
    own, *kinds = picked.split([len(part) for part in rows])
    own = own.view_as(target)
    held = (torch.xlogy(target, target) - target * own).sum(-1)
    rest_target, rest = 1 - target.sum(-1), 1 - (own.exp() * (target > 0)).sum(-1)
    content = logits.new_zeros(len(drills))
    for (n, row, wanted), log_p in zip(pooled, kinds, strict=True):
        inside, mass = log_p[1:].logsumexp(0), logits.new_tensor(wanted.mass)
        held[row] += torch.xlogy(mass, mass) - mass * inside
        rest_target[row] -= mass
        rest[row] -= inside.exp()
        content[n] = wanted.weight * (inside - log_p[0])
    rest_target = rest_target.clamp(min=0)
    held = held + torch.xlogy(rest_target, rest_target) - rest_target * rest.clamp(min=1e-6).log()
    owners = torch.arange(len(drills)).repeat_interleave(sizes).to(device)
    weights = logits.new_tensor([drill.weight for drill in drills])
    return content + weights * torch.zeros_like(content).index_add(0, owners, held)
