"""The two-part tokens, and everything else that a seed decides.

A token has a label y = ±1. Its elementary part P is Gaussian noise, moved by a margin along y w. Its specialized part Q
is z for a positive token, and z - ζ or z + ζ for a negative one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from stagewise._errors import require_at_least
from stagewise._paper.theory.settings import Setting

# Q's three clusters, z + k ζ for these k, and their labels.
CLUSTERS = (0, -1, 1)
LABELS = (1, -1, -1)
# Every entry of ζ in the authors' notebook, where each token has its own z ~ N(0, I).
NOTEBOOK_ZETA = 0.5

# A seed has a random stream for each of these.
_WORLD_STREAM = 0
_PROMPT_STREAM = 1
_NOISE_STREAM = 2


@dataclass(frozen=True)
class World:
    """A seed's directions: unit vectors along w, z and ζ, and the basis in which a full U sees the tokens."""

    w: Tensor
    z: Tensor
    zeta: Tensor
    rotation: Tensor

    def q_centres(self, setting: Setting) -> Float[Tensor, "3 d"]:
        """Return the centre of each of Q's clusters, or zeros if the tokens hold P alone."""
        if setting.tokens == "notebook":
            centres = torch.stack([torch.full_like(self.z, k * NOTEBOOK_ZETA) for k in CLUSTERS])
        else:
            centres = torch.stack([setting.u * self.z + k * setting.r * self.zeta for k in CLUSTERS])
        return 0 * centres if setting.parts == "p" else centres


def draw_world(d: int, seed: int) -> World:
    """Draw the directions for parts of `d` dimensions. z and ζ are orthogonal."""
    rng = np.random.default_rng([seed, _WORLD_STREAM])
    p_basis = _random_basis(rng, d)
    q_basis = _random_basis(rng, d)
    rotation = _random_basis(rng, 2 * d)
    return World(w=p_basis[:, 0], z=q_basis[:, 0], zeta=q_basis[:, 1], rotation=rotation)


def _random_basis(rng: np.random.Generator, size: int) -> Tensor:
    """Draw a matrix with orthonormal columns."""
    return torch.from_numpy(np.linalg.qr(rng.standard_normal((size, size))).Q)


@dataclass(frozen=True)
class Prompts:
    """A set of prompts. A prompt's last token is its query.

    Attributes:
        p: Each token's P part.
        cluster: The index of each token's Q cluster.
        q: Each token's Q part, or None if that is simply its cluster's centre.
    """

    p: Float[Tensor, "prompts length d"]
    cluster: Int[Tensor, "prompts length"]
    q: Float[Tensor, "prompts length d"] | None = None

    @property
    def labels(self) -> Float[Tensor, "prompts length"]:
        """Each token's label, ±1."""
        return torch.tensor(LABELS, dtype=self.p.dtype)[self.cluster]

    def tokens(self, world: World, setting: Setting) -> Float[Tensor, "prompts length both"]:
        """Return both parts side by side, in the basis that the weights see."""
        q = world.q_centres(setting)[self.cluster] if self.q is None else self.q
        tokens = torch.cat([self.p, q], -1)
        if setting.weights == "full":
            return tokens @ world.rotation.T
        return tokens


def draw_prompts(world: World, setting: Setting, seed: int, *, fresh: bool) -> Prompts:
    """Draw the prompts that a seed trains on, or the `fresh` ones that it is probed on."""
    rng = np.random.default_rng([seed, _PROMPT_STREAM, fresh])
    count = setting.test_prompts if fresh else setting.prompts
    shape = (count, setting.prompt_length)

    noise = torch.from_numpy(rng.standard_normal((*shape, setting.d))) / setting.p_precision
    labels = (noise @ world.w).sign()
    p = labels[..., None] * setting.margin * world.w / setting.p_precision + noise
    if setting.parts == "q":
        p = 0 * p

    negative_cluster = torch.from_numpy(rng.integers(1, len(CLUSTERS), shape))
    cluster = torch.where(labels > 0, 0, negative_cluster)
    if setting.tokens != "notebook":
        return Prompts(p, cluster)

    z = torch.from_numpy(rng.standard_normal(noise.shape))
    if setting.parts == "p":
        z = 0 * z
    return Prompts(p, cluster, q=z + world.q_centres(setting)[cluster])


def theory_prompts(
    seed: int = 0, *, fresh: bool = False, **parameters: Any
) -> tuple[Float[Tensor, "prompts rows length"], Float[Tensor, " prompts"]]:
    """Return the prompt matrices that `theory` trains on with this seed, and the labels of their queries.

    A matrix has a column for each token: P, then Q, then the label, which is 0 for the query. It is float64.

    Args:
        seed: The seed of the run whose prompts are wanted.
        fresh: Return the fresh prompts that the run is probed on, in place of those that it trains on.
        **parameters: The model's parameters, as `theory` takes them. docs/theory.md lists them.
    """
    require_at_least("seed", seed, 0)
    setting = Setting(**parameters)
    world = draw_world(setting.d, seed)
    prompts = draw_prompts(world, setting, seed, fresh=fresh)
    labelled_tokens = torch.cat([prompts.tokens(world, setting), prompts.labels[..., None]], -1)
    matrices = labelled_tokens.mT.contiguous()
    matrices[:, -1, -1] = 0
    return matrices, prompts.labels[:, -1]


def normals(seed: int, shape: tuple[int, ...], block: int) -> Iterator[np.ndarray]:
    """Yield standard normal draws, `block` at a time: the first for the initial weights, then one for each step."""
    rng = np.random.default_rng([seed, _NOISE_STREAM])
    while True:
        yield rng.standard_normal((block, *shape), np.float32)
