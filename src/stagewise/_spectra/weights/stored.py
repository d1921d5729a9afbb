"""A model's weights on disk, read one tensor at a time."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from huggingface_hub import get_local_safetensors_metadata, snapshot_download
from huggingface_hub.errors import NotASafetensorsRepoError, SafetensorsParsingError
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.hub import fetch, read_config
from stagewise._models.safetensors_files import opened
from stagewise._spectra.weights.families import family_of
from stagewise._spectra.weights.matrices import Key, Weights, find_keys

_FLOATS = ("F64", "F32", "F16", "BF16")
_QUANTIZED = "holds quantized weights, whose stored numbers are not its matrices. Give a full-precision copy."


def _tensors(name: str) -> dict[str, tuple[Path, list[int], str]]:
    """Each tensor's file, shape and type."""
    try:
        whole = fetch(name, "model.safetensors")
        folder = whole.parent if whole else Path(name)
        if not folder.exists():
            folder = Path(snapshot_download(name, allow_patterns="model*.safetensors*"))
        files = get_local_safetensors_metadata(folder).files_metadata
    except NotASafetensorsRepoError:
        raise InputError(
            f"{name} has no safetensors weights, and pickles are never read. Save it with save_pretrained()."
        ) from None
    except (SafetensorsParsingError, OSError, json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Download or save it again.") from None
    return {key: (folder / file, t.shape, t.dtype) for file, about in files.items() for key, t in about.tensors.items()}


def stored_weights(name: str, names: Mapping[str, str] | None = None) -> Weights:
    config = read_config(name)
    if config.get("quantization_config") or config.get("quantization"):
        raise InputError(f"{name} {_QUANTIZED}")
    family, shapes = family_of(config, names), {}
    found = {key.removesuffix(".weight"): about for key, about in _tensors(name).items() if key.endswith(".weight")}
    modules = find_keys(found, family, name)
    for key, module in modules.items():
        _, shape, dtype = found[module]
        if dtype not in _FLOATS:
            raise InputError(f"{name} {_QUANTIZED}")
        if len(shape) != 2:
            raise InputError(f"{name}: {module} is not a matrix. Check --name.")
        shapes[key] = tuple(reversed(shape) if family.transposed else shape)

    def get(key: Key) -> Tensor:
        weight = read_tensor(found[modules[key]][0], modules[key] + ".weight", name)
        return weight.T if family.transposed else weight

    return Weights(name, config, family, shapes, lru_cache(maxsize=1)(get))


def read_tensor(path: Path, tensor: str, model: str) -> Tensor:
    # Opened anew each time, or every page of the file that was read would stay in memory.
    with opened(path) as file:
        weight = file.get_tensor(tensor).clone()
    if not all(extreme.isfinite() for extreme in weight.aminmax()):
        raise InputError(f"{model}: {tensor} holds NaN or infinite values. Use an earlier copy.")
    return weight
