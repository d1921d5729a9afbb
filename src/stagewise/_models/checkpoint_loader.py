"""Load checkpoints in turn, adapters over one copy of their base, and fingerprint their weights."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._models.checkpoints import EQUALS_BASE, Checkpoint
from stagewise._models.hub import ADAPTER_WEIGHTS, adapter_config, fetch, leaves_base_alone
from stagewise._models.loading import fit_vocabulary, load_weights, loading, peft, weights_digest
from stagewise._models.types import Model
from stagewise._models.weights.stored import opened

SKETCH = 256


def fingerprint(tensors: Iterable[torch.Tensor], sketched: Iterable[torch.Tensor]) -> dict[str, Any]:
    """A digest of every bit, and a few of the numbers, from which distances between checkpoints can be told."""
    spread = [t.detach().flatten()[:: max(1, t.numel() // SKETCH) | 1].float().cpu() for t in sketched]
    values = torch.cat([torch.zeros(1), *spread])
    sketch = values[torch.linspace(0, len(values) - 1, SKETCH).long()]
    return {"digest": weights_digest(tensors), "sketch": sketch.tolist()}


def is_empty_adapter(name: str) -> bool:
    """Whether this is an adapter that changes nothing."""
    if not (Path(name, ADAPTER_WEIGHTS).is_file() and (settings := adapter_config(name))):
        return False
    with opened(Path(name, ADAPTER_WEIGHTS)) as file:
        keys = [key for key in list(file.keys()) if "lora_A" not in key]
        return leaves_base_alone(settings) and not any(file.get_tensor(key).any() for key in keys)


class Loader:
    def __init__(self, base: str | None, device: str, trust_remote_code: bool) -> None:
        self.base, self.device, self.trust = base, device, trust_remote_code
        self._base_model: Model | None = None
        self._wrapped: Any = None
        self._adapters = 0
        self._altered = False

    def __call__(self, checkpoint: Checkpoint, keep_base: bool) -> tuple[Model, dict[str, Any]]:
        if checkpoint.revision is None and adapter_config(checkpoint.name) is not None:
            return self._with_adapter(checkpoint.name)
        model = load_weights(checkpoint.name, self.device, self.trust, checkpoint.revision)
        if keep_base:
            self._base_model = model
        # Most rows of an embedding never change.
        blocks = (
            w for w in model.parameters() if w.ndim == 2 and len(w) != model.get_input_embeddings().num_embeddings
        )
        return model, fingerprint(model.parameters(), blocks)

    def _with_adapter(self, name: str) -> tuple[Model, dict[str, Any]]:
        path = fetch(name, ADAPTER_WEIGHTS)
        assert path and self.base
        with opened(path) as file:
            tensors = {key: file.get_tensor(key) for key in sorted(file.keys())}
        if not tensors:
            raise InputError("the adapter is empty, so these weights equal the base model")
        if self._altered:
            self._base_model = self._wrapped = None
        settings = adapter_config(name) or {}
        # These adapters write to their base as they load, so the next one needs a fresh copy.
        self._altered = not leaves_base_alone(settings) or settings.get("bias", "none") != "none"
        if self._base_model is None:
            self._base_model = load_weights(self.base, self.device, self.trust, None)
        self._adapters += 1
        own = f"checkpoint{self._adapters}"
        with loading(name):
            if self._wrapped is None:
                fit_vocabulary(self._base_model, name)
                self._wrapped = peft().PeftModel.from_pretrained(self._base_model, name, own)
            else:
                self._wrapped.load_adapter(name, own)
                self._wrapped.set_adapter(own)
                for earlier in set(self._wrapped.peft_config) - {own}:
                    self._wrapped.delete_adapter(earlier)
        found = fingerprint(tensors.values(), (t for key, t in tensors.items() if "lora_B" in key))
        if is_empty_adapter(name):
            found["digest"] = EQUALS_BASE
        return self._wrapped.eval(), found | {"adapter": True}
