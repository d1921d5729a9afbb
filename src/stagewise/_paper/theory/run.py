"""`theory`: simulate one setting or a sweep, write the run folder, and report."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch

from stagewise._errors import InputError
from stagewise._models.loading import choose_device
from stagewise._options.config import Config
from stagewise._options.keywords import takes_fields_of
from stagewise._paper.theory.analysis.results import TheoryResult
from stagewise._paper.theory.probe import Batch, Simulation
from stagewise._paper.theory.run_type import THEORY_RUN
from stagewise._paper.theory.settings import Setting, TheoryOptions
from stagewise._paper.theory.simulator import Simulator, shape_of
from stagewise._probes.schedule import probe_steps
from stagewise._record.opening import choose_folder
from stagewise._runs.reporting import draw_report
from stagewise._training.loop import Job, LoopOptions, train

PROBES_PER_DOUBLING = 6
MAX_BYTES = 8 * 2**30
# The scores, over all its runs, that one simulator computes in a step.
SCORES = 2**24


@takes_fields_of(TheoryOptions)
def theory(options: TheoryOptions) -> TheoryResult:
    """Run the paper's model on one or more seeds, date its stages and check its claims. See docs/theory.md."""
    settings = options.grid()
    switches = {setting.switch for setting in settings}
    schedule = sorted({*probe_steps(options.steps, PROBES_PER_DOUBLING), *switches})
    _check_size(settings, options.seeds, len(schedule))
    path = choose_folder(options.out, "theory")

    like = torch.zeros((), device=choose_device(options.device))
    seeds = range(options.seed, options.seed + options.seeds)
    simulation = Simulation(list(_batches(settings, seeds, like)), settings, schedule)
    varied = {name: list(dict.fromkeys(getattr(setting, name) for setting in settings)) for name in options.vary or {}}
    shared = {name: value for name, value in settings[0] if name not in varied}
    about = {
        "source": "theory",
        "made_by": "theory",
        "settings": {**shared, "seeds": options.seeds, "seed": options.seed},
        "vary": varied,
        "device": str(like.device),
    }
    config = Config.of("theory", options.changed(vary=varied or None), files=()).with_values(**dict.fromkeys(varied))
    train(
        path, Job(simulation, [simulation], schedule, about), options.part(LoopOptions, can_resume=False, config=config)
    )
    return cast(TheoryResult, draw_report(path, THEORY_RUN))


def _batches(settings: Sequence[Setting], seeds: range, like: torch.Tensor) -> Iterator[Batch]:
    """Share the runs out among simulators. A setting's runs are numbered together, by seed."""
    for same_shape in _indices_by_shape(settings):
        most_runs = _runs_per_simulator(settings[same_shape[0]])
        for setting_indices in _even_parts(same_shape, most_runs):
            most_seeds = max(1, most_runs // len(setting_indices))
            for seed_indices in _even_parts(range(len(seeds)), most_seeds):
                batch_settings = [settings[index] for index in setting_indices]
                batch_seeds = [seeds[index] for index in seed_indices]
                run_numbers = [setting * len(seeds) + seed for seed in seed_indices for setting in setting_indices]
                yield Batch(Simulator(batch_settings, batch_seeds, like), run_numbers)


def _runs_per_simulator(setting: Setting) -> int:
    return max(1, SCORES // (setting.prompts * setting.prompt_length))


def _indices_by_shape(settings: Sequence[Setting]) -> list[list[int]]:
    """Group the settings' indices, so that those of a group can share a simulator."""
    groups = defaultdict(list)
    for index, setting in enumerate(settings):
        groups[shape_of(setting)].append(index)
    return list(groups.values())


def _even_parts(values: Sequence[int], most: int) -> list[list[int]]:
    """Split the values into as few parts of at most this size as can be, with sizes as equal as can be."""
    parts = math.ceil(len(values) / most)
    return [part.tolist() for part in np.array_split(np.array(values), parts)]


def _check_size(settings: Sequence[Setting], seeds: int, probes: int) -> None:
    """Refuse runs that would need too much memory."""
    # Each simulator holds a copy of its prompts, and drawing one copy takes several more.
    prompt_bytes = 0
    for same_shape in _indices_by_shape(settings):
        setting = settings[same_shape[0]]
        simulators = math.ceil(len(same_shape) / _runs_per_simulator(setting))
        prompt_bytes += seeds * simulators * _bytes_of_prompts(setting)
    drawing_bytes = 8 * max(map(_bytes_of_prompts, settings))
    record_bytes = seeds * probes * sum(32 * setting.test_prompts + 96 * setting.d**2 for setting in settings)
    needed = 3 * prompt_bytes + drawing_bytes + record_bytes
    if needed > MAX_BYTES:
        raise InputError(
            f"These runs would need about {needed / 2**30:,.0f} GiB, and the limit is {MAX_BYTES // 2**30}. "
            "Use fewer seeds or settings, or lower --d, --length, --prompts or --test-prompts."
        )


def _bytes_of_prompts(setting: Setting) -> int:
    """Return the size in float32 of one run's training and test prompts."""
    parts = 2 if setting.weights == "full" or setting.tokens == "notebook" else 1
    tokens = (setting.prompts + setting.test_prompts) * setting.prompt_length
    return 4 * tokens * (setting.d + 2) * parts
