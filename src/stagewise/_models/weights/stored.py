"""A model's weights on disk, read one tensor at a time."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import get_local_safetensors_metadata, snapshot_download
from huggingface_hub.errors import NotASafetensorsRepoError, SafetensorsParsingError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.hub import fetch, read_config
from stagewise._models.weights.families import family_of
from stagewise._models.weights.matrices import Key, find_keys

_FLOATS = ("F64", "F32", "F16", "BF16")
_QUANTIZED = "holds quantized weights, whose stored numbers are not its matrices. Give a full-precision copy."


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Download or save it again.") from None


def _tensors(name: str) -> dict[str, tuple[Path, list[int], str]]:
    """Each tensor's file, shape and type."""
    try:
        found = fetch(name, "model.safetensors") or Path(name, "model.safetensors")
        folder = (
            found.parent
            if found.parent.exists()
            else Path(snapshot_download(name, allow_patterns="model*.safetensors*"))
        )
        files = get_local_safetensors_metadata(folder).files_metadata
    except NotASafetensorsRepoError:
        raise InputError(
            f"{name} has no safetensors weights, and pickles are never read. Save it with save_pretrained()."
        ) from None
    except (SafetensorsParsingError, OSError, json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Download or save it again.") from None
    return {key: (folder / file, t.shape, t.dtype) for file, about in files.items() for key, t in about.tensors.items()}


class Stored:
    def __init__(self, name: str | os.PathLike[str], names: Mapping[str, str] | None = None) -> None:
        self.name = os.fspath(name)
        self.config = read_config(self.name)
        if self.config.get("quantization_config") or self.config.get("quantization"):
            raise InputError(f"{self.name} {_QUANTIZED}")
        self.family = family_of(self.config, names)
        found = {key.removesuffix(".weight"): t for key, t in _tensors(self.name).items() if key.endswith(".weight")}
        self._places, self.shapes = {}, {}
        for key, module in find_keys(found, self.family, self.name).items():
            path, shape, dtype = found[module]
            if dtype not in _FLOATS:
                raise InputError(f"{self.name} {_QUANTIZED}")
            if len(shape) != 2:
                raise InputError(f"{self.name}: {module} is not a matrix. Check --name.")
            self._places[key] = path, module + ".weight"
            self.shapes[key] = (shape[1], shape[0]) if self.family.transposed else (shape[0], shape[1])
        self._cached = lru_cache(maxsize=1)(self._read)

    def get(self, key: Key) -> Tensor:
        return self._cached(key)

    def _read(self, key: Key) -> Tensor:
        # Opened anew each time, or every page of the file that was read would stay in memory.
        path, tensor = self._places[key]
        with opened(path) as file:
            weight = file.get_tensor(tensor).clone()
        if not all(extreme.isfinite() for extreme in weight.aminmax()):
            raise InputError(f"{self.name}: {tensor} holds NaN or infinite values. Use an earlier copy.")
        return weight.T if self.family.transposed else weight
