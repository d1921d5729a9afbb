"""What the theory's runs measured, gathered from their folder as arrays."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from stagewise._paper.auc import auc
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._stages.finder import Stages, find_stages

CHANCE = float(np.log(2))


@dataclass(frozen=True)
class Run:
    """One seed of one setting, up to its last probe before any divergence. Pairs are (h, g) or (W, V)."""

    seed: int
    setting: dict[str, Any]
    steps: np.ndarray
    diverged: int | None  # the first probe at which it had
    loss: np.ndarray  # [2, probes]
    auc: np.ndarray  # [2, probes]
    signal: np.ndarray  # [2, probes, d, d]
    noise: np.ndarray
    bands: pl.DataFrame | None  # None unless it reached its end
    stages: Stages
    predicted_loss: np.ndarray  # of h, at every probe of the folder

    @property
    def switch(self) -> int:
        """The probe at the switch, or the last one before it."""
        return int(np.searchsorted(self.steps, self.setting["switch"], "right")) - 1

    @property
    def weights(self) -> np.ndarray:
        return self.signal + self.noise


def size(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.norm(matrices, axis=(-2, -1))


def trace(matrices: np.ndarray) -> np.ndarray:
    return np.trace(matrices, axis1=-2, axis2=-1)


def date(steps: np.ndarray, h: np.ndarray, g: np.ndarray) -> Stages:
    return find_stages(steps, h, g, prior=CHANCE, form_floor="plateau", content_floor="plateau")


def read_runs(folder: RunFolder) -> list[list[Run]]:
    """By setting, and then by seed."""
    shared, vary = folder.manifest.settings, folder.manifest.vary
    steps = np.array([probe["step"] for probe in folder.probes()])
    labels = folder.items()["label"].to_numpy().reshape(-1, shared["test_prompts"])
    outputs = np.stack([folder.results(step).select("h", "g").to_numpy().T for step in steps], 1)
    outputs = outputs.reshape(2, len(steps), *labels.shape)
    weights = pl.concat(folder.results(step, "weights") for step in steps).partition_by("run")
    bands = folder.table("bands") if folder.status() == FINISHED else None

    def one_run(number: int, setting: dict[str, Any]) -> Run:
        table, d = weights[number].filter(~pl.col("diverged")), setting["d"]
        n = len(table)

        def blocks(name: str) -> np.ndarray:
            u = table[name].list.to_array(4 * d * d).to_numpy().reshape(n, 2 * d, 2 * d).astype(float)
            return np.stack([u[:, :d, :d], u[:, d:, d:]])

        scores = outputs[:, :n, number].astype(float)
        losses = np.logaddexp(0, -scores * labels[number])
        return Run(
            seed=shared["seed"] + number % shared["seeds"],
            setting=setting,
            steps=steps[:n],
            diverged=None if n == len(steps) else int(steps[n]),
            loss=losses.mean(-1),
            auc=auc(scores, labels[number]),
            signal=blocks("signal"),
            noise=blocks("noise"),
            bands=bands.filter(run=number) if bands is not None and n == len(steps) else None,
            stages=date(steps[:n], *losses),
            predicted_loss=weights[number]["predicted_loss"].to_numpy(),
        )

    settings = (shared | dict(zip(vary, values, strict=True)) for values in product(*vary.values()))
    seeds = shared["seeds"]
    return [[one_run(i * seeds + n, setting) for n in range(seeds)] for i, setting in enumerate(settings)]
