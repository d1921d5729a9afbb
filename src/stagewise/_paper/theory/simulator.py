"""Noisy gradient descent for many seeds and settings at once, with the weights kept as signal plus noise.

    signal <- (1 - ηλ) signal - η ∇        from 0
    noise  <- (1 - ηλ) noise  - η ξ        from the first weights

Adam's step is linear in ∇ + ξ once its denominator is given, so it splits in the same way.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from stagewise._paper.theory.data import draw, draw_world, normals
from stagewise._paper.theory.network import Blocks, Network
from stagewise._paper.theory.settings import Setting

BETAS, EPSILON = (0.9, 0.999), 1e-8


def shape_of(setting: Setting) -> Hashable:
    """Settings of equal shape can share a simulator."""
    same = replace(setting, schedule="annealed", lr1=0, lr2=0, switch=1, decay=0, noise=0, init=0)
    return same if setting.weights == "full" or setting.tokens == "notebook" else replace(same, u=1, r=0)


class Simulator:
    """Trains every one of the `settings`, which have one shape, with every one of the `seeds`."""

    def __init__(self, settings: Sequence[Setting], seeds: Sequence[int], like: Tensor) -> None:
        self.settings, self.seeds, self.like, self.step = settings, seeds, like, 0
        first = settings[0]
        self.worlds = [draw_world(first.d, seed) for seed in seeds]
        prompts = [draw(world, first, seed, False) for world, seed in zip(self.worlds, seeds, strict=True)]
        self.network = Network(settings, self.worlds, prompts, like)
        self._normals = self._draws((1, 2 * first.d, 2 * first.d) if self.network.full else (2, first.d, first.d))
        self.noise: Blocks = self._each([s.init for s in settings]) * next(self._normals)
        self.signal: Blocks = torch.zeros_like(self.noise)
        self._moments = self.noise.new_zeros(3, *self.noise.shape) if first.optimizer == "adam" else None
        self._tau, self._switches = self._each([s.noise for s in settings]), {0, *(s.switch for s in settings)}

    @property
    def weights(self) -> Blocks:
        return self.signal + self.noise

    def _each(self, values: Sequence[float]) -> Tensor:
        return self.like.new_tensor(values)[:, None, None]

    def _draws(self, shape: tuple[int, ...]) -> Iterator[Tensor]:
        """Each seed has its own stream, so that a run does not depend on what it is batched with."""
        block = max(1, 2**16 // int(np.prod(shape)))
        for arrays in zip(*(normals(seed, shape, block) for seed in self.seeds), strict=True):
            yield from torch.from_numpy(np.stack(arrays, 2)).to(self.like)[:, :, :, None]

    @torch.inference_mode()
    def advance(self, until: int) -> None:
        """Train up to and including the step `until`."""
        while self.step < until:
            if self.step in self._switches:
                self._rate = self._each([s.rates[self.step >= s.switch] for s in self.settings])
                self._keep = 1 - self._rate * self._each([s.decay for s in self.settings])
            self.step += 1
            gradient, xi = self.network.gradient(self.weights), self._tau * next(self._normals)
            if self._moments is not None:
                gradient, xi = self._adam(self._moments, gradient, xi)
            self.signal.mul_(self._keep).addcmul_(self._rate, gradient, value=-1)
            self.noise.mul_(self._keep).addcmul_(self._rate, xi, value=-1)

    def _adam(self, moments: Tensor, gradient: Blocks, xi: Blocks) -> tuple[Blocks, Blocks]:
        of_gradient, of_xi, second = moments
        of_gradient.lerp_(gradient, 1 - BETAS[0])
        of_xi.lerp_(xi, 1 - BETAS[0])
        second.lerp_((gradient + xi).square(), 1 - BETAS[1])
        scale = ((second / (1 - BETAS[1] ** self.step)).sqrt() + EPSILON) * (1 - BETAS[0] ** self.step)
        return of_gradient / scale, of_xi / scale
