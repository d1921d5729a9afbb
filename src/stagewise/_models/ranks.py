"""The processes that share a job. One process alone is the usual case, and needs no process group."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard, TypeVar, cast

import torch
import torch.distributed as dist

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

T = TypeVar("T")

# The other ranks wait while the first one writes questions, grades or saves. NCCL would give up after 10 minutes.
LONGEST_WAIT = timedelta(hours=12)


class _Outcome(NamedTuple):
    """What a job came to on one rank: its result, or the error that it raised."""

    result: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class Ranks:
    """This process's `rank` among the `size` processes of a job.

    Every rank must make the same calls of `each`, `first` and `agree`, since they wait for one another.
    """

    rank: int = 0
    size: int = 1

    def share(self, total: int) -> slice:
        """Return this rank's part of `total` things."""
        start = total * self.rank // self.size
        stop = total * (self.rank + 1) // self.size
        return slice(start, stop)

    def each(self, job: Callable[[], T]) -> list[T]:
        """Run the job on every rank, and return all their results.

        If any rank fails then all do, so that none is left waiting.
        """
        if self.size == 1:
            return [job()]
        try:
            local_outcome = _Outcome(result=job())
        except Exception as error:
            local_outcome = _Outcome(error=error)
        outcomes = [_Outcome()] * self.size
        dist.all_gather_object(outcomes, local_outcome)
        # A rank's own error comes first, since only that one has its traceback.
        for outcome in (local_outcome, *outcomes):
            if outcome.error is not None:
                raise outcome.error
        return [outcome.result for outcome in outcomes]

    def first(self, job: Callable[[], T]) -> T:
        """Run the job on the first rank alone, and give all of them its result."""
        if self.rank == 0:
            return self.each(job)[0]
        results = self.each(lambda: None)
        return cast(T, results[0])

    def agree(self, value: T) -> T:
        """Return the first rank's value, on every rank."""
        return self.first(lambda: value)


ALONE = Ranks()


def _has_process_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def current() -> Ranks:
    """Return this process's place in the process group, or `ALONE` if there is none."""
    if not _has_process_group():
        return ALONE
    return Ranks(dist.get_rank(), dist.get_world_size())


def join_process_group(device: str) -> tuple[Ranks, str]:
    """Join any group that torchrun or `accelerate launch` started, and return the ranks and this rank's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return ALONE, device
    from accelerate import PartialState

    on_cpu = device == "cpu" or not torch.cuda.is_available()
    state = PartialState(cpu=on_cpu, timeout=LONGEST_WAIT)
    rank_device = "cpu" if state.device.type == "cpu" else str(state.device)
    return current(), rank_device


def is_sharded(model: torch.nn.Module) -> bool:
    """Return whether FSDP2 has spread a model's weights. Every rank must then take part in every forward pass."""
    if current() == ALONE:
        return False
    from torch.distributed.fsdp import FSDPModule

    return any(isinstance(module, FSDPModule) for module in model.modules())


def is_distributed_tensor(tensor: torch.Tensor) -> TypeGuard["DTensor"]:
    """Return whether a tensor is laid out over the ranks."""
    # Without a process group there is no such tensor, and the slow import is saved.
    if not _has_process_group():
        return False
    from torch.distributed.tensor import DTensor

    return isinstance(tensor, DTensor)


def gather_shards(tensor: torch.Tensor) -> torch.Tensor:
    """Return a tensor that may be sharded, gathered on every rank."""
    if is_distributed_tensor(tensor):
        return tensor.full_tensor()
    return tensor
