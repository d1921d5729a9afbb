"""The heads of several runs on one set of prompts: the loss's gradient, and the outputs h and g."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from stagewise._paper.theory.data import Prompts, World
from stagewise._paper.theory.heads import ClusterHead, Outputs, TokenHead
from stagewise._paper.theory.settings import Setting

# Two blocks of size d, or one of size 2d.
Blocks = Float[Tensor, "blocks seeds settings size size"]


class Network:
    """`worlds` and `prompts` go by seed. `like` gives the device and the precision."""

    def __init__(
        self, settings: Sequence[Setting], worlds: Sequence[World], prompts: Sequence[Prompts], like: Tensor
    ) -> None:
        first, softmax = settings[0], settings[0].attention == "softmax"
        self.d, self.full = first.d, first.weights == "full"
        y = torch.stack([p.y for p in prompts]).to(like)
        self.y = y[:, :, -1:].contiguous()
        self.heads: list[TokenHead | ClusterHead]
        if self.full:
            x = torch.stack([p.tokens(world, first) for p, world in zip(prompts, worlds, strict=True)]).to(like)
            self.whole = TokenHead(x, y, softmax)
            self.heads = [self.whole]
            self.rotation = torch.stack([world.rotation for world in worlds]).to(like)
            self.z = torch.stack([world.q_tokens(first)[:1] for world in worlds]).to(like)
        elif own := [p.q for p in prompts if p.q is not None]:
            self.heads = [TokenHead(torch.stack(part).to(like), y, softmax) for part in ([p.p for p in prompts], own)]
        else:
            tokens = torch.stack([torch.stack([world.q_tokens(s) for s in settings]) for world in worlds]).to(like)
            self.heads = [
                TokenHead(torch.stack([p.p for p in prompts]).to(like), y, softmax),
                ClusterHead(tokens, torch.stack([p.cluster for p in prompts]), softmax),
            ]

    def gradient(self, weights: Blocks) -> Blocks:
        """The gradient of the mean logistic loss of f, which is half the sum of the heads' outputs."""
        outputs = [head(block) for head, block in zip(self.heads, weights, strict=True)]
        against = self.y * -0.5
        slopes = (sum(outputs[1:], outputs[0]) * against).sigmoid_().mul_(against / self.y.shape[1])
        return torch.stack([head.gradient(slopes) for head in self.heads])

    def outputs(self, weights: Blocks) -> tuple[Outputs, Outputs]:
        """h and g. A full U has no such parts, so there the query's other part is set to its mean."""
        if not self.full:
            return self.heads[0](weights[0]), self.heads[1](weights[1])
        p, q = (self.whole.queries @ self.rotation).split(self.d, -1)
        only_p, only_q = torch.cat([p, self.z.expand_as(q)], -1), torch.cat([0 * p, q], -1)
        return self.whole(weights[0], only_p @ self.rotation.mT), self.whole(weights[0], only_q @ self.rotation.mT)

    def matrix(self, weights: Blocks) -> Float[Tensor, "seeds settings both both"]:
        """U, in the basis where P comes first and Q second."""
        if self.full:
            return self.rotation.mT[:, None] @ weights[0] @ self.rotation[:, None]
        w, v = weights
        return torch.cat([torch.cat([w, 0 * w], -1), torch.cat([0 * v, v], -1)], -2)
