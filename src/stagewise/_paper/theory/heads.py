"""Attention's output and its gradient in closed form, for many seeds and settings at once.

Runs with one seed share their prompts, so the settings become the rows of a matrix product. A head's
`gradient` refers to its latest call.
"""

from importlib.util import find_spec

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from stagewise._paper.theory.data import LABELS

# Numba is an extra, and only makes a CPU faster.
COMPILED = find_spec("numba") is not None
Weights = Float[Tensor, "seeds settings d d"]
Outputs = Float[Tensor, "seeds prompts settings"]


class TokenHead:
    """Attention over tokens that all differ: P, the notebook's Q, or whole tokens under a full U.

    With a = W x_q, the gradient of the output is m x_qᵀ, where m = (1/L) Σ y_i [x_i·a > 0] x_i under ReLU
    and m = Σ p_i (y_i - output) x_i under softmax. Under ReLU the output is m·a.
    """

    def __init__(
        self, x: Float[Tensor, "seeds prompts length d"], y: Float[Tensor, "seeds prompts length"], softmax: bool
    ) -> None:
        self.softmax = softmax
        self.queries = x[:, :, -1].contiguous()
        self.keys = x.flatten(0, 1).mT.contiguous()
        self.labels = y.flatten(0, 1)[:, None].clone()
        self.labels[..., -1] = 0
        self.shares = self.labels / x.shape[2]

    def __call__(self, weights: Weights, queries: Float[Tensor, "seeds prompts d"] | None = None) -> Outputs:
        seeds, settings, d, _ = weights.shape
        a = ((self.queries if queries is None else queries) @ weights.flatten(1, 2).mT).view(-1, settings, d)
        if self.softmax:
            scores = torch.bmm(a, self.keys)
            scores[..., -1] = -torch.inf
            # Weights below e^-60 change no sum, and would be slow denormal numbers.
            p = scores.sub_(scores.amax(-1, keepdim=True)).clamp_(min=-60).softmax(-1)
            outputs = torch.bmm(p, self.labels.mT)
            self.m = torch.bmm(p.mul_(self.labels - outputs), self.keys.mT)
        elif a.is_cpu and COMPILED:
            from stagewise._paper.theory.kernel import active_sums

            self.m, outputs = torch.empty_like(a), a.new_empty(a.shape[:2])
            active_sums(a.numpy(), self.keys.numpy(), self.shares.numpy()[:, 0], self.m.numpy(), outputs.numpy())
        else:
            self.m = torch.bmm(torch.bmm(a, self.keys).gt_(0).mul_(self.shares), self.keys.mT)
            outputs = (self.m * a).sum(-1)
        return outputs.view(seeds, -1, settings)

    def gradient(self, slopes: Outputs) -> Weights:
        """The gradient of Σ slopes · outputs."""
        seeds, prompts, settings = slopes.shape
        weighted = self.m.view(seeds, prompts, settings, -1) * slopes[..., None]
        return (weighted.flatten(2).mT @ self.queries).unflatten(1, (settings, -1))


class ClusterHead:
    """Attention over Q. It has three distinct tokens, so a prompt is three counts and its query's cluster."""

    def __init__(
        self, tokens: Float[Tensor, "seeds settings 3 d"], cluster: Int[Tensor, "seeds prompts length"], softmax: bool
    ) -> None:
        self.tokens, self.softmax = tokens, softmax
        each = one_hot(cluster, 3).to(tokens)
        self.counts, self.query = each[:, :, :-1].sum(2), each[:, :, -1].contiguous()
        self.labels = torch.tensor(LABELS).to(tokens)
        # Under ReLU, the weight that each (key, query) pair's score has in each prompt's output.
        self.pairs = ((self.counts * self.labels / cluster.shape[2])[..., None] * self.query[:, :, None]).flatten(2)

    def __call__(self, weights: Weights) -> Outputs:
        self.scores = self.tokens @ weights @ self.tokens.mT
        if not self.softmax:
            return self.pairs @ self.scores.relu().flatten(2).mT
        p = (torch.einsum("bskq,bnq->bnsk", self.scores, self.query) + self.counts.log()[:, :, None]).softmax(-1)
        outputs = p @ self.labels
        self.by_score = p * (self.labels - outputs[..., None])
        return outputs

    def gradient(self, slopes: Outputs) -> Weights:
        if self.softmax:
            by_score = torch.einsum("bnsk,bnq->bskq", self.by_score * slopes[..., None], self.query)
        else:
            by_score = (slopes.mT @ self.pairs).view_as(self.scores) * (self.scores > 0)
        return self.tokens.mT @ by_score @ self.tokens
