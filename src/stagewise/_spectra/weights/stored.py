"""A model's weights on disk, read one tensor at a time."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import get_local_safetensors_metadata, snapshot_download
from huggingface_hub.errors import NotASafetensorsRepoError, SafetensorsParsingError
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.hub import fetch, read_config
from stagewise._models.safetensors_files import open_safetensors
from stagewise._spectra.weights.families import family_of
from stagewise._spectra.weights.matrices import Key, Weights, find_keys

_FLOATS = ("F64", "F32", "F16", "BF16")
_QUANTIZED = "holds quantized weights, whose stored numbers are not its matrices. Give a full-precision copy."


class _StoredTensor(NamedTuple):
    file: Path
    shape: list[int]
    dtype: str


def _stored_tensors(name: str) -> dict[str, _StoredTensor]:
    """Return each of a model's tensors by its name, from the headers of its files. Those are downloaded if need be."""
    try:
        single_file = fetch(name, "model.safetensors")
        folder = single_file.parent if single_file else Path(name)
        if not folder.exists():
            folder = Path(snapshot_download(name, allow_patterns="model*.safetensors*"))
        headers = get_local_safetensors_metadata(folder).files_metadata
    except NotASafetensorsRepoError:
        raise InputError(
            f"{name} has no safetensors weights, and pickles are never read. Save it with save_pretrained()."
        ) from None
    except (SafetensorsParsingError, OSError, json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Download or save it again.") from None

    tensors = {}
    for file_name, header in headers.items():
        for tensor_name, tensor in header.tensors.items():
            tensors[tensor_name] = _StoredTensor(folder / file_name, tensor.shape, tensor.dtype)
    return tensors


def stored_weights(name: str, names: Mapping[str, str] | None = None) -> Weights:
    """Return the weights of a model on disk or on the hub. `names` describes a family that is not known."""
    config = read_config(name)
    if config.get("quantization_config") or config.get("quantization"):
        raise InputError(f"{name} {_QUANTIZED}")
    family = family_of(config, names)

    weight_by_module = {}
    for tensor_name, tensor in _stored_tensors(name).items():
        if tensor_name.endswith(".weight"):
            weight_by_module[tensor_name.removesuffix(".weight")] = tensor
    modules = find_keys(weight_by_module, family, name)

    shapes: dict[Key, tuple[int, ...]] = {}
    for key, module in modules.items():
        shape = _matrix_shape(weight_by_module[module], module, name)
        shapes[key] = shape[::-1] if family.transposed else shape

    @lru_cache(maxsize=1)
    def get(key: Key) -> Tensor:
        module = modules[key]
        weight = read_tensor(weight_by_module[module].file, f"{module}.weight", name)
        return weight.T if family.transposed else weight

    return Weights(name, config, family, shapes, get)


def _matrix_shape(tensor: _StoredTensor, module: str, model: str) -> tuple[int, ...]:
    """Return the shape of a module's weight, and refuse one that is not a matrix of floats."""
    if tensor.dtype not in _FLOATS:
        raise InputError(f"{model} {_QUANTIZED}")
    if len(tensor.shape) != 2:
        raise InputError(f"{model}: {module} is not a matrix. Check --name.")
    return tuple(tensor.shape)


def read_tensor(path: Path, tensor: str, model: str) -> Tensor:
    """Return the named tensor from a safetensors file, and refuse one that is not finite."""
    # Opened anew each time, or every page of the file that was read would stay in memory.
    with open_safetensors(path) as file:
        weight = file.get_tensor(tensor).clone()
    least, greatest = weight.aminmax()
    if not (least.isfinite() and greatest.isfinite()):
        raise InputError(f"{model}: {tensor} holds NaN or infinite values. Use an earlier copy.")
    return weight
