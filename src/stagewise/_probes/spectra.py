"""The attention matrices' spectra as a model trains."""

import polars as pl
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.loading import Model
from stagewise._models.ranks import whole
from stagewise._models.weights.families import FAMILIES, family_of
from stagewise._models.weights.matrices import Key, Layout, Loaded, Weights
from stagewise._models.weights.spectra import spectra


class _Training(Loaded):
    """The matrices as they act: gathered if they are sharded, and with any LoRA change added."""

    def get(self, key: Key) -> Tensor:
        module = self.modules[key]
        weight = whole(module.weight.detach())
        weight = weight.T if self.family.transposed else weight
        for name in getattr(module, "active_adapters", ()):
            if name in module.lora_A:
                a, b = (whole(factors[name].weight.detach()).float() for factors in (module.lora_A, module.lora_B))
                weight = weight + module.scaling[name] * b @ a
        return weight


class _Snapshot:
    def __init__(self, weights: Weights, keys: set[Key]) -> None:
        self.name, self.config, self.family, self.shapes = weights.name, weights.config, weights.family, weights.shapes
        self._tensors = {key: weights.get(key).to("cpu", copy=True) for key in sorted(keys)}  # one order on all ranks

    def get(self, key: Key) -> Tensor:
        return self._tensors[key]


class Tracker:
    """Measures the weights of some layers, and their change from how they are now."""

    def __init__(self, model: Model, layers: str) -> None:
        self.weights = _Training(model, "the model", family_of(model.config.to_dict(), None))
        self.layout = Layout(self.weights)
        attending = [layer for layer in self.layout.layers if self.layout.has(layer, "qk")]
        self.chosen = self.layout.choose(
            "attention,qk", [attending[len(attending) // 2]] if layers == "middle" else layers
        )
        self.stored = [place for place in self.chosen if place in self.layout.whole]
        self.start = _Snapshot(self.weights, {self.layout.whole[place].pieces[0].key for place in self.stored})

    def __call__(self) -> pl.DataFrame:
        now = spectra(self.layout, self.weights, None, self.chosen)
        return pl.concat([now, spectra(self.layout, self.weights, self.start, self.stored)])


def tracker(model: Model, layers: str) -> Tracker | None:
    """None if no layers are wanted, or if the default is and the model's layout is unknown."""
    if layers == "none" or (layers == "middle" and model.config.model_type not in FAMILIES):
        return None
    if getattr(model, "is_quantized", False) or any(getattr(m, "lora_magnitude_vector", None) for m in model.modules()):
        raise InputError("Spectra cannot be recorded for quantized weights or DoRA. Use spectra='none'.")
    return Tracker(model, layers)
