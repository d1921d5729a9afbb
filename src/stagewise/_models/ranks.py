"""The processes that share a job. One process alone is the usual case, and needs no process group."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    def share(self, n: int) -> slice:
        """This rank's part of `n` things."""
        return slice(n * self.rank // self.size, n * (self.rank + 1) // self.size)

    def each(self, job: Callable[[], T]) -> list[T]:
        """Every rank's result. If any rank fails then all do, so that none is left waiting."""
        if self.size == 1:
            return [job()]
        outcome: tuple[Any, Exception | None]
        try:
            outcome = job(), None
        except Exception as error:
            outcome = None, error
        outcomes: list[Any] = [None] * self.size
        dist.all_gather_object(outcomes, outcome)
        if failure := outcome[1] or next((error for _, error in outcomes if error), None):
            raise failure
        return [result for result, _ in outcomes]

    def first(self, job: Callable[[], T]) -> T:
        """Run the job on the first rank alone, and give all of them its result."""
        return self.each(job if self.rank == 0 else lambda: None)[0]  # type: ignore[return-value]

    def agree(self, value: T) -> T:
        """The first rank's value."""
        return self.first(lambda: value)


ALONE = Ranks()


def current() -> Ranks:
    return Ranks(dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else ALONE


def launched(device: str) -> tuple[Ranks, str]:
    """Join the group that torchrun or `accelerate launch` started, if one did, and take this rank's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return ALONE, device
    from accelerate import PartialState

    state = PartialState(cpu=device == "cpu" or not torch.cuda.is_available())
    return current(), "cpu" if state.device.type == "cpu" else str(state.device)


def is_sharded(model: torch.nn.Module) -> bool:
    """Whether FSDP2 has spread its weights. Every rank must then take part in every forward pass."""
    if current() == ALONE:
        return False
    from torch.distributed.fsdp import FSDPModule

    return any(isinstance(module, FSDPModule) for module in model.modules())


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor that may be sharded, gathered on every rank."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
