"""The two-part tokens, and everything else that a seed decides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from stagewise._errors import require_at_least
from stagewise._paper.theory.settings import Setting, make_setting

# Q's three clusters, z + k ζ for these k, and their labels.
CLUSTERS = (0, -1, 1)
LABELS = (1, -1, -1)
# Every entry of ζ in the authors' notebook, where each token has its own z ~ N(0, I).
NOTEBOOK_ZETA = 0.5


@dataclass(frozen=True)
class World:
    """Unit vectors along w, z and ζ, and the basis in which a full U sees the tokens."""

    w: Tensor
    z: Tensor
    zeta: Tensor
    rotation: Tensor

    def q_tokens(self, setting: Setting) -> Float[Tensor, "3 d"]:
        """The centre of each cluster."""
        if setting.tokens == "notebook":
            tokens = torch.stack([torch.full_like(self.z, k * NOTEBOOK_ZETA) for k in CLUSTERS])
        else:
            tokens = torch.stack([setting.u * self.z + k * setting.r * self.zeta for k in CLUSTERS])
        return tokens * (setting.parts != "p")


def draw_world(d: int, seed: int) -> World:
    rng = np.random.default_rng([seed, 0])
    p, q, rotation = (torch.from_numpy(np.linalg.qr(rng.standard_normal((n, n))).Q) for n in (d, d, 2 * d))
    return World(p[:, 0], q[:, 0], q[:, 1], rotation)


@dataclass(frozen=True)
class Prompts:
    """Each token's P part, and the index of its Q cluster. A prompt's last token is its query.

    `q` is each token's Q part, where that is not simply its cluster's centre.
    """

    p: Float[Tensor, "prompts length d"]
    cluster: Int[Tensor, "prompts length"]
    q: Float[Tensor, "prompts length d"] | None = None

    @property
    def y(self) -> Float[Tensor, "prompts length"]:
        return torch.tensor(LABELS, dtype=self.p.dtype)[self.cluster]

    def tokens(self, world: World, setting: Setting) -> Float[Tensor, "prompts length both"]:
        """Both parts side by side, in the basis that the weights see."""
        x = torch.cat([self.p, world.q_tokens(setting)[self.cluster] if self.q is None else self.q], -1)
        return x @ world.rotation.T if setting.weights == "full" else x


def draw(world: World, setting: Setting, seed: int, fresh: bool) -> Prompts:
    rng = np.random.default_rng([seed, 1, fresh])
    shape = (setting.test_prompts if fresh else setting.prompts, setting.prompt_length)
    e = torch.from_numpy(rng.standard_normal((*shape, setting.d))) / setting.p_precision
    y = (e @ world.w).sign()
    p = y[..., None] * setting.margin * world.w / setting.p_precision + e
    cluster, q = torch.where(y > 0, 0, torch.from_numpy(rng.integers(1, 3, shape))), None
    if setting.tokens == "notebook":
        z = torch.from_numpy(rng.standard_normal(e.shape)) * (setting.parts != "p")
        q = z + world.q_tokens(setting)[cluster]
    return Prompts(p * (setting.parts != "q"), cluster, q)


def theory_prompts(
    seed: int = 0, *, fresh: bool = False, **parameters: Any
) -> tuple[Float[Tensor, "prompts rows length"], Float[Tensor, " prompts"]]:
    """The prompt matrices that `theory` trains on with this seed, or the `fresh` ones, and the queries' labels.

    A matrix has a column for each token: P, then Q, then the label, which is 0 for the query. It is float64.
    """
    require_at_least("seed", seed, 0)
    setting = make_setting(parameters)
    world = draw_world(setting.d, seed)
    prompts = draw(world, setting, seed, fresh)
    matrix = torch.cat([prompts.tokens(world, setting), prompts.y[..., None]], -1).mT.contiguous()
    matrix[:, -1, -1] = 0
    return matrix, prompts.y[:, -1]


def normals(seed: int, shape: tuple[int, ...], block: int) -> Iterator[np.ndarray]:
    """Standard normal draws, `block` at a time: the first for the initial weights, then one for each step."""
    rng = np.random.default_rng([seed, 2])
    while True:
        yield rng.standard_normal((block, *shape), np.float32)
