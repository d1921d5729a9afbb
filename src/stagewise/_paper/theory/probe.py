"""The theory's simulators as what the training loop trains, and as its probe on fresh prompts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from stagewise._paper.auc import auc
from stagewise._paper.theory.data import CLUSTERS, Prompts, World, draw_prompts
from stagewise._paper.theory.mean_field import predicted_loss
from stagewise._paper.theory.network import Blocks, make_network
from stagewise._paper.theory.settings import Setting
from stagewise._paper.theory.simulator import Simulator
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._training.loop import Learner

# Weights past this have diverged, though float32 can still hold them.
HUGE = 1e12


class _Tables(NamedTuple):
    """What a probe finds in one batch: each fresh prompt's `outputs`, and each run's `weights`."""

    outputs: pl.DataFrame
    weights: pl.DataFrame


class Batch:
    """One simulator and its fresh prompts.

    Attributes:
        runs: The number of each of the simulator's runs. Each seed's settings lie together.
        diverged: Whether each run has been found to diverge, at any probe so far.
        labels: The labels of the fresh prompts' queries, as [runs, prompts].
        items: A row for each fresh prompt of each run, which describes its query.
    """

    def __init__(self, simulator: Simulator, runs: Sequence[int]) -> None:
        self.simulator = simulator
        self.runs = np.array(runs)
        self.diverged = np.zeros(len(runs), bool)

        shared = simulator.settings[0]
        fresh = [
            draw_prompts(world, shared, seed, fresh=True)
            for world, seed in zip(simulator.worlds, simulator.seeds, strict=True)
        ]
        self.network = make_network(simulator.settings, simulator.worlds, fresh, simulator.like)
        self.labels = self._by_run([prompts.labels[:, -1] for prompts in fresh])
        self._item_ids = (self.runs[:, None] * shared.test_prompts + np.arange(shared.test_prompts)).ravel()
        self.items = self._describe_queries(fresh)

    def _by_run(self, by_seed: list[Tensor]) -> np.ndarray:
        """Return each seed's values once for each setting, as [runs, prompts]."""
        return torch.stack(by_seed).repeat_interleave(len(self.simulator.settings), 0).numpy()

    def _describe_queries(self, fresh: Sequence[Prompts]) -> pl.DataFrame:
        shared = self.simulator.settings[0]
        cluster_indices = self._by_run([prompts.cluster[:, -1] for prompts in fresh]).ravel()
        columns = {
            "item": self._item_ids,
            "run": self.runs.repeat(shared.test_prompts),
            "label": self.labels.ravel().astype(np.int8),
            "cluster": np.array(CLUSTERS, np.int8)[cluster_indices],
        }
        by_seed = [
            _query_coordinates(world, prompts, shared)
            for world, prompts in zip(self.simulator.worlds, fresh, strict=True)
        ]
        for name in by_seed[0]:
            values = self._by_run([coordinates[name] for coordinates in by_seed])
            columns[name] = values.ravel().astype(np.float32)
        return pl.DataFrame(columns)

    def _outputs(self, weights: Blocks) -> np.ndarray:
        """Return h and g, as [2, runs, prompts]. They are NaN for a run that has diverged."""
        outputs = torch.stack(self.network.outputs(weights)).mT.flatten(1, 2).cpu().numpy()
        outputs[:, self.diverged] = np.nan
        return outputs

    @torch.inference_mode()
    def _signal_losses(self) -> np.ndarray:
        """Return the losses of h and g on the training prompts, under the signal weights alone, as [2, runs]."""
        network = self.simulator.network
        outputs = torch.stack(network.outputs(self.simulator.signal))  # [2, seeds, prompts, settings]
        losses = torch.nn.functional.softplus(-outputs * network.query_labels).mean(2)
        return losses.flatten(1).cpu().numpy()

    def _flat_matrices(self, weights: Blocks) -> np.ndarray:
        """Return each run's U as one row."""
        return self.network.matrix(weights).flatten(2).flatten(0, 1).cpu().numpy()

    def measure(self) -> _Tables:
        """Return each prompt's outputs and each run's weights, and mark the runs that have diverged."""
        weights = self.simulator.weights
        largest_weight = weights.abs().amax((0, 3, 4)).flatten()
        is_bounded = (largest_weight < HUGE).cpu().numpy()  # which a NaN is not
        self.diverged |= ~is_bounded
        h, g = self._outputs(weights)
        self.diverged |= ~np.isfinite(h + g).all(-1)

        outputs = pl.DataFrame({"item": self._item_ids, "h": h.ravel(), "g": g.ravel()})
        h_signal_loss, g_signal_loss = self._signal_losses()
        matrices = pl.DataFrame(
            {
                "run": self.runs,
                "diverged": self.diverged,
                "signal": self._flat_matrices(self.simulator.signal),
                "noise": self._flat_matrices(self.simulator.noise),
                "h_signal_loss": h_signal_loss,
                "g_signal_loss": g_signal_loss,
            }
        )
        return _Tables(outputs, matrices.with_columns(pl.col("signal", "noise").arr.to_list()))

    def bands(self) -> pl.DataFrame:
        """Return the AUCs that are left with only the largest, or only the smallest, of U's singular components."""
        weights = self.simulator.weights.nan_to_num(nan=0, posinf=0, neginf=0).clamp(-HUGE, HUGE)
        left, values, right = (factor.to(weights.device) for factor in torch.linalg.svd(weights.cpu()))
        components = values.shape[0] * values.shape[-1]
        from_largest = _ranks_across_blocks(values)
        ranks_by_side = {"largest": from_largest, "smallest": components - 1 - from_largest}

        tables = []
        for side, ranks in ranks_by_side.items():
            for kept in range(components + 1):
                kept_values = values * (ranks < kept)
                cut_weights = (left * kept_values[..., None, :]) @ right
                h_auc, g_auc = auc(self._outputs(cut_weights), self.labels)
                cut = {"run": self.runs, "side": side, "kept": kept, "elementary_auc": h_auc, "specialized_auc": g_auc}
                tables.append(pl.DataFrame(cut))
        return pl.concat(tables).fill_nan(None)


