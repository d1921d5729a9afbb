"""Borrow a model from its training loop, and give it back as it was."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._models.types import Model


def unwrapped(model: Any) -> Model:
    """Return the causal model inside any wrappers for parallel training or compilation.

    Raises `InputError` for a model that a monitor cannot probe.
    """
    from accelerate.utils import extract_model_from_parallel

    if _is_under_fsdp1(model) or _is_under_zero3(model):
        raise InputError(
            "The monitor cannot probe FSDP1 or ZeRO-3 weights. Use FSDP2, or `stagewise scan` the checkpoints."
        )
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    if not offers_method(model, "get_input_embeddings"):
        raise InputError(f"The monitor needs a causal model from transformers, not a {type(model).__name__}.")
    return model


def offers_method(module: torch.nn.Module, method: str) -> bool:
    """Return whether a module offers this method of transformers' models.

    Its type cannot tell, since wrappers such as peft's pass the call on to the model inside them.
    """
    return callable(getattr(module, method, None))


def _is_under_fsdp1(model: torch.nn.Module) -> bool:
    return any(type(module).__name__ == "FullyShardedDataParallel" for module in model.modules())


def _is_under_zero3(model: torch.nn.Module) -> bool:
    """Return whether DeepSpeed has partitioned the weights. It gives each such weight a `ds_id`."""
    return any(getattr(weight, "ds_id", None) is not None for weight in model.parameters())


def without_dropout(model: Model) -> None:
    """Turn dropout off, by setting each module's `training` flag.

    It calls no `eval()`, which under `use_kernels` also swaps the model's kernels.

    A 4-bit layer is put in training mode. It has no dropout, and out of training it may repack its weights for a
    CPU, after which it has no gradient.
    """
    for module in model.modules():
        module.training = _is_4bit_layer(module)


def _is_4bit_layer(module: torch.nn.Module) -> bool:
    # There can be no such layer unless the package has been imported, and importing it is slow.
    layers = sys.modules.get("bitsandbytes.nn")
    return layers is not None and isinstance(module, layers.Linear4bit)


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """Run a block with no dropout and no gradients, and then put each module back in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    without_dropout(model)
    try:
        with torch.no_grad():
            yield
    finally:
        for module, was_training in modes:
            module.training = was_training
            # FSDP2 keeps its root gathered until a backward pass.
            reshard = getattr(module, "reshard", None)
            if reshard:
                reshard()


@contextmanager
def undisturbed(model: Model) -> Iterator[None]:
    """Run a block in the weights' own precision, and then put the random generators back as they were.

    That is the precision in which a checkpoint would be scored.
    """
    device = next(model.parameters()).device
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), torch.autocast(device.type, enabled=False), _original_forward(model):
        yield


@contextmanager
def _original_forward(model: Model) -> Iterator[None]:
    """Run a block without the autocast in which accelerate may have wrapped the model's `forward`."""
    attributes = vars(model)
    if "forward" not in attributes or "_original_forward" not in attributes:
        yield
        return
    autocast_forward = attributes["forward"]
    try:
        model.forward = attributes["_original_forward"]
        yield
    finally:
        model.forward = autocast_forward
