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
# Relative to a prompt's highest score. Weights below e^-60 change no sum, and would be slow denormal numbers.
LEAST_SCORE = -60

Weights = Float[Tensor, "seeds settings d d"]
Outputs = Float[Tensor, "seeds prompts settings"]
# A vector for each setting and each prompt of each seed.
_Vectors = Float[Tensor, "all_prompts settings d"]


class TokenHead:
    """Attention over tokens that all differ: P, the notebook's Q, or whole tokens under a full U.

    A prompt has L tokens x_i with labels y_i, and the query x_q. With the projected query a = W x_q, the gradient of
    the output is m x_qᵀ. The key sum m is (1/L) Σ y_i [x_i·a > 0] x_i under ReLU, and Σ p_i (y_i - output) x_i under
    softmax, whose weights are p_i. Under ReLU the output is m·a.
    """

    def __init__(
        self,
        tokens: Float[Tensor, "seeds prompts length d"],
        labels: Float[Tensor, "seeds prompts length"],
        softmax: bool,
    ) -> None:
        self.softmax = softmax
        self.queries = tokens[:, :, -1].contiguous()
        self.keys = tokens.flatten(0, 1).mT.contiguous()
        self.labels = labels.flatten(0, 1)[:, None].clone()
        self.labels[..., -1] = 0  # a query does not see its own label
        self.labels_over_length = self.labels / tokens.shape[2]

    def __call__(self, weights: Weights, queries: Float[Tensor, "seeds prompts d"] | None = None) -> Outputs:
        """Return each prompt's output under each setting's weights, for its own query unless others are given."""
        if queries is None:
            queries = self.queries
        seeds, settings, d, _ = weights.shape
        projected = (queries @ weights.flatten(1, 2).mT).view(-1, settings, d)
        if self.softmax:
            outputs, self._key_sums = self._softmax(projected)
        elif projected.is_cpu and COMPILED:
            outputs, self._key_sums = self._compiled_relu(projected)
        else:
            outputs, self._key_sums = self._relu(projected)
        return outputs.view(seeds, -1, settings)

    def _softmax(self, projected: _Vectors) -> tuple[Tensor, _Vectors]:
        """Return the outputs and the key sums under softmax."""
        scores = torch.bmm(projected, self.keys)
        scores[..., -1] = -torch.inf
        scores -= scores.amax(-1, keepdim=True)
        attention = scores.clamp_(min=LEAST_SCORE).softmax(-1)
        outputs = torch.bmm(attention, self.labels.mT)
        key_weights = attention.mul_(self.labels - outputs)
        return outputs, torch.bmm(key_weights, self.keys.mT)

    def _relu(self, projected: _Vectors) -> tuple[Tensor, _Vectors]:
        """Return the outputs and the key sums under ReLU."""
        is_active = torch.bmm(projected, self.keys).gt_(0)
        key_weights = is_active.mul_(self.labels_over_length)
        key_sums = torch.bmm(key_weights, self.keys.mT)
        return (key_sums * projected).sum(-1), key_sums

    def _compiled_relu(self, projected: _Vectors) -> tuple[Tensor, _Vectors]:
        """Return what `_relu` does, from the compiled kernel."""
        from stagewise._paper.theory.kernel import active_sums, use_threads

        # One run is too little work to share out, and on a busy machine threads would only wait for each other.
        runs = len(self.queries) * projected.shape[1]
        use_threads(torch.get_num_threads() if runs > 1 else 1)
        key_sums = torch.empty_like(projected)
        outputs = projected.new_empty(projected.shape[:2])
        labels = self.labels_over_length.numpy()[:, 0]
        active_sums(projected.numpy(), self.keys.numpy(), labels, key_sums.numpy(), outputs.numpy())
        return outputs, key_sums

    def gradient(self, slopes: Outputs) -> Weights:
        """Return the gradient of Σ slopes · outputs with respect to the weights."""
        seeds, prompts, settings = slopes.shape
        weighted = self._key_sums.view(seeds, prompts, settings, -1) * slopes[..., None]
        return (weighted.flatten(2).mT @ self.queries).unflatten(1, (settings, -1))


class ClusterHead:
    """Attention over Q. It has three distinct tokens, so a prompt is three counts and its query's cluster.

    In the einsums, b is the seed, n the prompt, s the setting, k the key's cluster and q the query's.
    """

    def __init__(
        self, centres: Float[Tensor, "seeds settings 3 d"], cluster: Int[Tensor, "seeds prompts length"], softmax: bool
    ) -> None:
        self.centres = centres
        self.softmax = softmax
        self.labels = torch.tensor(LABELS).to(centres)
        membership = one_hot(cluster, len(LABELS)).to(centres)
        self.key_counts = membership[:, :, :-1].sum(2)
        self.query_cluster = membership[:, :, -1].contiguous()
        # Under ReLU, the weight that each (key, query) pair's score has in each prompt's output.
        key_weights = self.key_counts * self.labels / cluster.shape[2]
        self.pair_weights = (key_weights[..., None] * self.query_cluster[:, :, None]).flatten(2)

    def __call__(self, weights: Weights) -> Outputs:
        """Return each prompt's output under each setting's weights."""
        self._pair_scores = self.centres @ weights @ self.centres.mT
        if not self.softmax:
            return self.pair_weights @ self._pair_scores.relu().flatten(2).mT
        scores = torch.einsum("bskq,bnq->bnsk", self._pair_scores, self.query_cluster)
        attention = (scores + self.key_counts.log()[:, :, None]).softmax(-1)
        outputs = attention @ self.labels
        self._score_gradients = attention * (self.labels - outputs[..., None])
        return outputs

    def gradient(self, slopes: Outputs) -> Weights:
        """Return the gradient of Σ slopes · outputs with respect to the weights."""
        if self.softmax:
            weighted = self._score_gradients * slopes[..., None]
            pair_gradients = torch.einsum("bnsk,bnq->bskq", weighted, self.query_cluster)
        else:
            is_active = self._pair_scores > 0
            pair_gradients = (slopes.mT @ self.pair_weights).view_as(self._pair_scores) * is_active
        return self.centres.mT @ pair_gradients @ self.centres
