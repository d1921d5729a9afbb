"""Take optimizer steps, and save and restore their state.

A step's batch and dropout depend only on the seed, the step's number and, with focus, the sampler's state. So a
checkpoint of those, the weights and the optimizer lets a resumed run repeat an unbroken one.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from stagewise._engine.forward import Forward, NotFinite
from stagewise._errors import InputError
from stagewise._files import replacing
from stagewise._models.failures import OutOfMemory, explain_save_errors, is_out_of_memory
from stagewise._models.parallel import laid_out_like
from stagewise._models.ranks import ALONE, Ranks, gather_shards, is_sharded
from stagewise._models.types import Model
from stagewise._training.focus import FocusSampler
from stagewise._training.loop import Learner
from stagewise._training.settings import Settings, methods

# These keep the random numbers for shuffling apart from those for dropout, though both come from the run's seed.
_SHUFFLE_STREAM = 1
_DROPOUT_STREAM = 2


class Trainer(Learner):
    """A learner that takes AdamW steps on batches of examples. A subclass says what an example is.

    Attributes:
        size: The number of examples.
        trained: The weights that are trained, by name.
        focus: The sampler that chooses the batches, if the run is steered by focus.
        taken: The number of the last step that was taken.
        loss: That step's mean loss per token.
    """

    def __init__(self, model: Model, size: int, settings: Settings, ranks: Ranks = ALONE) -> None:
        self.model = model
        self.size = size
        self.settings = settings
        self.ranks = ranks
        self.seed = settings.seed
        self.batch_size = min(settings.batch_size, size)
        self.sharded = is_sharded(model)
        self.trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.optimizer = self._optimizer()
        self.focus: FocusSampler | None = None
        if "focus" in methods(settings.steer):
            self.focus = FocusSampler(size, self.batch_size, seed=self.seed)
        self.taken = 0
        self.loss = math.nan
        self._shuffled_epoch = -1
        self._shuffled_examples = np.arange(0)

    def _optimizer(self) -> torch.optim.Optimizer:
        """Make the optimizer of the trained weights."""
        return torch.optim.AdamW(self.trained.values(), lr=self.settings.lr or 0, weight_decay=0, fused=True)

    @abstractmethod
    def add_gradients(self, batch: list[int]) -> tuple[torch.Tensor, int]:
        """Backpropagate the mean loss per token. Return each example's summed loss, and the number of tokens."""

    def _within_memory(self, forward: Forward, backpropagate: Callable[[], torch.Tensor]) -> torch.Tensor:
        """Call `backpropagate`. If it runs out of memory, start it again in smaller passes.

        Several ranks must keep the same passes, so they do not start again.
        """

        def from_zero_gradients() -> torch.Tensor:
            self.optimizer.zero_grad()
            return backpropagate()

        remedy = "--lora with --quantize 4bit, a smaller --batch-size, or in `run` --gradient-checkpointing"
        return forward.within_memory(from_zero_gradients, "training", remedy, again=self.ranks == ALONE)

    def step(self, step: int, lr_factor: float = 1) -> float:
        """Take the step of this number, counting from 1, and return its mean loss per token."""
        self._seed_dropout(step)
        self.model.train()
        examples_seen = (step - 1) * self.batch_size
        batch = self._next_batch(examples_seen)
        losses, tokens = self.add_gradients(batch)
        total_loss = losses.sum().item()
        gradient_norm = self._clip().item()
        if not math.isfinite(total_loss + gradient_norm):
            raise NotFinite
        if self.focus is not None:
            self.focus.update(batch, losses)

        epoch = examples_seen // self.size
        decay = self.settings.epoch_decay**epoch
        self._update_weights(lr=(self.settings.lr or 0) * decay * lr_factor)
        self.taken = step
        self.loss = total_loss / tokens
        return self.loss

    def _seed_dropout(self, step: int) -> None:
        """Seed torch's global generator for this step, differently on each rank."""
        rng = np.random.default_rng([self.seed, _DROPOUT_STREAM, step])
        torch.manual_seed(int(rng.integers(2**62)) + self.ranks.rank)

    def _next_batch(self, examples_seen: int) -> list[int]:
        """Return the batch that focus chooses, or else the one that follows so many examples of shuffled epochs."""
        if self.focus is not None:
            return next(iter(self.focus))
        return [self._shuffled_example(examples_seen + offset) for offset in range(self.batch_size)]

    def _shuffled_example(self, position: int) -> int:
        """Return the example at this position in the endless stream of shuffled epochs."""
        epoch, position_in_epoch = divmod(position, self.size)
        if epoch != self._shuffled_epoch:
            rng = np.random.default_rng([self.seed, _SHUFFLE_STREAM, epoch])
            self._shuffled_examples = rng.permutation(self.size)
            self._shuffled_epoch = epoch
        return int(self._shuffled_examples[position_in_epoch])

    def _clip(self) -> torch.Tensor:
        """Limit the gradient's norm to 1, and return what it was."""
        if self.sharded:
            return gather_shards(torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0))
        gradients = [weight.grad for weight in self.trained.values() if weight.grad is not None]
        device = gradients[0].device  # The model may be spread over several.
        squared_norms = [(gradient.flatten() @ gradient.flatten()).to(device) for gradient in gradients]
        norm = torch.stack(squared_norms).sum().sqrt()
        if norm > 1:
            for gradient in gradients:
                gradient.div_(norm.to(gradient.device))
        return norm

    def _update_weights(self, lr: float) -> None:
        """Take the optimizer's step at this learning rate, and clear the gradients."""
        self.optimizer.param_groups[0]["lr"] = lr
        try:
            self.optimizer.step()
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise OutOfMemory("updating the weights", "--lora, or --fsdp on several devices") from None
            raise
        self.optimizer.zero_grad()

    def save_checkpoint(self, path: Path) -> None:
        """Save all that a resumed run needs. Every rank calls this to gather its shards, and the first one writes."""
        tensors = {key: gather_shards(tensor).cpu().contiguous() for key, tensor in self._checkpoint_tensors().items()}
        metadata = {"step": str(self.taken), "loss": repr(self.loss)}

        def write() -> None:
            with replacing(path) as scratch, explain_save_errors():
                save_file(tensors, scratch, metadata)

        self.ranks.first(write)

    def _checkpoint_tensors(self) -> dict[str, torch.Tensor]:
        """Return a checkpoint's tensors, by keys of the form OWNER/NAME.

        The owner is `model`, `focus`, or for the optimizer's state the index of its weight.
        """
        tensors = {f"model/{name}": weight.detach() for name, weight in self.trained.items()}
        for index, weight_state in self.optimizer.state_dict()["state"].items():
            for name, tensor in weight_state.items():
                tensors[f"{index}/{name}"] = tensor
        if self.focus is not None:
            for name, values in self.focus.state_dict().items():
                tensors[f"focus/{name}"] = torch.tensor(values, dtype=torch.float64)
        return tensors

    def restore(self, path: Path) -> tuple[int, float | None]:
        """Load a checkpoint. Return its step, and that step's loss if it holds one."""
        try:
            with safe_open(path, "pt") as file:
                self._restore_weights(file)
                optimizer_state = self._read_optimizer_state(file)
                focus_state = {name: file.get_tensor(key).tolist() for name, key in _keys_of("focus", file).items()}
                metadata = file.metadata()
                self.taken = int(metadata["step"])
        except (SafetensorError, LookupError, RuntimeError, TypeError, ValueError):
            raise InputError(f"{path} is damaged, or is another model's. Delete it to resume from step 0.") from None
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": optimizer_state})
        if self.focus is not None:
            self.focus.load_state_dict(focus_state)
        loss = float(metadata["loss"]) if "loss" in metadata else None
        return self.taken, loss

    @torch.no_grad()
    def _restore_weights(self, file: Any) -> None:
        """Copy the weights of an open checkpoint into the model, one at a time."""
        for name, key in _keys_of("model", file).items():
            weight = self.trained[name]
            weight.copy_(laid_out_like(weight, file.get_tensor(key)))

    @torch.no_grad()
    def _read_optimizer_state(self, file: Any) -> dict[int, dict[str, torch.Tensor]]:
        """Return the optimizer's state in an open checkpoint, by the index of each weight and laid out like it."""
        weights = list(self.trained.values())
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key in file.keys():  # noqa: SIM118 (it is not a dict)
            owner, name = key.split("/", 1)
            if owner not in ("model", "focus"):
                index = int(owner)
                weight_state = state.setdefault(index, {})
                weight_state[name] = laid_out_like(weights[index], file.get_tensor(key).clone())
        return state


def _keys_of(owner: str, file: Any) -> dict[str, str]:
    """Return the keys of one owner's tensors in an open checkpoint, by their names."""
    prefix = f"{owner}/"
    keys = file.keys()
    return {key.removeprefix(prefix): key for key in keys if key.startswith(prefix)}
