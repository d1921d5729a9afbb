"""`theory`: simulate one setting or a sweep, write the run folder, and report."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import torch

from stagewise._errors import InputError, require_count
from stagewise._models.loading import choose_device
from stagewise._paper.theory.analysis.results import TheoryResult
from stagewise._paper.theory.probe import Batch, Simulation
from stagewise._paper.theory.run_type import THEORY_RUN
from stagewise._paper.theory.settings import SEEDS, Setting, grid
from stagewise._paper.theory.simulator import Simulator, shape_of
from stagewise._probes.schedule import probe_steps
from stagewise._record.opening import choose_folder
from stagewise._runs.reporting import draw_report
from stagewise._training.loop import Job, RunOptions, train

PROBES_PER_DOUBLING = 6
MAX_BYTES = 8 * 2**30
# The scores, over all its runs, that one simulator computes in a step.
SCORES = 2**24


def theory(
    *,
    seeds: int = SEEDS,
    seed: int = 0,
    vary: Mapping[str, Sequence[Any]] | None = None,
    out: str | os.PathLike[str] | None = None,
    device: str = "auto",
    progress: bool = False,
    **parameters: Any,
) -> TheoryResult:
    """Run the paper's model on `seeds` seeds from `seed` up, date its stages and check its claims.

    `parameters` are those of docs/theory.md. `vary` gives values for one or two of them, to sweep.
    """
    require_count("--seeds", seeds, 1)
    require_count("--seed", seed, 0)
    settings = grid(parameters, vary or {})
    steps = sorted({*probe_steps(settings[0].steps, PROBES_PER_DOUBLING), *(setting.switch for setting in settings)})
    _check_size(settings, seeds, len(steps))
    path, like = choose_folder(out, "theory"), torch.zeros((), device=choose_device(device))
    simulation = Simulation(list(_batches(settings, range(seed, seed + seeds), like)), settings, steps)
    varied = {name: list(dict.fromkeys(getattr(s, name) for s in settings)) for name in vary or {}}
    shared = {name: value for name, value in asdict(settings[0]).items() if name not in varied}
    shared |= {"seeds": seeds, "seed": seed}
    about = {"source": "theory", "made_by": "theory", "settings": shared, "vary": varied, "device": str(like.device)}
    train(path, Job(simulation, [simulation], steps, about), RunOptions(device, progress))
    return cast(TheoryResult, draw_report(path, THEORY_RUN))


def _batches(settings: Sequence[Setting], seeds: range, like: torch.Tensor) -> Iterator[Batch]:
    """Share the runs out among simulators. A setting's runs are numbered together, by seed."""
    for numbers in _by_shape(settings):
        room = _room(settings[numbers[0]])
        for some in _even_parts(numbers, room):
            for places in _even_parts(range(len(seeds)), max(1, room // len(some))):
                simulator = Simulator([settings[i] for i in some], [seeds[n] for n in places], like)
                yield Batch(simulator, [i * len(seeds) + n for n in places for i in some])


def _room(setting: Setting) -> int:
    return max(1, SCORES // (setting.prompts * setting.prompt_length))


def _by_shape(settings: Sequence[Setting]) -> list[list[int]]:
    groups = defaultdict(list)
    for i, setting in enumerate(settings):
        groups[shape_of(setting)].append(i)
    return list(groups.values())


def _even_parts(values: Sequence[int], most: int) -> list[list[int]]:
    return [part.tolist() for part in np.array_split(np.array(values), -(-len(values) // most))]


def _check_size(settings: Sequence[Setting], seeds: int, probes: int) -> None:
    def prompts(s: Setting) -> int:
        parts = 2 if s.weights == "full" or s.tokens == "notebook" else 1
        return 4 * (s.prompts + s.test_prompts) * s.prompt_length * (s.d + 2) * parts

    # Each simulator holds a copy of its prompts, and drawing one copy takes several more.
    held = seeds * sum(prompts(settings[n[0]]) * -(-len(n) // _room(settings[n[0]])) for n in _by_shape(settings))
    records = seeds * probes * sum(32 * s.test_prompts + 96 * s.d**2 for s in settings)
    if (needed := 3 * held + 8 * max(map(prompts, settings)) + records) > MAX_BYTES:
        raise InputError(
            f"These runs would need about {needed / 2**30:,.0f} GiB, and the limit is {MAX_BYTES // 2**30}. "
            "Use fewer seeds or settings, or lower --d, --length, --prompts or --test-prompts."
        )
