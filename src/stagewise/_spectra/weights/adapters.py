"""A LoRA adapter's merged weights, one tensor at a time."""

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.adapters import peft
from stagewise._models.hub import ADAPTER_WEIGHTS, adapter_base, adapter_config, fetch, leaves_base_alone
from stagewise._models.safetensors_files import opened
from stagewise._paths import PathLike
from stagewise._spectra.weights.matrices import Key, Weights, check_base, find_keys
from stagewise._spectra.weights.stored import read_tensor, stored_weights

_PARTS = re.compile(r"base_model\.model\.(.+?)\.(lora_A|lora_B|lora_magnitude_vector|weight)(?:\.weight)?")
# With any of these, a matrix's change is not its own adapter's alone.
_UNSUPPORTED = ("layer_replication", "target_parameters", "alora_invocation_tokens", "use_qalora", "arrow_config")
_OTHERS = ("modules_to_save", "trainable_token_indices", "task_type", "layers_to_transform", "layers_pattern")
_ALONE = dict.fromkeys(_OTHERS) | {"init_lora_weights": True, "lora_bias": False}


def _adapted(name: str, base: Weights) -> Weights:
    settings, path = adapter_config(name) or {}, fetch(name, ADAPTER_WEIGHTS)
    assert path
    if settings.get("peft_type") != "LORA" or not leaves_base_alone(settings) or any(map(settings.get, _UNSUPPORTED)):
        raise InputError(f"{name} is not a LoRA, rsLoRA or DoRA adapter. Merge it with peft, and give that model.")
    config, tensors = peft().LoraConfig.from_pretrained(name), dict[str, dict[str, str]]()
    with opened(path) as file:
        for match in filter(None, map(_PARTS.fullmatch, file.keys())):
            tensors.setdefault(match[1], {})[match[2]] = match[0]
        modules = find_keys(tensors, base.family, name)
        shapes = {
            key: (file.get_slice(parts["lora_B"]).get_shape()[0], file.get_slice(parts["lora_A"]).get_shape()[1])
            for key, module in modules.items()
            if {"lora_A", "lora_B"} <= set(parts := tensors[module])
        }
    if tensors and not modules:
        raise InputError(f"{name} changes none of the block matrices of {base.name}. Check --base.")

    def get(key: Key) -> Tensor:
        parts = tensors.get(modules.get(key, ""), {})
        own = {tensor: read_tensor(path, tensor, name).double() for tensor in parts.values()}
        if key in shapes:
            return _merged(base.get(key), modules[key], own, config)
        if own:  # one of the adapter's modules_to_save
            return own[parts["weight"]].T if base.family.transposed else own[parts["weight"]]
        return base.get(key).double()

    return replace(base, name=name, shapes=base.shapes | shapes, get=lru_cache(maxsize=1)(get))


def _merged(weight: Tensor, module: str, tensors: dict[str, Tensor], config: Any) -> Tensor:
    """peft merges the matrix in a model that holds nothing else, so the whole base is never in memory."""
    holder, path = torch.nn.Module(), module.split(".")
    layer = torch.nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight.to(torch.float64, copy=True))
    for n in range(1, len(path) + 1):
        holder.set_submodule(".".join(path[:n]), layer if n == len(path) else torch.nn.Module())
    # peft warns of the absent modules, and draws the weights that are then replaced.
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        alone = replace(config, target_modules=[module], **_ALONE)
        peft().set_peft_model_state_dict(tuned := peft().get_peft_model(holder, alone), tensors)
        return tuned.merge_and_unload().get_submodule(module).weight.detach()


def open_weights(
    model: PathLike, base: PathLike | None, names: Mapping[str, str] | None
) -> tuple[Weights, Weights | None]:
    """A model's weights and its base's. An adapter names its own base."""
    if adapter_config(model := os.fspath(model)) is not None:
        start = stored_weights(adapter_base(model, base), names)
        weights = _adapted(model, start)
    elif base is None:
        return stored_weights(model, names), None
    else:
        weights, start = stored_weights(model, names), stored_weights(os.fspath(base), names)
    check_base(weights, start)
    return weights, start
