"""Optimizer steps.

A step's batch and dropout depend only on the seed, the step's number and, with focus, the sampler's state. So a
checkpoint of those, the weights and the optimizer lets a resumed run repeat an unbroken one.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from stagewise._engine.forward import Forward, NotFinite
from stagewise._errors import InputError
from stagewise._files import replacing
from stagewise._models.failures import OutOfMemory, is_out_of_memory, saving
from stagewise._models.parallel import laid_out_like
from stagewise._models.ranks import ALONE, Ranks, is_sharded, whole
from stagewise._models.types import Model
from stagewise._training.focus import FocusSampler
from stagewise._training.loop import Learner
from stagewise._training.settings import Settings, methods


class Trainer(Learner):
    """AdamW on batches of `size` examples, of whatever sort."""

    def __init__(self, model: Model, size: int, settings: Settings, ranks: Ranks = ALONE) -> None:
        self.model, self.size, self.settings, self.ranks = model, size, settings, ranks
        self.seed, self.batch_size = settings.seed, min(settings.batch_size, size)
        self.sharded = is_sharded(model)
        self.trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.optimizer = self._optimizer()
        self.focus = FocusSampler(size, self.batch_size, seed=self.seed) if "focus" in methods(settings.steer) else None
        self.taken, self.loss = 0, math.nan
        self._epoch, self._order = -1, np.arange(0)

    def _optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.trained.values(), lr=self.settings.lr or 0, weight_decay=0, fused=True)

    @abstractmethod
    def add_gradients(self, batch: list[int]) -> tuple[torch.Tensor, int]:
        """Backpropagate the mean loss per token. Return each example's summed loss, and the number of tokens."""

    def _within_memory(self, forward: Forward, job: Callable[[], torch.Tensor]) -> torch.Tensor:
        """A step that runs out of memory starts again in smaller passes. Several ranks must keep the same passes."""

        def afresh() -> torch.Tensor:
            self.optimizer.zero_grad()
            return job()

        remedy = "--lora with --quantize 4bit, a smaller --batch-size, or in `run` --gradient-checkpointing"
        return forward.within_memory(afresh, "training", remedy, again=self.ranks == ALONE)

    def _example(self, n: int) -> int:
        """The n-th of the endless stream of shuffled epochs."""
        epoch, place = divmod(n, self.size)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 1, epoch]).permutation(self.size)
        return int(self._order[place])

    def step(self, step: int, lr_factor: float = 1) -> float:
        torch.manual_seed(int(np.random.default_rng([self.seed, 2, step]).integers(2**62)) + self.ranks.rank)
        self.model.train()
        first = (step - 1) * self.batch_size
        batch = next(iter(self.focus)) if self.focus else [self._example(first + n) for n in range(self.batch_size)]
        losses, tokens = self.add_gradients(batch)
        if not math.isfinite(losses.sum().item() + self._clip().item()):
            raise NotFinite
        if self.focus:
            self.focus.update(batch, losses)
        decayed = self.settings.epoch_decay ** (first // self.size)
        self.optimizer.param_groups[0]["lr"] = (self.settings.lr or 0) * decayed * lr_factor
        try:
            self.optimizer.step()
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise OutOfMemory("updating the weights", "--lora, or --fsdp on several devices") from None
            raise
        self.optimizer.zero_grad()
        self.taken, self.loss = step, losses.sum().item() / tokens
        return self.loss

    def _clip(self) -> torch.Tensor:
        """Limit the gradient's norm to 1, and return what it was."""
        if self.sharded:
            return whole(torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0))
        gradients = [weight.grad for weight in self.trained.values() if weight.grad is not None]
        norm = torch.stack([(g.flatten() @ g.flatten()).to(gradients[0].device) for g in gradients]).sum().sqrt()
        for gradient in gradients if norm > 1 else ():
            gradient /= norm.to(gradient.device)
        return norm

    def save_checkpoint(self, path: Path) -> None:
        tensors = {f"model/{name}": weight.detach() for name, weight in self.trained.items()}
        for i, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{i}/{name}": value for name, value in state.items()}
        for name, values in (self.focus.state_dict() if self.focus else {}).items():
            tensors[f"focus/{name}"] = torch.tensor(values, dtype=torch.float64)
        tensors = {name: whole(tensor).cpu().contiguous() for name, tensor in tensors.items()}

        def write() -> None:
            with replacing(path) as scratch, saving():
                save_file(tensors, scratch, {"step": str(self.taken), "loss": repr(self.loss)})

        self.ranks.first(write)

    def restore(self, path: Path) -> tuple[int, float | None]:
        state: dict[int, dict[str, torch.Tensor]] = {}
        focus: dict[str, list[float]] = {}
        weights = list(self.trained.values())
        try:
            with safe_open(path, "pt") as file, torch.no_grad():
                for key in file.keys():  # noqa: SIM118 (it is not a dict)
                    owner, name = key.split("/", 1)
                    if owner == "model":
                        self.trained[name].copy_(laid_out_like(self.trained[name], file.get_tensor(key)))
                    elif owner == "focus":
                        focus[name] = file.get_tensor(key).tolist()
                    else:
                        state.setdefault(int(owner), {})[name] = laid_out_like(
                            weights[int(owner)], file.get_tensor(key).clone()
                        )
                self.taken, loss = int(file.metadata()["step"]), file.metadata().get("loss")
        except (SafetensorError, LookupError, RuntimeError, TypeError, ValueError):
            raise InputError(f"{path} is damaged, or is another model's. Delete it to resume from step 0.") from None
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        if self.focus:
            self.focus.load_state_dict(focus)
        return self.taken, None if loss is None else float(loss)
