"""A LoRA adapter's merged weights, one tensor at a time."""

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.hub import ADAPTER_WEIGHTS, adapter_base, adapter_config, fetch, leaves_base_alone
from stagewise._models.loading import peft
from stagewise._models.weights.matrices import Key, Weights, check_base, find_keys
from stagewise._models.weights.stored import Stored, opened

_PARTS = re.compile(r"base_model\.model\.(.+?)\.(lora_A|lora_B|lora_magnitude_vector|weight)(?:\.weight)?")
# With any of these, a matrix's change is not its own adapter's alone.
_UNSUPPORTED = ("layer_replication", "target_parameters", "alora_invocation_tokens", "use_qalora", "arrow_config")


class Adapted:
    """peft merges each matrix in a model that holds nothing else, so the whole base is never in memory."""

    def __init__(self, name: str, base: Stored) -> None:
        self.name, self.base, settings = name, base, adapter_config(name) or {}
        self.config, self.family, self.shapes = base.config, base.family, base.shapes
        plain = settings.get("peft_type") == "LORA" and leaves_base_alone(settings)
        if not plain or any(map(settings.get, _UNSUPPORTED)):
            raise InputError(f"{name} is not a LoRA, rsLoRA or DoRA adapter. Merge it with peft, and give that model.")
        path = fetch(name, ADAPTER_WEIGHTS)
        assert path
        self._path, self._config = path, peft().LoraConfig.from_pretrained(name)
        self._tensors: dict[str, dict[str, str]] = {}
        with opened(path) as file:
            for match in filter(None, map(_PARTS.fullmatch, file.keys())):
                self._tensors.setdefault(match[1], {})[match[2]] = match[0]
            self._modules = find_keys(self._tensors, self.family, name)
            shapes = {
                key: (file.get_slice(parts["lora_B"]).get_shape()[0], file.get_slice(parts["lora_A"]).get_shape()[1])
                for key, module in self._modules.items()
                if {"lora_A", "lora_B"} <= set(parts := self._tensors[module])
            }
        if self._tensors and not self._modules:
            raise InputError(f"{name} changes none of the block matrices of {base.name}. Check --base.")
        self.shapes = base.shapes | shapes
        check_base(self, base)
        self._cached = lru_cache(maxsize=1)(self._merge)

    def get(self, key: Key) -> Tensor:
        return self._cached(key)

    def _merge(self, key: Key) -> Tensor:
        weight = self.base.get(key).double()
        if (module := self._modules.get(key)) is None:
            return weight
        with opened(self._path) as file:
            parts = {part: file.get_tensor(tensor).double() for part, tensor in self._tensors[module].items()}
        if not all(part.isfinite().all() for part in parts.values()):
            raise InputError(f"{self.name}: {module} holds NaN or infinite values. Use an earlier copy.")
        if "lora_A" not in parts:  # one of the adapter's modules_to_save
            return parts["weight"].T if self.family.transposed else parts["weight"]
        holder, layer = torch.nn.Module(), torch.nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
        layer.weight, path = torch.nn.Parameter(weight.clone()), module.split(".")
        for n in range(1, len(path) + 1):
            holder.set_submodule(".".join(path[:n]), layer if n == len(path) else torch.nn.Module())
        alone = dict.fromkeys(
            ("modules_to_save", "trainable_token_indices", "task_type", "layers_to_transform", "layers_pattern")
        )
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):  # of the absent modules
            config = replace(self._config, target_modules=[module], init_lora_weights=True, lora_bias=False, **alone)
            tuned = peft().get_peft_model(holder, config)
            peft().set_peft_model_state_dict(tuned, {self._tensors[module][part]: t for part, t in parts.items()})
            return tuned.merge_and_unload().get_submodule(module).weight.detach()


def open_weights(
    model: str | os.PathLike[str], base: str | os.PathLike[str] | None, names: Mapping[str, str] | None
) -> tuple[Weights, Stored | None]:
    """A model's weights and its base's. An adapter names its own base."""
    model = os.fspath(model)
    if adapter_config(model) is not None:
        start = Stored(adapter_base(model, base), names)
        return Adapted(model, start), start
    weights = Stored(model, names)
    if base is None:
        return weights, None
    start = Stored(base, names)
    check_base(weights, start)
    return weights, start
