"""The attention matrices' spectra as a model trains."""

from dataclasses import replace
from typing import Any

import polars as pl
from torch import Tensor

from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.ranks import whole
from stagewise._models.traits import is_quantized
from stagewise._models.types import Model
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._spectra.weights.families import FAMILIES
from stagewise._spectra.weights.matrices import Layout, loaded
from stagewise._spectra.weights.singular_values import spectra


def _acting(module: Any) -> Tensor:
    """A matrix as it acts: gathered if it is sharded, and with any LoRA change added."""
    adapters = [name for name in getattr(module, "active_adapters", ()) if name in module.lora_A]
    changes = (whole(module.get_delta_weight(name).detach()).float() for name in adapters)
    return sum(changes, whole(module.weight.detach()))


class SpectraProbe(Probe):
    """Measures the weights of some layers, and their change from how they are now."""

    def __init__(self, model: Model, layers: str) -> None:
        self.weights = loaded(model, read=_acting)
        self.layout = Layout(self.weights)
        attending = [layer for layer in self.layout.layers if self.layout.has(layer, "qk")]
        chosen = [attending[len(attending) // 2]] if layers == "middle" else layers
        self.chosen = self.layout.choose("attention,qk", chosen)
        self.stored = [place for place in self.chosen if place in self.layout.whole]
        keys = sorted({self.layout.whole[place].pieces[0].key for place in self.stored})  # one order on all ranks
        copies = {key: self.weights.get(key).to("cpu", copy=True) for key in keys}
        self.start = replace(self.weights, get=copies.__getitem__)

    def measure(self, at: Moment) -> Measurement:
        now = spectra(self.layout, self.weights, None, self.chosen)
        change = spectra(self.layout, self.weights, self.start, self.stored)
        return Measurement(tables={"spectra": pl.concat([now, change])})


def spectra_probe(lm: LanguageModel, layers: str) -> Probe | None:
    """None if no layers are wanted, or if the default is and the model's matrices cannot be read."""
    model = lm.model
    if layers == "none" or (layers == "middle" and (model.config.model_type not in FAMILIES or is_quantized(model))):
        return None
    if is_quantized(model) or any(getattr(m, "lora_magnitude_vector", None) for m in model.modules()):
        raise InputError("Spectra cannot be recorded for quantized weights or DoRA. Use spectra='none'.")
    return SpectraProbe(model, layers)
