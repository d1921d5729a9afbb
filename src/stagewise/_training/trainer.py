"""Optimizer steps on the answers' tokens.

A step's batch and dropout depend only on the seed and the step's number. So the weights and the optimizer's
state are all that a resumed run needs to repeat an unbroken one.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from stagewise._errors import InputError
from stagewise._record.files import replacing
from stagewise._scoring.forward import Forward, NotFinite
from stagewise._scoring.ranks import ALONE, Ranks, is_sharded, whole
from stagewise._training.gradients import Example, add_gradients
from stagewise._training.parallel import laid_out_like, replicate
from stagewise._training.settings import Settings


class Trainer:
    def __init__(self, forward: Forward, examples: Sequence[Example], settings: Settings, ranks: Ranks = ALONE) -> None:
        self.forward, self.model, self.examples, self.settings, self.ranks = (
            forward,
            forward.model,
            examples,
            settings,
            ranks,
        )
        self.seed, self.batch_size = settings.seed, min(settings.batch_size, len(examples))
        self.sharded = is_sharded(self.model)
        self.wrapper = None if ranks == ALONE or self.sharded else replicate(self.model)
        self.trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        self.optimizer = torch.optim.AdamW(self.trained.values(), lr=settings.lr or 0, weight_decay=0, fused=True)
        self._epoch, self._order = -1, np.arange(0)

    def _example(self, n: int) -> Example:
        """The n-th example of the endless stream of shuffled epochs."""
        epoch, place = divmod(n, len(self.examples))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.examples))
        return self.examples[self._order[place]]

    def step(self, step: int) -> float:
        """Take the step numbered `step`, counting from 1, and return its loss per token."""
        torch.manual_seed(int(np.random.default_rng([self.seed, 2, step]).integers(2**62)) + self.ranks.rank)
        self.model.train()
        batch = [self._example(n) for n in range((step - 1) * self.batch_size, step * self.batch_size)]
        settings = self.settings
        loss = add_gradients(
            self.forward, batch, settings.accumulate, settings.mixed_precision, self.ranks, self.wrapper
        )
        if not math.isfinite(loss + self._clip()):
            raise NotFinite
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def _clip(self) -> torch.Tensor:
        """Limit the gradient's norm to 1, and return what it was."""
        if self.sharded:
            return whole(torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0))
        gradients = [weight.grad.flatten() for weight in self.trained.values() if weight.grad is not None]
        norm = torch.stack([gradient @ gradient for gradient in gradients]).sum().sqrt()
        # The fused step divides by this as it goes, which saves a pass over the gradients.
        self.optimizer.grad_scale = norm.clamp(min=1)  # type: ignore[attr-defined]
        return norm

    def save(self, path: Path, step: int) -> None:
        tensors = {f"model/{name}": weight.detach() for name, weight in self.trained.items()}
        for i, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{i}/{name}": value for name, value in state.items()}
        tensors = {name: whole(tensor).cpu().contiguous() for name, tensor in tensors.items()}

        def write() -> None:
            with replacing(path) as scratch:
                save_file(tensors, scratch, {"step": str(step)})

        self.ranks.first(write)

    def restore(self, path: Path) -> int:
        """Load a checkpoint, and return its step."""
        state: dict[int, dict[str, torch.Tensor]] = {}
        weights = list(self.trained.values())
        try:
            with safe_open(path, "pt") as file, torch.no_grad():
                for key in file.keys():  # noqa: SIM118 (it is not a dict)
                    owner, name = key.split("/", 1)
                    if owner == "model":
                        self.trained[name].copy_(laid_out_like(self.trained[name], file.get_tensor(key)))
                    else:
                        state.setdefault(int(owner), {})[name] = laid_out_like(
                            weights[int(owner)], file.get_tensor(key).clone()
                        )
                step = int(file.metadata()["step"])
        except (SafetensorError, LookupError, RuntimeError):
            raise InputError(f"{path} is damaged, or is another model's. Delete it to resume from step 0.") from None
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        return step
