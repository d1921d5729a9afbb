"""The forecast at half progress, against the step at which content was then learned.

    python benchmarks/forecast.py FOLDER fit|test COUNTERFACT [RUN...]

The forecast's constants were chosen on the `fit` runs. The `test` runs have other seeds, sizes and rates. Both are
kept in FOLDER. Any further run folders are judged with them.
"""

import itertools
import math
import sys
from pathlib import Path

import numpy as np
from sizes import TOY, sized

import stagewise
from stagewise._analysis.sample import Sample, date_facts
from stagewise._record.opening import open_run

# Facts, the rate, the batch, probes per doubling, and steering.
SETTINGS = {
    "fit": [
        (200, 1e-3, 32, 4, "stop"),
        (400, 5e-4, 32, 2, "stop"),
        (300, 2e-3, 16, 2, "stop"),
        (500, 1e-3, 32, 4, "focus,stop"),
    ],
    "test": [
        (150, 2e-3, 32, 4, "stop"),
        (250, 4e-4, 32, 2, "stop"),
        (350, 1.5e-3, 32, 4, "stop"),
        (120, 8e-4, 8, 2, "stop"),
        (700, 7e-4, 32, 2, "stop"),
        (450, 1.2e-3, 24, 2, "focus,stop"),
    ],
}
SEEDS = {"fit": [100], "test": [0, 1]}
if TOY:
    SETTINGS = {which: [(24, 2e-3, 24, 4, "stop")] for which in SETTINGS}


def replayed(path: Path) -> tuple[int | None, dict]:
    """The step at which content was learned, and the stages as they were known at each probe."""
    folder = open_run(path)
    steps = [probe["step"] for probe in folder.probes()]
    sample = Sample(folder, steps[0])
    so_far = {
        step: date_facts(sample.at(steps[: n + 1]).filter(group="trained")).stages for n, step in enumerate(steps)
    }
    return so_far[steps[-1]].content_step, so_far


def judged(name: str, truth: int | None, so_far: dict) -> tuple[float, bool] | None:
    """The forecast over the true step, and whether its interval held that. None if content was never learned."""
    if truth is None:
        print(f"{name}: content was not learned")
        return None
    step, stages = next((step, stages) for step, stages in so_far.items() if stages.content.progress >= 0.5)
    ahead, progress = stages.forecast, stages.content.progress
    print(f"{name}: at step {step} ({progress:.0%}), {ahead}; true {truth}")
    if ahead is None:
        return None if progress >= 0.9 else (math.nan, False)
    return ahead.step / truth, ahead.low <= truth <= ahead.high


def coverage(replays: list[tuple[int | None, dict]]) -> None:
    """Every forecast of every run, by how much was learned when it was made."""
    made = [(stages, truth) for truth, so_far in replays if truth for stages in so_far.values() if stages.forecast]
    for least, most in itertools.pairwise((0.3, 0.5, 0.75, 0.9)):
        own = [(stages.forecast, truth) for stages, truth in made if least <= stages.content.progress < most]
        held, ratios = sum(a.low <= truth <= a.high for a, truth in own), [a.step / truth for a, truth in own]
        print(
            f"Made at {least:.0%} to {most:.0%}: {held} of {len(own)} inside their interval; "
            "median {:.2f}, from {:.2f} to {:.2f}.".format(*np.quantile(ratios or [math.nan], [0.5, 0, 1]))
        )


def main(root: Path, which: str, counterfact: str, more: list[Path]) -> None:
    paths = []
    for source in sized(["builtin", counterfact], [counterfact]):
        data = stagewise.read_facts(source)
        for (facts, lr, batch, probes, steer), seed in itertools.product(SETTINGS[which], SEEDS[which]):
            paths.append(root / f"{Path(source).stem}-{facts}-{seed}")
            if not paths[-1].exists():
                options = {"batch_size": batch, "probes_per_doubling": probes, "steer": steer, "spectra": "none"}
                stagewise.run(data, model="tiny", limit=facts, lr=lr, seed=seed, steps=1500, out=paths[-1], **options)
    replays = {path: replayed(path) for path in paths + more}
    ratios, held = np.array([found for path, replay in replays.items() if (found := judged(path.name, *replay))]).T
    print(
        f"{len(ratios)} runs: {(abs(np.log(ratios)) <= math.log(1.5)).sum()} within a factor of 1.5, "
        f"{held.sum():.0f} inside their interval, {np.isnan(ratios).sum()} without a forecast. "
        "Forecast over truth: median {:.2f}, from {:.2f} to {:.2f}.".format(*np.nanquantile(ratios, [0.5, 0, 1]))
    )
    coverage(list(replays.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], [Path(run) for run in sys.argv[4:]])
