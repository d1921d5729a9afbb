"""The attention matrices' spectra as a model trains."""

import polars as pl
from torch import Tensor

from stagewise._errors import InputError
from stagewise._models.ranks import whole
from stagewise._models.types import Model
from stagewise._models.weights.families import FAMILIES
from stagewise._models.weights.matrices import Key, Layout, Loaded, Weights
from stagewise._models.weights.spectra import spectra
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._scoring.language_model import LanguageModel


class _Training(Loaded):
    """The matrices as they act: gathered if they are sharded, and with any LoRA change added."""

    def get(self, key: Key) -> Tensor:
        module = self.modules[key]
        weight = whole(module.weight.detach())
        for name in getattr(module, "active_adapters", ()):
            if name in module.lora_A:
                weight = weight.float() + whole(module.get_delta_weight(name).detach())
        return weight.T if self.family.transposed else weight


class _Snapshot:
    def __init__(self, weights: Weights, keys: set[Key]) -> None:
        self.name, self.config, self.family, self.shapes = weights.name, weights.config, weights.family, weights.shapes
        self._tensors = {key: weights.get(key).to("cpu", copy=True) for key in sorted(keys)}  # one order on all ranks

    def get(self, key: Key) -> Tensor:
        return self._tensors[key]


class SpectraProbe(Probe):
    """Measures the weights of some layers, and their change from how they are now."""

    def __init__(self, model: Model, layers: str) -> None:
        self.weights = _Training(model)
        self.layout = Layout(self.weights)
        attending = [layer for layer in self.layout.layers if self.layout.has(layer, "qk")]
        self.chosen = self.layout.choose(
            "attention,qk", [attending[len(attending) // 2]] if layers == "middle" else layers
        )
        self.stored = [place for place in self.chosen if place in self.layout.whole]
        self.start = _Snapshot(self.weights, {self.layout.whole[place].pieces[0].key for place in self.stored})

    def measure(self, at: Moment) -> Measurement:
        now = spectra(self.layout, self.weights, None, self.chosen)
        return Measurement(
            tables={"spectra": pl.concat([now, spectra(self.layout, self.weights, self.start, self.stored)])}
        )


def spectra_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """None if no layers are wanted, or if the default is and the model's layout is unknown."""
    model, layers = lm.model, plan.spectra
    if layers == "none" or (layers == "middle" and model.config.model_type not in FAMILIES):
        return None
    if getattr(model, "is_quantized", False) or any(getattr(m, "lora_magnitude_vector", None) for m in model.modules()):
        raise InputError("Spectra cannot be recorded for quantized weights or DoRA. Use spectra='none'.")
    return SpectraProbe(model, layers)
