"""The attention matrices' spectra as a model trains."""

import polars as pl
from torch import Tensor

from stagewise._scoring.models import Model
from stagewise._spectra.families import FAMILIES, family_of
from stagewise._spectra.matrices import Key, Layout, Loaded, Weights
from stagewise._spectra.values import spectra


class _Snapshot:
    def __init__(self, weights: Weights, keys: set[Key]) -> None:
        self.name, self.config, self.family, self.shapes = weights.name, weights.config, weights.family, weights.shapes
        self._tensors = {key: weights.get(key).to("cpu", copy=True) for key in keys}

    def get(self, key: Key) -> Tensor:
        return self._tensors[key]


class Tracker:
    """Measures the weights of some layers, and their change from how they are now."""

    def __init__(self, model: Model, layers: str) -> None:
        self.weights = Loaded(model, "the model", family_of(model.config.to_dict(), None))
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
    return Tracker(model, layers)
