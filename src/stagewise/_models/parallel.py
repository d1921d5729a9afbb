"""Spread a model over the ranks, for training."""

import torch

from stagewise._models.ranks import Ranks, is_distributed_tensor
from stagewise._models.types import Model


def shard(model: Model, device: torch.device, ranks: Ranks) -> None:
    """Shard a model's weights over the ranks with FSDP2, so that each block is gathered only while it runs."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(device.type, (ranks.size,))
    block_classes = set(getattr(model, "_no_split_modules", None) or ())
    blocks = [module for module in model.modules() if type(module).__name__ in block_classes]
    for block in blocks:
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    model.to(device)


def replicate(model: Model) -> torch.nn.parallel.DistributedDataParallel:
    """Return the model wrapped in DDP. Scoring calls the model itself, so ranks may score different facts."""
    return torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)


def laid_out_like(target: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Return `value`, laid out over the ranks as `target` is. A single number is left as it is."""
    if value.ndim == 0 or not is_distributed_tensor(target):
        return value
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value.to(target.device), target.device_mesh, target.placements, src_data_rank=None)
