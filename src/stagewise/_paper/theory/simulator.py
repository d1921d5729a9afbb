"""Noisy gradient descent for many seeds and settings at once, with the weights kept as signal plus noise.

    signal <- (1 - ηλ) signal - η ∇        from 0
    noise  <- (1 - ηλ) noise  - η ξ        from the first weights

η is the learning rate, λ the decay, ∇ the gradient and ξ the noise that is added to it. Adam's step is linear in ∇ + ξ
once its denominator is given, so it splits in the same way.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from stagewise._paper.theory.data import draw_prompts, draw_world, normals
from stagewise._paper.theory.network import Blocks, make_network
from stagewise._paper.theory.settings import Setting

ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-8
NORMALS_PER_DRAW = 2**16  # about so many are drawn at once for each seed

# These parameters change neither the prompts nor the sort of network.
_TRAINING_PARAMETERS = frozenset({"schedule", "lr1", "lr2", "switch", "decay", "noise", "init"})
# Nor do these, where Q has a head of its own that sees only the clusters' centres.
_CENTRE_PARAMETERS = frozenset({"u", "r"})


def shape_of(setting: Setting) -> Hashable:
    """Return the values that settings must have in common to share a simulator."""
    may_differ = _TRAINING_PARAMETERS
    if setting.weights != "full" and setting.tokens != "notebook":
        may_differ |= _CENTRE_PARAMETERS
    return tuple(value for name, value in sorted(setting) if name not in may_differ)


class _Adam:
    """Adam's running moments, with the first kept apart for the gradient and for its noise."""

    def __init__(self, like: Blocks) -> None:
        self.mean_gradient, self.mean_noise, self.mean_square = like.new_zeros(3, *like.shape)

    def directions(self, gradient: Blocks, noise: Blocks, step: int) -> tuple[Blocks, Blocks]:
        """Update the moments, and return what stands in for the gradient and for its noise in this step."""
        self.mean_gradient.lerp_(gradient, 1 - ADAM_BETA1)
        self.mean_noise.lerp_(noise, 1 - ADAM_BETA1)
        self.mean_square.lerp_((gradient + noise).square(), 1 - ADAM_BETA2)
        unbiased_square = self.mean_square / (1 - ADAM_BETA2**step)
        denominator = (unbiased_square.sqrt() + ADAM_EPSILON) * (1 - ADAM_BETA1**step)
        return self.mean_gradient / denominator, self.mean_noise / denominator


class Simulator:
    """A trainer of every one of the `settings`, which have one shape, with every one of the `seeds`.

    `like` gives the device and the precision.
    """

    def __init__(self, settings: Sequence[Setting], seeds: Sequence[int], like: Tensor) -> None:
        self.settings = settings
        self.seeds = seeds
        self.like = like
        self.step = 0

        shared = settings[0]
        self.worlds = [draw_world(shared.d, seed) for seed in seeds]
        prompts = [
            draw_prompts(world, shared, seed, fresh=False) for world, seed in zip(self.worlds, seeds, strict=True)
        ]
        self.network = make_network(settings, self.worlds, prompts, like)

        self._normals = self._draw_normals()
        self.noise: Blocks = self._by_setting([setting.init for setting in settings]) * next(self._normals)
        self.signal: Blocks = torch.zeros_like(self.noise)
        self._adam = _Adam(self.noise) if shared.optimizer == "adam" else None
        self._noise_scale = self._by_setting([setting.noise for setting in settings])
        self._switches = {setting.switch for setting in settings}
        self._set_rates()

    @property
    def weights(self) -> Blocks:
        """The weights of every run."""
        return self.signal + self.noise

    @torch.inference_mode()
    def advance(self, until: int) -> None:
        """Train up to and including the step `until`."""
        while self.step < until:
            if self.step in self._switches:
                self._set_rates()
            self.step += 1
            gradient = self.network.gradient(self.weights)
            gradient_noise = self._noise_scale * next(self._normals)
            if self._adam is not None:
                gradient, gradient_noise = self._adam.directions(gradient, gradient_noise, self.step)
            self.signal.mul_(self._shrinkage).addcmul_(self._rate, gradient, value=-1)
            self.noise.mul_(self._shrinkage).addcmul_(self._rate, gradient_noise, value=-1)

    def _set_rates(self) -> None:
        """Set each setting's η and 1 - ηλ for the coming steps."""
        self._rate = self._by_setting([rate_after(setting, self.step) for setting in self.settings])
        decay = self._by_setting([setting.decay for setting in self.settings])
        self._shrinkage = 1 - self._rate * decay

    def _by_setting(self, values: Sequence[float]) -> Tensor:
        """Return a value for each setting, in a shape that broadcasts over the weights."""
        return self.like.new_tensor(values)[:, None, None]

    def _draw_normals(self) -> Iterator[Tensor]:
        """Yield standard normal numbers for all the weights, which the settings of one seed share.

        Each seed has its own stream, so that a run does not depend on what it is batched with.
        """
        steps_per_draw = max(1, NORMALS_PER_DRAW // math.prod(self.network.shape))
        streams = [normals(seed, self.network.shape, steps_per_draw) for seed in self.seeds]
        for by_seed in zip(*streams, strict=True):
            by_step = torch.from_numpy(np.stack(by_seed, 2)).to(self.like)  # [steps, blocks, seeds, size, size]
            yield from by_step[:, :, :, None]


def rate_after(setting: Setting, steps_taken: int) -> float:
    """Return the learning rate of the step that follows so many."""
    stage_one_rate, stage_two_rate = setting.rates
    return stage_one_rate if steps_taken < setting.switch else stage_two_rate
