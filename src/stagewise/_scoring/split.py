"""The split: loss = form + content, exactly, in nats.

At each token `y` of the true answer, let `C` be the tokens that keep the answer valid. Then

    form    = -log P(C)             the cost of leaving the valid answers
    content = -log P(y) / P(C)      the loss under decoding that cannot leave them

Where a valid answer may end, every token outside `C` means "stop", so all tokens are valid: form is zero,
and the whole term is content. It is -log P(y) for an answer that goes on, and -log (1 - P(C)) for one that
stops there.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

STOP = -1


def split_tokens(
    logits: Float[Tensor, "reads vocabulary"],
    rows: Int[Tensor, " pairs"],
    tokens: Int[Tensor, " pairs"],
    may_end: Bool[Tensor, " reads"],
    target: Int[Tensor, " reads"],
) -> tuple[Float[Tensor, " reads"], Float[Tensor, " reads"]]:
    """Form and content at each position, whose `C` is given as (row, token) pairs.

    A `target` of `STOP` says that the answer ends there.
    """
    log_p = logits.log_softmax(-1)
    valid = log_p[rows, tokens]
    peak = torch.full_like(log_p[:, 0], -torch.inf).scatter_reduce(0, rows, valid, "amax")
    inside = peak + torch.zeros_like(peak).index_add(0, rows, (valid - peak[rows]).exp()).log()
    chosen = log_p.gather(-1, target.clamp(min=0)[:, None])[:, 0]
    chosen = torch.where(target == STOP, torch.log1p(-inside.exp()), chosen)
    # Where P(C) is near 1 that difference has no digits left, so 1 - P(C) is summed over its own tokens.
    close = (target == STOP) & (inside > -0.1)
    log_p[rows, tokens] = -torch.inf
    chosen[close] = log_p[close].logsumexp(-1)
    allowed = torch.where(may_end, 0, inside)
    return -allowed, allowed - chosen


def any_of(
    form: Float[np.ndarray, " answers"],
    content: Float[np.ndarray, " answers"],
    firsts: Int[np.ndarray, " facts"],
) -> tuple[Float[np.ndarray, " facts"], Float[np.ndarray, " facts"]]:
    """Add the probabilities of each fact's right answers, which lie together from its entry in `firsts`."""
    loss = -np.logaddexp.reduceat(-(form + content), firsts)
    content = -np.logaddexp.reduceat(-content, firsts)
    return (loss - content).clip(min=0), content.clip(min=0)
