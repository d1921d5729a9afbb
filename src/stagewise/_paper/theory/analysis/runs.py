"""What the theory's runs measured, gathered from their folder as arrays."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from stagewise._paper.auc import auc
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._stages.finder import Stages, find_stages

CHANCE_LOSS = float(np.log(2))
CHANCE_AUC = 0.5

# Places along the first axis of a run's arrays. The block W gives the output h on the elementary part P, and the block
# V gives g on the specialized part Q.
H = W = 0
G = V = 1


@dataclass(frozen=True)
class Run:
    """One seed of one setting, up to its last probe before any divergence.

    Attributes:
        seed: The run's seed.
        setting: The value of each of the model's parameters.
        steps: The step of each probe.
        diverged_at: The step of the first probe at which it had diverged, if it did.
        loss: The losses of h and g on fresh prompts, as [2, probes].
        auc: Their AUCs, as [2, probes].
        signal_loss: Their losses on the training prompts under the signal alone. Earlier formats have none.
        signal: The part of W and V that collects the gradients, as [2, probes, d, d].
        noise: The part that collects the first weights and the gradient's noise, likewise.
        bands: The AUCs with some singular components removed. None unless the run reached its end.
        stages: When each part was learned.
        predicted_loss: The mean-field loss of h, at every probe of the folder.
    """

    seed: int
    setting: dict[str, Any]
    steps: np.ndarray
    diverged_at: int | None
    loss: np.ndarray
    auc: np.ndarray
    signal_loss: np.ndarray | None
    signal: np.ndarray
    noise: np.ndarray
    bands: pl.DataFrame | None
    stages: Stages
    predicted_loss: np.ndarray

    @property
    def switch(self) -> int:
        """The index of the probe at the switch, or of the last one before it."""
        return int(np.searchsorted(self.steps, self.setting["switch"], "right")) - 1

    @property
    def weights(self) -> np.ndarray:
        """W and V, as [2, probes, d, d]."""
        return self.signal + self.noise

    @property
    def is_finished(self) -> bool:
        """Whether the run reached its end, so that the claims can be judged on it."""
        return self.bands is not None


def frobenius_norm(matrices: np.ndarray) -> np.ndarray:
    """Return the Frobenius norm of each matrix in the last two axes."""
    return np.linalg.norm(matrices, axis=(-2, -1))


def trace(matrices: np.ndarray) -> np.ndarray:
    """Return the trace of each matrix in the last two axes."""
    return np.trace(matrices, axis1=-2, axis2=-1)


def date_stages(steps: np.ndarray, h_loss: np.ndarray, g_loss: np.ndarray) -> Stages:
    """Return the stages, with h as form and g as content. Each loss is dated against the level at which it flattens."""
    return find_stages(steps, h_loss, g_loss, prior=CHANCE_LOSS, form_floor="plateau", content_floor="plateau")


def read_runs(folder: RunFolder) -> list[list[Run]]:
    """Return a folder's runs, by setting and then by seed."""
    shared = folder.manifest.settings
    vary = folder.manifest.vary
    seeds = range(shared["seed"], shared["seed"] + shared["seeds"])
    records = _Records(folder)
    runs = []
    for index, values in enumerate(product(*vary.values())):
        setting = shared | dict(zip(vary, values, strict=True))
        numbered_seeds = enumerate(seeds, start=index * len(seeds))
        runs.append([records.run(number, seed, setting) for number, seed in numbered_seeds])
    return runs


class _Records:
    """The tables of a folder, which hold all its runs together."""

    def __init__(self, folder: RunFolder) -> None:
        self.steps = np.array([probe["step"] for probe in folder.probes()])
        test_prompts = folder.manifest.settings["test_prompts"]
        self.labels = folder.items()["label"].to_numpy().reshape(-1, test_prompts)  # [runs, prompts]
        by_step = [folder.results(step).select("h", "g").to_numpy().T for step in self.steps]
        self.outputs = np.stack(by_step, 1).reshape(2, len(self.steps), *self.labels.shape)
        self.weights = pl.concat(folder.results(step, "weights") for step in self.steps).partition_by("run")
        self.bands = folder.table("bands") if folder.status() == FINISHED else None

    def run(self, number: int, seed: int, setting: dict[str, Any]) -> Run:
        """Return the run with this number."""
        weights = self.weights[number].filter(~pl.col("diverged"))
        probe_count = len(weights)
        steps = self.steps[:probe_count]
        has_diverged = probe_count != len(self.steps)
        outputs = self.outputs[:, :probe_count, number].astype(float)
        labels = self.labels[number]
        losses = np.logaddexp(0, -outputs * labels)
        return Run(
            seed=seed,
            setting=setting,
            steps=steps,
            diverged_at=int(self.steps[probe_count]) if has_diverged else None,
            loss=losses.mean(-1),
            auc=auc(outputs, labels),
            signal_loss=_signal_losses(weights),
            signal=_diagonal_blocks(weights["signal"], setting["d"]),
            noise=_diagonal_blocks(weights["noise"], setting["d"]),
            bands=None if self.bands is None or has_diverged else self.bands.filter(run=number),
            stages=date_stages(steps, losses[H], losses[G]),
            predicted_loss=self.weights[number]["predicted_loss"].to_numpy(),
        )


def _signal_losses(weights: pl.DataFrame) -> np.ndarray | None:
    if "h_signal_loss" not in weights:
        return None
    return weights["h_signal_loss", "g_signal_loss"].to_numpy().T.astype(float)


def _diagonal_blocks(flat_matrices: pl.Series, d: int) -> np.ndarray:
    """Return W and V as [2, probes, d, d], from each probe's U as a list."""
    size = 2 * d
    rows = flat_matrices.list.to_array(size * size).to_numpy()
    u = rows.reshape(len(flat_matrices), size, size).astype(float)
    return np.stack([u[:, :d, :d], u[:, d:, d:]])
