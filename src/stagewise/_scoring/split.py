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

# The target that says that an answer ends.
STOP = -1
# Above this log P(C), 1 - P(C) is too small to be had by subtraction.
NEARLY_CERTAIN = -0.1


def split_tokens(
    logits: Float[Tensor, "reads vocabulary"],
    rows: Int[Tensor, " pairs"],
    tokens: Int[Tensor, " pairs"],
    may_end: Bool[Tensor, " reads"],
    target: Int[Tensor, " reads"],
) -> tuple[Float[Tensor, " reads"], Float[Tensor, " reads"]]:
    """Return the form loss and the content loss at each position that is read.

    Each position's `C` is given as pairs of `rows` and `tokens`. `may_end` says where a valid answer may end, and a
    `target` of `STOP` says that the true one does.
    """
    log_p = logits.log_softmax(-1)
    log_p_valid = _logsumexp_by_row(log_p[rows, tokens], rows, reads=len(log_p))

    stops = target == STOP
    log_p_token = log_p.gather(-1, target.clamp(min=0)[:, None])[:, 0]
    log_p_stop = torch.log1p(-log_p_valid.exp())
    log_p_target = torch.where(stops, log_p_stop, log_p_token)

    # Where P(C) is near 1 that difference has no digits left, so 1 - P(C) is summed over its own tokens.
    imprecise = stops & (log_p_valid > NEARLY_CERTAIN)
    log_p[rows, tokens] = -torch.inf
    log_p_target[imprecise] = log_p[imprecise].logsumexp(-1)

    log_p_allowed = torch.where(may_end, 0, log_p_valid)
    form = -log_p_allowed
    content = log_p_allowed - log_p_target
    return form, content


def _logsumexp_by_row(
    values: Float[Tensor, " pairs"], rows: Int[Tensor, " pairs"], reads: int
) -> Float[Tensor, " reads"]:
    """Return the log of the sum of the exponentials of each row's values. A row with none gets minus infinity."""
    peaks = values.new_full((reads,), -torch.inf).scatter_reduce(0, rows, values, "amax")
    sums = torch.zeros_like(peaks).index_add(0, rows, (values - peaks[rows]).exp())
    return peaks + sums.log()


def any_of(
    form: Float[np.ndarray, " answers"],
    content: Float[np.ndarray, " answers"],
    firsts: Int[np.ndarray, " facts"],
) -> tuple[Float[np.ndarray, " facts"], Float[np.ndarray, " facts"]]:
    """Return each fact's form loss and content loss, by adding the probabilities of its right answers.

    A fact's answers lie together, from its entry in `firsts`.
    """
    fact_loss = -np.logaddexp.reduceat(-(form + content), firsts)
    fact_content = -np.logaddexp.reduceat(-content, firsts)
    fact_form = fact_loss - fact_content
    return fact_form.clip(min=0), fact_content.clip(min=0)
