"""Borrow a model from its training loop, and give it back as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._models.types import Model


def unwrapped(model: Any) -> Model:
    from accelerate.utils import extract_model_from_parallel

    if any(type(m).__name__ == "FullyShardedDataParallel" for m in model.modules()) or any(
        hasattr(p, "ds_id") for p in model.parameters()
    ):
        raise InputError(
            "The monitor cannot probe FSDP1 or ZeRO-3 weights. Use FSDP2, or `stagewise scan` the checkpoints."
        )
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    if not hasattr(model, "get_input_embeddings"):
        raise InputError(f"The monitor needs a causal model from transformers, not a {type(model).__name__}.")
    return model


def without_dropout(model: Model) -> None:
    """Sets each module's flag, and calls no `eval()`, which under `use_kernels` also swaps the model's kernels.

    A 4-bit layer has no dropout. Out of training it may repack its weights for a CPU, after which it has no gradient.
    """
    for module in model.modules():
        module.training = hasattr(module, "support_avx512bf16_for_cpu")


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """No dropout and no gradients; afterwards each module is back in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    without_dropout(model)
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode
            if reshard := getattr(module, "reshard", None):  # FSDP2 keeps its root gathered until a backward pass
                reshard()


@contextmanager
def undisturbed(model: Model) -> Iterator[None]:
    """Probe in the weights' own precision, as a checkpoint would be scored, and leave the generators alone."""
    device = next(model.parameters()).device
    wrapped = vars(model).get("forward") if "_original_forward" in vars(model) else None  # by accelerate, in autocast
    devices = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=devices), torch.autocast(device.type, enabled=False):
        try:
            if wrapped:
                model.forward = vars(model)["_original_forward"]
            yield
        finally:
            if wrapped:
                model.forward = wrapped