def _query_coordinates(world: World, prompts: Prompts, setting: Setting) -> dict[str, Tensor]:
    """Return where the queries lie: P along and across w, and Q along and across the notebook's ζ."""
    p = prompts.p[:, -1]
    q = world.q_centres(setting)[prompts.cluster[:, -1]] if prompts.q is None else prompts.q[:, -1]
    across_w = torch.linalg.svd(world.w[None]).Vh[-1]
    return {
        "p_along": p @ world.w,
        "p_across": p @ across_w,
        "q_along": q.sum(1) / setting.d**0.5,
        "q_across": (q[:, 0] - q[:, 1]) / 2**0.5,
    }


def _ranks_across_blocks(values: Tensor) -> Tensor:
    """Return each singular value's rank among all of its run's, from 0 for the largest.

    Both are [blocks, seeds, settings, size].
    """
    by_run = values.movedim(0, -2).flatten(-2)
    ranks = by_run.argsort(-1, descending=True).argsort(-1)
    return ranks.unflatten(-1, (len(values), -1)).movedim(-2, 0)


class Simulation(Learner, Probe):
    """All the runs of a folder, which are probed at `steps`. A setting's runs are numbered together, by seed."""

    def __init__(self, batches: list[Batch], settings: Sequence[Setting], steps: list[int]) -> None:
        self.batches = batches
        self._band_steps = {steps[-1], *(setting.switch for setting in settings)}
        seed_count = sum(len(batch.runs) for batch in batches) // len(settings)
        by_setting = [predicted_loss(setting, steps) for setting in settings]
        by_run = np.repeat(by_setting, seed_count, axis=0)
        self._predicted_by_step = dict(zip(steps, by_run.T, strict=True))

    def step(self, step: int, lr_factor: float) -> None:
        """Train every run up to this step. Each follows its own setting's rates, so `lr_factor` is not used."""
        for batch in self.batches:
            batch.simulator.advance(step)

    def describe(self) -> Description:
        """Return the table of all runs' fresh prompts."""
        items = pl.concat(batch.items for batch in self.batches)
        return Description(files={"items": items.sort("item")})

    def measure(self, at: Moment) -> Measurement:
        """Return the outputs and weights of all runs, and at each switch and at the end their bands too."""
        by_batch = [batch.measure() for batch in self.batches]
        outputs = pl.concat(measured.outputs for measured in by_batch)
        weights = pl.concat(measured.weights for measured in by_batch)
        tables = {
            "probes": outputs.sort("item").fill_nan(None),
            "weights": weights.sort("run").with_columns(predicted_loss=self._predicted_by_step[at.step]),
        }
        if at.step in self._band_steps:
            tables["bands"] = pl.concat(batch.bands() for batch in self.batches)
        return Measurement(tables=tables)
