"""A sample of a model's block matrices, the same for any copy of it, to tell how copies differ."""

import re
import zlib
from typing import Any

import torch
from torch import Tensor

from stagewise._models.traits import is_quantized
from stagewise._models.types import Model

# The sampled entries of each matrix, by its name from its block's number on, and its shape.
WeightSample = dict[tuple[str, torch.Size], Tensor]

_ENTRIES_PER_MATRIX = 8192
# In "model.layers.3.mlp.up_proj", the name is "3.mlp.up_proj".
_NAME_IN_BLOCK = re.compile(r"(?:^|\.)(?P<name>\d+\..+)")
_LANGUAGE_TOWER = ".language_model."
# A copy is a rounded one if at most this share of its distance from the original is left after rounding that.
_MOST_UNEXPLAINED = 0.25
# The share that a copy keeps is told only if its standard error is under this, and the copy's weights are more than
# this share of the base's in scale.
_MOST_ERROR = 0.05
_LEAST_SCALE = 0.3


@torch.no_grad()
def sample_weights(model: Model) -> WeightSample:
    """Return some entries of each matrix in the model's blocks. A wrapper's other towers are left out."""
    modules = dict(model.named_modules())
    if any(_LANGUAGE_TOWER in name for name in modules):
        modules = {name: module for name, module in modules.items() if _LANGUAGE_TOWER in name}
    sample: WeightSample = {}
    for name, module in modules.items():
        in_block = _NAME_IN_BLOCK.search(name)
        # The parts of an adapted layer are counted through that layer.
        is_part_of_adapted_layer = "lora_" in name or "base_layer" in name
        if in_block and _has_matrix(module) and not is_part_of_adapted_layer:
            matrix = _effective_matrix(module, is_quantized(model))
            sample[in_block["name"], matrix.shape] = _sample_entries(matrix, in_block["name"])
    return sample


def _has_matrix(module: torch.nn.Module) -> bool:
    """Return whether the module's weight is a matrix that is in memory."""
    weight = getattr(module, "weight", None)
    return isinstance(weight, Tensor) and weight.ndim == 2 and not weight.is_meta


def _effective_matrix(module: Any, quantized: bool) -> Tensor:
    """Return a layer's matrix as it acts: unpacked, and with any LoRA change added."""
    layer = getattr(module, "base_layer", module)
    weight = layer.weight
    if quantized and not weight.is_floating_point():
        from peft.utils.integrations import dequantize_module_weight

        weight = dequantize_module_weight(layer)
    matrix = weight.float()
    for adapter in getattr(module, "lora_A", ()):
        matrix = matrix + module.get_delta_weight(adapter).float()
    return matrix


def _sample_entries(matrix: Tensor, name: str) -> Tensor:
    """Return entries at places that depend only on the matrix's name and size, and so are the same in any copy."""
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    places = torch.randint(matrix.numel(), (_ENTRIES_PER_MATRIX,), generator=generator)
    return matrix.flatten()[places.to(matrix.device)].cpu()


def _aligned_vectors(*samples: WeightSample) -> list[Tensor] | None:
    """Return each sample as one vector of the matrices that all of them have, or None if they share none."""
    shared_keys = [key for key in samples[0] if all(key in sample for sample in samples)]
    if not shared_keys:
        return None
    return [torch.cat([sample[key] for key in shared_keys]).double() for sample in samples]


def distance(before: WeightSample, after: WeightSample) -> float | None:
    """Return how far the weights have moved, as a share of their norm, or None if they have no matrix in common."""
    vectors = _aligned_vectors(before, after)
    if vectors is None:
        return None
    original, copy = vectors
    return float((copy - original).norm() / original.norm())


def is_rounded_copy(before: WeightSample, after: WeightSample) -> bool:
    """Return whether rounding `before` to 16 bits accounts for nearly all of its distance from `after`."""
    vectors = _aligned_vectors(before, after)
    if vectors is None:
        return False
    original, copy = vectors
    unexplained = min((copy - original.to(dtype)).norm() for dtype in (torch.bfloat16, torch.float16))
    return bool(unexplained <= _MOST_UNEXPLAINED * (copy - original).norm())


def share_kept(base: WeightSample, tuned: WeightSample, copy: WeightSample) -> float | None:
    """Return how much of the change from `base` to `tuned` the `copy` has.

    It is None if that cannot be told to within a tenth.

    The copy is regressed on the base and the change. Rounding errors average out of both slopes, and a quantiser that
    shrinks all weights shrinks both alike.
    """
    vectors = _aligned_vectors(base, tuned, copy)
    if vectors is None:
        return None
    base_weights, tuned_weights, copy_weights = vectors
    if torch.equal(base_weights, tuned_weights):
        return None

    regressors = torch.stack([base_weights, tuned_weights - base_weights], dim=1)
    pseudo_inverse = torch.linalg.pinv(regressors)
    slopes = pseudo_inverse @ copy_weights
    base_slope, change_slope = slopes
    residuals = copy_weights - regressors @ slopes
    change_slope_error = (pseudo_inverse[1] * residuals).norm()
    if change_slope_error < _MOST_ERROR * base_slope and base_slope > _LEAST_SCALE:
        return float(change_slope / base_slope)
    return None
