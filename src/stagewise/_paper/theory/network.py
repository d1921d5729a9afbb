"""The heads of several runs on one set of prompts: the loss's gradient, and the outputs h and g."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from stagewise._paper.theory.data import Prompts, World
from stagewise._paper.theory.heads import ClusterHead, Outputs, TokenHead
from stagewise._paper.theory.settings import Setting

# Two blocks of size d, which are W and V, or one of size 2d, which is a full U.
Blocks = Float[Tensor, "blocks seeds settings size size"]
Matrices = Float[Tensor, "seeds settings both both"]


class Network(ABC):
    """The model on fixed prompts, with a head for each block of its weights.

    Attributes:
        query_labels: The label that each prompt should be given.
        shape: The shape of one run's weights.
    """

    def __init__(
        self,
        heads: Sequence[TokenHead | ClusterHead],
        labels: Float[Tensor, "seeds prompts length"],
        block_size: int,
    ) -> None:
        self.heads = heads
        self.query_labels = labels[:, :, -1:].contiguous()
        self.shape = (len(heads), block_size, block_size)

    def gradient(self, weights: Blocks) -> Blocks:
        """Return the gradient of the mean logistic loss of f, which is half the sum of the heads' outputs.

        With the label y, a prompt's loss is softplus(-y f). Its slope in a head's output is (-y / 2) σ(-y f).
        """
        first_output, *other_outputs = [head(block) for head, block in zip(self.heads, weights, strict=True)]
        summed = sum(other_outputs, first_output)
        minus_half_y = self.query_labels * -0.5
        prompt_count = self.query_labels.shape[1]
        slopes = (summed * minus_half_y).sigmoid_().mul_(minus_half_y / prompt_count)
        return torch.stack([head.gradient(slopes) for head in self.heads])

    @abstractmethod
    def outputs(self, weights: Blocks) -> tuple[Outputs, Outputs]:
        """Return h and g, the outputs on the parts P and Q."""

    @abstractmethod
    def matrix(self, weights: Blocks) -> Matrices:
        """Return U, in the basis where P comes first and Q second."""


class _BlockNetwork(Network):
    """The model with U = diag(W, V)."""

    def __init__(
        self, settings: Sequence[Setting], worlds: Sequence[World], prompts: Sequence[Prompts], like: Tensor
    ) -> None:
        softmax = settings[0].attention == "softmax"
        labels = torch.stack([of_seed.labels for of_seed in prompts]).to(like)
        p_head = TokenHead(torch.stack([of_seed.p for of_seed in prompts]).to(like), labels, softmax)

        q_parts = [of_seed.q for of_seed in prompts if of_seed.q is not None]
        q_head: TokenHead | ClusterHead
        if q_parts:
            q_head = TokenHead(torch.stack(q_parts).to(like), labels, softmax)
        else:
            centres = [torch.stack([world.q_centres(setting) for setting in settings]) for world in worlds]
            clusters = torch.stack([of_seed.cluster for of_seed in prompts])
            q_head = ClusterHead(torch.stack(centres).to(like), clusters, softmax)
        super().__init__([p_head, q_head], labels, settings[0].d)

    def outputs(self, weights: Blocks) -> tuple[Outputs, Outputs]:
        p_head, q_head = self.heads
        w, v = weights
        return p_head(w), q_head(v)

    def matrix(self, weights: Blocks) -> Matrices:
        w, v = weights
        top = torch.cat([w, 0 * w], -1)
        bottom = torch.cat([0 * v, v], -1)
        return torch.cat([top, bottom], -2)


class _FullNetwork(Network):
    """The model with one full U, which sees whole tokens in a rotated basis."""

    def __init__(self, setting: Setting, worlds: Sequence[World], prompts: Sequence[Prompts], like: Tensor) -> None:
        labels = torch.stack([of_seed.labels for of_seed in prompts]).to(like)
        tokens = torch.stack([of_seed.tokens(world, setting) for of_seed, world in zip(prompts, worlds, strict=True)])
        self.head = TokenHead(tokens.to(like), labels, softmax=setting.attention == "softmax")
        self.d = setting.d
        self.rotation = torch.stack([world.rotation for world in worlds]).to(like)
        self.mean_q = torch.stack([world.q_centres(setting)[:1] for world in worlds]).to(like)
        super().__init__([self.head], labels, 2 * setting.d)

    def outputs(self, weights: Blocks) -> tuple[Outputs, Outputs]:
        """Return h and g. A full U has no such parts, so the query's other part is set to its mean."""
        (u,) = weights
        p, q = (self.head.queries @ self.rotation).split(self.d, -1)
        only_p = torch.cat([p, self.mean_q.expand_as(q)], -1)
        only_q = torch.cat([0 * p, q], -1)
        return self.head(u, only_p @ self.rotation.mT), self.head(u, only_q @ self.rotation.mT)

    def matrix(self, weights: Blocks) -> Matrices:
        (u,) = weights
        return self.rotation.mT[:, None] @ u @ self.rotation[:, None]


def make_network(
    settings: Sequence[Setting], worlds: Sequence[World], prompts: Sequence[Prompts], like: Tensor
) -> Network:
    """Return the network for settings of one shape.

    `worlds` and `prompts` go by seed. `like` gives the device and the precision.
    """
    if settings[0].weights == "full":
        return _FullNetwork(settings[0], worlds, prompts, like)
    return _BlockNetwork(settings, worlds, prompts, like)
