"""Load checkpoints in turn, adapters over one copy of their base, and fingerprint their weights."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._models.adapters import is_empty_adapter, is_removable, with_saved_adapter
from stagewise._models.checkpoints import EQUALS_BASE, Checkpoint
from stagewise._models.hub import ADAPTER_WEIGHTS, fetch, located
from stagewise._models.loading import load_weights
from stagewise._models.options import Loading
from stagewise._models.safetensors_files import opened
from stagewise._models.traits import named_weights, weights_digest
from stagewise._models.types import Model

SKETCH = 256


def fingerprint(tensors: Iterable[torch.Tensor], sketched: Iterable[torch.Tensor]) -> dict[str, Any]:
    """A digest of every bit, and a few of the numbers, from which distances between checkpoints can be told."""
    spread = [t.detach().flatten()[:: max(1, t.numel() // SKETCH) | 1].float().cpu().clone() for t in sketched]
    values = torch.cat([torch.zeros(1), *spread])
    sketch = values[torch.linspace(0, len(values) - 1, SKETCH).long()]
    return {"digest": weights_digest(tensors), "sketch": sketch.tolist()}


class Loader:
    """If there is an `adapter`, the `base` is loaded in the class that it was trained on, and is kept."""

    def __init__(self, base: Checkpoint | None, adapter: Checkpoint | None, how: Loading) -> None:
        self.base, self.how = base, replace(how, revision=None)
        self._adapter = adapter and located(adapter.name, adapter.revision)
        self._base_model: Model | None = None
        self._wrapped: Any = None

    def __call__(self, checkpoint: Checkpoint) -> tuple[Model, dict[str, Any]]:
        if self._adapter and checkpoint is self.base:
            model = self._bare_base()
        elif self._adapter and checkpoint.is_adapter:
            return self._with_adapter(located(checkpoint.name, checkpoint.revision))
        else:
            model = load_weights(checkpoint.name, replace(self.how, revision=checkpoint.revision))
        # Most rows of an embedding never change.
        rows = model.get_input_embeddings().num_embeddings
        blocks = (w for _, w in named_weights(model) if w.ndim == 2 and len(w) != rows and w.is_floating_point())
        return model, fingerprint((w for _, w in named_weights(model)), blocks)

    def _bare_base(self) -> Model:
        assert self.base
        if self._wrapped is not None:
            self._base_model, self._wrapped = self._wrapped.unload(), None
        if self._base_model is None:
            self._base_model = load_weights(self.base.name, self.how, self._adapter)
        return self._base_model

    def _with_adapter(self, name: str) -> tuple[Model, dict[str, Any]]:
        path = fetch(name, ADAPTER_WEIGHTS)
        assert path
        with opened(path) as file:
            tensors = {key: file.get_tensor(key) for key in sorted(file.keys())}
        if not tensors:
            raise InputError("the adapter is empty, so these weights equal the base model")
        # The base is given up unless this adapter loads, and can be taken off again.
        base, self._base_model = self._bare_base(), None
        model = with_saved_adapter(base, name)
        self._wrapped = model if is_removable(name) else None
        found = fingerprint(tensors.values(), (t for key, t in tensors.items() if "lora_B" in key))
        if is_empty_adapter(name):
            found["digest"] = EQUALS_BASE
        return model, found | {"adapter": True}
