"""Load checkpoints in turn, adapters over one copy of their base, and fingerprint their weights."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._models.adapters import is_empty_adapter, is_removable, with_saved_adapter
from stagewise._models.checkpoints import EQUALS_BASE, Checkpoint
from stagewise._models.hub import ADAPTER_WEIGHTS, fetch, resolve_revision
from stagewise._models.loading import load_weights
from stagewise._models.options import Loading
from stagewise._models.safetensors_files import open_safetensors
from stagewise._models.traits import named_weights, weights_digest
from stagewise._models.types import Model

# The number of a checkpoint's values that its sketch holds.
SKETCH_SIZE = 256


def fingerprint(tensors: Iterable[torch.Tensor], sketched: Iterable[torch.Tensor]) -> dict[str, Any]:
    """Return a `digest` of every bit of the `tensors`, and a `sketch` of the `sketched` ones.

    The sketch is a few of their values, from which distances between checkpoints can be told.
    """
    samples = [_spread_values(tensor) for tensor in sketched]
    # The zero gives a sketch even where no tensor is sketched.
    values = torch.cat([torch.zeros(1), *samples])
    places = torch.linspace(0, len(values) - 1, SKETCH_SIZE).long()
    return {"digest": weights_digest(tensors), "sketch": values[places].tolist()}


def _spread_values(tensor: torch.Tensor) -> torch.Tensor:
    """Return a copy of about `SKETCH_SIZE` of a tensor's values, taken at an odd stride."""
    stride = tensor.numel() // SKETCH_SIZE
    if stride % 2 == 0:
        stride += 1
    values = tensor.detach().flatten()[::stride]
    return values.float().cpu().clone()


def _block_matrices(model: Model) -> Iterator[torch.Tensor]:
    """Yield the model's floating-point matrices, except its embeddings, most of whose rows never change."""
    vocabulary_size = model.get_input_embeddings().num_embeddings
    for _, weight in named_weights(model):
        if weight.ndim == 2 and len(weight) != vocabulary_size and weight.is_floating_point():
            yield weight


class CheckpointLoader:
    """Loads the checkpoints of a scan, one at a time.

    If there is an `adapter`, the `base` is loaded in the class that it was trained on, and is kept for the next one.
    """

    def __init__(self, base: Checkpoint | None, adapter: Checkpoint | None, load_options: Loading) -> None:
        self._base = base
        self._load_options = load_options.changed(revision=None)
        self._adapter = None if adapter is None else resolve_revision(adapter.name, adapter.revision)
        # The base is kept either bare, or under the last adapter if that can be taken off again.
        self._base_model: Model | None = None
        self._adapted_model: Any = None

    def __call__(self, checkpoint: Checkpoint) -> tuple[Model, dict[str, Any]]:
        """Return a checkpoint's model, and the fingerprint of its weights."""
        if self._adapter and checkpoint is self._base:
            model = self._bare_base()
        elif self._adapter and checkpoint.is_adapter:
            return self._with_adapter(resolve_revision(checkpoint.name, checkpoint.revision))
        else:
            model = load_weights(checkpoint.name, self._load_options.changed(revision=checkpoint.revision))
        weights = (weight for _, weight in named_weights(model))
        return model, fingerprint(weights, _block_matrices(model))

    def _bare_base(self) -> Model:
        """Return the base with no adapter on it, and load it only if it was not kept."""
        assert self._base
        if self._adapted_model is not None:
            self._base_model = self._adapted_model.unload()
            self._adapted_model = None
        if self._base_model is None:
            self._base_model = load_weights(self._base.name, self._load_options, self._adapter)
        return self._base_model

    def _with_adapter(self, name: str) -> tuple[Model, dict[str, Any]]:
        """Return the base with this adapter on it, and the fingerprint of the adapter's weights alone."""
        tensors = _adapter_tensors(name)
        if not tensors:
            raise InputError("the adapter is empty, so these weights equal the base model")

        # The base is given up unless this adapter loads, and can be taken off again.
        base_model = self._bare_base()
        self._base_model = None
        model = with_saved_adapter(base_model, name)
        if is_removable(name):
            self._adapted_model = model

        b_matrices = [tensor for key, tensor in tensors.items() if "lora_B" in key]
        identity = fingerprint(tensors.values(), b_matrices)
        if is_empty_adapter(name):
            identity["digest"] = EQUALS_BASE
        identity["adapter"] = True
        return model, identity


def _adapter_tensors(name: str) -> dict[str, torch.Tensor]:
    """Return an adapter's tensors, in the order of their keys."""
    path = fetch(name, ADAPTER_WEIGHTS)
    assert path
    with open_safetensors(path) as file:
        return {key: file.get_tensor(key) for key in sorted(file.keys())}
