"""Spread a model over the ranks, for training."""

import torch

from stagewise._models.ranks import Ranks
from stagewise._models.types import Model


def shard(model: Model, device: torch.device, ranks: Ranks) -> None:
    """FSDP2, with each block gathered only while it runs."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(device.type, (ranks.size,))
    blocks = set(getattr(model, "_no_split_modules", None) or ())
    for module in [module for module in model.modules() if type(module).__name__ in blocks]:
        fully_shard(module, mesh=mesh)
    fully_shard(model, mesh=mesh)
    model.to(device)


def replicate(model: Model) -> torch.nn.parallel.DistributedDataParallel:
    """DDP. Scoring calls the model itself, so ranks may score different facts."""
    return torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)


def laid_out_like(target: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """`value`, laid out over the ranks as `target` is."""
    if not (hasattr(target, "placements") and hasattr(target, "device_mesh") and value.ndim):
        return value
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value.to(target.device), target.device_mesh, target.placements, src_data_rank=None)
