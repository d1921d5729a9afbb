"""A sample of a model's block matrices, the same for any copy of it, to tell how copies differ."""

import re
import zlib
from typing import Any

import torch
from torch import Tensor

from stagewise._models.traits import is_quantized
from stagewise._models.types import Model

Sample = dict[tuple[str, torch.Size], Tensor]
EACH = 8192
_IN_BLOCK = re.compile(r"(?:^|\.)(\d+\..+)")


def _matrix(module: Any, quantized: bool) -> Tensor:
    """As it acts: unpacked, and with any LoRA change added."""
    layer = getattr(module, "base_layer", module)
    weight = layer.weight
    if quantized and not weight.is_floating_point():
        from peft.utils.integrations import dequantize_module_weight

        weight = dequantize_module_weight(layer)
    changes = (module.get_delta_weight(name).float() for name in getattr(module, "lora_A", ()))
    return sum(changes, weight.float())


@torch.no_grad()
def sample_weights(model: Model) -> Sample:
    """By each matrix's name from its block's number on, and its shape. A wrapper's other towers are left out."""
    found: Sample = {}
    modules = dict(model.named_modules())
    inside = ".language_model." if any(".language_model." in name for name in modules) else ""
    for name, module in modules.items():
        weight, own = getattr(module, "weight", None), _IN_BLOCK.search(name)
        is_matrix = isinstance(weight, Tensor) and weight.ndim == 2 and not weight.is_meta
        if own and is_matrix and inside in name and "lora_" not in name and "base_layer" not in name:
            matrix = _matrix(module, is_quantized(model))
            places = torch.randint(
                matrix.numel(), (EACH,), generator=torch.Generator().manual_seed(zlib.crc32(own[1].encode()))
            )
            found[own[1], matrix.shape] = matrix.flatten()[places.to(matrix.device)].cpu()
    return found


def _together(*samples: Sample) -> list[Tensor]:
    keys = [key for key in samples[0] if all(key in sample for sample in samples)]
    return [torch.cat([sample[key] for key in keys]).double() for sample in samples] if keys else []


def distance(before: Sample, after: Sample) -> float | None:
    """As a share of the weights' norm. None if they have no matrix in common."""
    both = _together(before, after)
    return float((both[1] - both[0]).norm() / both[0].norm()) if both else None


def is_rounded_copy(before: Sample, after: Sample) -> bool:
    """Whether rounding `before` to 16 bits accounts for nearly all of its distance from `after`."""
    both = _together(before, after)
    if not both:
        return False
    original, copy = both
    unexplained = min((copy - original.to(dtype)).norm() for dtype in (torch.bfloat16, torch.float16))
    return bool(unexplained <= 0.25 * (copy - original).norm())


def share_kept(base: Sample, tuned: Sample, copy: Sample) -> float | None:
    """How much of the change from `base` to `tuned` the `copy` has, or None if that cannot be told to within a tenth.

    The copy is regressed on the base and the change. Rounding errors average out of both slopes, and a quantiser that
    shrinks all weights shrinks both alike.
    """
    if not (every := _together(base, tuned, copy)) or torch.equal(every[0], every[1]):
        return None
    terms = torch.stack([every[0], every[1] - every[0]], 1)
    solver = torch.linalg.pinv(terms)
    scale, slope = slopes = solver @ every[2]
    error = (solver[1] * (every[2] - terms @ slopes)).norm()
    return float(slope / scale) if error < 0.05 * scale and scale > 0.3 else None
