"""A LoRA adapter's merged weights, one tensor at a time."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.adapters import peft
from stagewise._models.hub import ADAPTER_WEIGHTS, adapter_base, adapter_config, fetch, leaves_base_alone
from stagewise._models.safetensors_files import open_safetensors
from stagewise._paths import PathLike
from stagewise._spectra.weights.matrices import Key, Weights, check_base, find_keys
from stagewise._spectra.weights.stored import read_tensor, stored_weights

_TENSOR_NAME = re.compile(
    r"base_model\.model\."
    r"(?P<module>.+?)\."
    r"(?P<part>lora_A|lora_B|lora_magnitude_vector|weight)"
    r"(?:\.weight)?"
)
# With any of these settings, a matrix's change is not its own adapter's alone.
_UNSUPPORTED = ("layer_replication", "target_parameters", "alora_invocation_tokens", "use_qalora", "arrow_config")
# These settings make an adapter fit a model that holds one matrix and nothing else.
_FOR_ONE_MATRIX = {
    "modules_to_save": None,
    "trainable_token_indices": None,
    "task_type": None,
    "layers_to_transform": None,
    "layers_pattern": None,
    "init_lora_weights": True,
    "lora_bias": False,
}


def open_weights(
    model: PathLike, base: PathLike | None, names: Mapping[str, str] | None
) -> tuple[Weights, Weights | None]:
    """Return a model's weights, and its base's if it has one. An adapter names its own base."""
    name = os.fspath(model)
    if adapter_config(name) is not None:
        base_weights = stored_weights(adapter_base(name, base), names)
        weights = _adapted_weights(name, base_weights)
    elif base is not None:
        weights = stored_weights(name, names)
        base_weights = stored_weights(os.fspath(base), names)
    else:
        return stored_weights(name, names), None
    check_base(weights, base_weights)
    return weights, base_weights


def _adapted_weights(adapter: str, base: Weights) -> Weights:
    """Return the base's weights with the adapter merged into each one as it is read, in float64."""
    settings = adapter_config(adapter) or {}
    path = fetch(adapter, ADAPTER_WEIGHTS)
    assert path
    if not _is_supported(settings):
        raise InputError(f"{adapter} is not a LoRA, rsLoRA or DoRA adapter. Merge it with peft, and give that model.")
    config = peft().LoraConfig.from_pretrained(adapter)

    with open_safetensors(path) as file:
        parts_by_module = _parts_by_module(file.keys())
    modules = find_keys(parts_by_module, base.family, adapter)
    if parts_by_module and not modules:
        raise InputError(f"{adapter} changes none of the block matrices of {base.name}. Check --base.")
    parts_by_key = {key: parts_by_module[module] for key, module in modules.items()}
    lora_shapes = _lora_shapes(path, parts_by_key)

    @lru_cache(maxsize=1)
    def get(key: Key) -> Tensor:
        if key not in modules:
            return base.get(key).double()
        parts = parts_by_key[key]
        tensors = {name: read_tensor(path, name, adapter).double() for name in parts.values()}
        if key in lora_shapes:
            return _merged(base.get(key), modules[key], tensors, config)
        # It is one of the adapter's modules_to_save, which are stored whole.
        weight = tensors[parts["weight"]]
        return weight.T if base.family.transposed else weight

    return replace(base, name=adapter, shapes=base.shapes | lora_shapes, get=get)


def _is_supported(settings: dict[str, Any]) -> bool:
    """Return whether an adapter with these settings can be merged one matrix at a time."""
    if settings.get("peft_type") != "LORA" or not leaves_base_alone(settings):
        return False
    return not any(settings.get(setting) for setting in _UNSUPPORTED)


def _parts_by_module(tensor_names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the names of an adapter's tensors, by module and then by part, such as "lora_A"."""
    parts_by_module: dict[str, dict[str, str]] = {}
    for name in tensor_names:
        match = _TENSOR_NAME.fullmatch(name)
        if match:
            parts = parts_by_module.setdefault(match["module"], {})
            parts[match["part"]] = name
    return parts_by_module


def _lora_shapes(path: Path, parts_by_key: dict[Key, dict[str, str]]) -> dict[Key, tuple[int, ...]]:
    """Return the shape of B A for each module that has both factors."""
    shapes: dict[Key, tuple[int, ...]] = {}
    with open_safetensors(path) as file:
        for key, parts in parts_by_key.items():
            if "lora_A" in parts and "lora_B" in parts:
                rows = file.get_slice(parts["lora_B"]).get_shape()[0]
                columns = file.get_slice(parts["lora_A"]).get_shape()[1]
                shapes[key] = (rows, columns)
    return shapes


def _merged(weight: Tensor, module: str, tensors: dict[str, Tensor], config: Any) -> Tensor:
    """Return a module's weight with the adapter's tensors merged into it.

    peft merges the matrix in a model that holds nothing else, so the whole base is never in memory.
    """
    holder = _model_of_one_matrix(weight, module)
    # peft warns of the absent modules, and draws the weights that are then replaced.
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        one_matrix_config = replace(config, target_modules=[module], **_FOR_ONE_MATRIX)
        adapted = peft().get_peft_model(holder, one_matrix_config)
        peft().set_peft_model_state_dict(adapted, tensors)
        merged = adapted.merge_and_unload()
    return merged.get_submodule(module).weight.detach()


def _model_of_one_matrix(weight: Tensor, module: str) -> torch.nn.Module:
    """Return a model whose only layer has this dotted name, and a float64 copy of this weight."""
    rows, columns = weight.shape
    layer = torch.nn.Linear(columns, rows, bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight.to(torch.float64, copy=True))
    holder = torch.nn.Module()
    path = module.split(".")
    for depth in range(1, len(path)):
        holder.set_submodule(".".join(path[:depth]), torch.nn.Module())
    holder.set_submodule(module, layer)
    return holder
