"""The attention matrices' spectra as a model trains."""

from dataclasses import replace
from typing import Any

import polars as pl
from torch import Tensor

from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.ranks import gather_shards
from stagewise._models.traits import is_quantized
from stagewise._models.types import Model
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._spectra.weights.families import FAMILIES
from stagewise._spectra.weights.matrices import Layout, Weights, loaded_weights
from stagewise._spectra.weights.singular_values import spectra


def _effective_weight(module: Any) -> Tensor:
    """Return a module's matrix as it acts: gathered if it is sharded, and with any LoRA change added."""
    weight = gather_shards(module.weight.detach())
    for adapter in getattr(module, "active_adapters", ()):
        if adapter in module.lora_A:
            change = gather_shards(module.get_delta_weight(adapter).detach())
            weight = weight + change.float()
    return weight


class SpectraProbe(Probe):
    """A probe of the attention weights of some layers, and of their change from how they are when it is made.

    `layers` is "middle", or layers as a user writes them.
    """

    def __init__(self, model: Model, layers: str) -> None:
        self.weights = loaded_weights(model, read=_effective_weight)
        self.layout = Layout(self.weights)
        chosen_layers = [_middle_layer(self.layout)] if layers == "middle" else layers
        self.chosen = self.layout.choose("attention,qk", chosen_layers)
        # The product qk is not stored, and its change is not measured.
        self.stored = [place for place in self.chosen if place in self.layout.whole]
        self.start = self._copy_of_stored()

    def _copy_of_stored(self) -> Weights:
        """Return the weights with a copy, on the CPU, of each tensor that holds a chosen matrix."""
        keys = {self.layout.whole[place].pieces[0].key for place in self.stored}
        # Every rank must gather the tensors in the same order.
        copies = {key: self.weights.get(key).to("cpu", copy=True) for key in sorted(keys)}
        return replace(self.weights, get=copies.__getitem__)

    def measure(self, at: Moment) -> Measurement:
        """Return the spectra of the weights, and those of their change since the start."""
        of_weights = spectra(self.layout, self.weights, None, self.chosen)
        of_change = spectra(self.layout, self.weights, self.start, self.stored)
        return Measurement(tables={"spectra": pl.concat([of_weights, of_change])})


def _middle_layer(layout: Layout) -> int:
    """Return the middle one of the layers that have attention."""
    attention_layers = [layer for layer in layout.layers if layout.has(layer, "qk")]
    return attention_layers[len(attention_layers) // 2]


def spectra_probe(lm: LanguageModel, layers: str) -> Probe | None:
    """Return the probe of these layers' spectra.

    It is None for "none". It is also None for the default, "middle", if the model's matrices cannot be read.
    """
    if layers == "none":
        return None
    model = lm.model
    if layers == "middle" and (model.config.model_type not in FAMILIES or is_quantized(model)):
        return None
    if is_quantized(model) or _has_dora(model):
        raise InputError("Spectra cannot be recorded for quantized weights or DoRA. Use spectra='none'.")
    return SpectraProbe(model, layers)


def _has_dora(model: Model) -> bool:
    return any(getattr(module, "lora_magnitude_vector", None) for module in model.modules())
