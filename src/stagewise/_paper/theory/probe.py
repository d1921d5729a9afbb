"""The theory's simulators as what the training loop trains, and as its probe on fresh prompts."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch

from stagewise._paper.auc import auc
from stagewise._paper.theory.data import CLUSTERS, draw
from stagewise._paper.theory.mean_field import predicted_loss
from stagewise._paper.theory.network import Blocks, Network
from stagewise._paper.theory.settings import Setting
from stagewise._paper.theory.simulator import Simulator
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._training.loop import Learner

# Weights past this have diverged, though float32 can still hold them.
HUGE = 1e12


class Simulation(Learner, Probe):
    """All the runs of a folder, which are probed at `steps`. A setting's runs are numbered together, by seed."""

    def __init__(self, batches: list["Batch"], settings: Sequence[Setting], steps: list[int]) -> None:
        self.batches, self.banded = batches, {steps[-1], *(setting.switch for setting in settings)}
        seeds = sum(len(batch.runs) for batch in batches) // len(settings)
        predicted = np.repeat([predicted_loss(setting, steps) for setting in settings], seeds, axis=0)
        self.predicted = dict(zip(steps, predicted.T, strict=True))

    def step(self, step: int, lr_factor: float) -> None:
        for batch in self.batches:
            batch.simulator.advance(step)

    def describe(self) -> Description:
        return Description(files={"items": pl.concat(batch.items for batch in self.batches).sort("item")})

    def measure(self, at: Moment) -> Measurement:
        outputs, weights = map(pl.concat, zip(*(batch.measure() for batch in self.batches), strict=True))
        tables = {"probes": outputs.sort("item").fill_nan(None)}
        tables["weights"] = weights.sort("run").with_columns(predicted_loss=self.predicted[at.step])
        if at.step in self.banded:
            tables["bands"] = pl.concat(batch.bands() for batch in self.batches)
        return Measurement(tables=tables)


class Batch:
    """One simulator and its fresh prompts. `runs` numbers its runs: each seed's settings lie together."""

    def __init__(self, simulator: Simulator, runs: Sequence[int]) -> None:
        self.simulator, self.runs = simulator, np.array(runs)
        first, worlds = simulator.settings[0], simulator.worlds
        fresh = [draw(world, first, seed, True) for world, seed in zip(worlds, simulator.seeds, strict=True)]
        self.network = Network(simulator.settings, worlds, fresh, simulator.like)
        self.item = (self.runs[:, None] * first.test_prompts + np.arange(first.test_prompts)).ravel()
        self.diverged = np.zeros(len(runs), bool)

        def each_run(by_seed: list[torch.Tensor]) -> np.ndarray:
            return torch.stack(by_seed).repeat_interleave(len(simulator.settings), 0).numpy()

        self.labels = each_run([prompts.y[:, -1] for prompts in fresh])
        along, across, q_along, q_across = [], [], [], []
        for world, prompts in zip(worlds, fresh, strict=True):
            other = torch.linalg.svd(world.w[None]).Vh[-1]
            along.append(prompts.p[:, -1] @ world.w)
            across.append(prompts.p[:, -1] @ other)
            q = world.q_tokens(first)[prompts.cluster[:, -1]] if prompts.q is None else prompts.q[:, -1]
            q_along.append(q.sum(1) / first.d**0.5)
            q_across.append((q[:, 0] - q[:, 1]) / 2**0.5)
        self.items = pl.DataFrame(
            {
                "item": self.item,
                "run": self.runs.repeat(first.test_prompts),
                "label": self.labels.ravel().astype(np.int8),
                "cluster": np.array(CLUSTERS, np.int8)[each_run([prompts.cluster[:, -1] for prompts in fresh]).ravel()],
                "p_along": each_run(along).ravel().astype(np.float32),
                "p_across": each_run(across).ravel().astype(np.float32),
                # Along and across the notebook's ζ.
                "q_along": each_run(q_along).ravel().astype(np.float32),
                "q_across": each_run(q_across).ravel().astype(np.float32),
            }
        )

    def _outputs(self, weights: Blocks) -> np.ndarray:
        """h and g, as [2, runs, prompts]. NaN for a run that has diverged."""
        outputs = torch.stack(self.network.outputs(weights)).mT.flatten(1, 2).cpu().numpy()
        outputs[:, self.diverged] = np.nan
        return outputs

    def measure(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each prompt's outputs, and each run's weights."""
        weights = self.simulator.weights
        self.diverged |= ~(weights.abs().amax((0, 3, 4)) < HUGE).flatten().cpu().numpy()
        h, g = self._outputs(weights)
        self.diverged |= ~np.isfinite(h + g).all(-1)
        parts = {"signal": self.simulator.signal, "noise": self.simulator.noise}
        flat = {name: self.network.matrix(part).flatten(2).flatten(0, 1).cpu().numpy() for name, part in parts.items()}
        matrices = pl.DataFrame({"run": self.runs, "diverged": self.diverged, **flat})
        outputs = pl.DataFrame({"item": self.item, "h": h.ravel(), "g": g.ravel()})
        return outputs, matrices.with_columns(pl.col(*parts).arr.to_list())

    def bands(self) -> pl.DataFrame:
        """The skill that is left with only the largest, or only the smallest, of U's singular components."""
        weights = self.simulator.weights.nan_to_num(0, 0, 0).clamp(-HUGE, HUGE)
        left, values, right = (part.to(weights.device) for part in torch.linalg.svd(weights.cpu()))
        pooled = values.movedim(0, -2).flatten(-2)
        rank = pooled.argsort(-1, descending=True).argsort(-1).unflatten(-1, (len(values), -1)).movedim(-2, 0)
        size, tables = pooled.shape[-1], []
        for side, order in (("largest", rank), ("smallest", size - 1 - rank)):
            for kept in range(size + 1):
                skill = auc(self._outputs(left * (values * (order < kept))[..., None, :] @ right), self.labels)
                columns = {"elementary_auc": skill[0], "specialized_auc": skill[1]}
                tables.append(pl.DataFrame({"run": self.runs, "side": side, "kept": kept, **columns}))
        return pl.concat(tables).fill_nan(None)
