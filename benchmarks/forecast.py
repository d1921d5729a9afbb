"""Can the step at which content is learned be told in advance: from its curve, or from the weights' spectra?

    python benchmarks/forecast.py FOLDER fit|test|pretrained COUNTERFACT

The forecast's constants were chosen on the `fit` runs of the tiny model. The `test` runs have other seeds, sizes and
rates. The `pretrained` runs tune Pythia-14M, each with settings drawn at random. All are kept in FOLDER. An error is
the mean size of the log of a guess over the true step, written as a percentage.
"""

import itertools
import math
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
from sizes import TOY, gpt2

import stagewise
from stagewise._analysis.sample import Sample, date_facts
from stagewise._record.opening import open_run
from stagewise._stages.crossing import mean_interval

# Facts, the learning rate, the batch, probes per doubling, and steering.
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
PRETRAINED, PRETRAINED_RUNS = "EleutherAI/pythia-14m", 36
PENALTIES = np.geomspace(0.01, 1000, 16)


def planned(which, counterfact):
    """Each run's model, data, seed and settings."""
    if TOY:
        return [("tiny" if which != "pretrained" else gpt2(), counterfact, 0, (24, 2e-3, 24, 4, "stop"))]
    if which != "pretrained":
        every = itertools.product(["builtin", counterfact], SETTINGS[which], SEEDS[which])
        return [("tiny", source, seed, setting) for source, setting, seed in every]
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(np.log([60, 1e-4]), np.log([240, 4e-4]), (PRETRAINED_RUNS, 2)))
    return [
        (PRETRAINED, ("builtin", counterfact)[seed % 2], seed, (int(facts), lr, int(rng.choice([16, 32])), 2, "stop"))
        for seed, (facts, lr) in enumerate(sizes.tolist())
    ]


def replayed(path):
    """The run, the step at which content was learned, and the stages as they were known at each probe."""
    folder = open_run(path)
    steps = [probe["step"] for probe in folder.probes()]
    sample = Sample(folder, steps[0])
    so_far = {
        step: date_facts(sample.at(steps[: n + 1]).filter(group="trained"), quick=True).stages
        for n, step in enumerate(steps)
    }
    return folder, so_far[steps[-1]].content_step, so_far


def percent(error):
    return f"{math.expm1(error):.0%}"


def against_a_multiple(replays):
    """Each row has its own multiple: the median over the other runs, so it has seen this very model and data."""
    made = [
        (n, stages.content.progress, step, stages.forecast, truth)
        for n, (_, truth, so_far) in enumerate(replays)
        for step, stages in so_far.items()
        if stages.forecast
    ]
    print("| content learned | forecasts | inside their interval | error | a fixed multiple's | difference |")
    for least, most in ((0.3, 0.9), (0.3, 0.5), (0.5, 0.75), (0.75, 0.9)):
        own = [(n, step, ahead, truth) for n, progress, step, ahead, truth in made if least <= progress < most]
        errors = np.zeros((len(own), 2))
        for row, (n, step, ahead, truth) in zip(errors, own, strict=True):
            multiple = np.median([t / s for other, s, _, t in own if other != n] or [1])
            row[:] = abs(np.log(np.array([ahead.step, multiple * step]) / truth))
        held, runs = sum(a.low <= truth <= a.high for *_, a, truth in own), np.array([n for n, *_ in own])
        by_run = np.array([errors[runs == n].mean(0) for n in set(runs)] or [[0, 0]])
        difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(*mean_interval(by_run[:, 0] - by_run[:, 1]))
        cells = [f"{least:.0%} to {most:.0%}", len(own), held, *map(percent, by_run.mean(0)), difference]
        print("| " + " | ".join(map(str, cells)) + " |")


def features(folder, so_far, step):
    """The settings, and what the loss curves and the attention matrices' spectra show at a step and at half of it."""
    earlier = max([s for s in so_far if 0 < s <= step / 2], default=step)
    settings, curves, spectra = folder.manifest.settings, [], []
    # Every guess is told the settings, since the size of the weights' change would give the learning rate away.
    known = np.log([step, settings["lr"], settings["limit"], settings["batch_size"]]).tolist()
    known.append("builtin" in folder.path.name)
    for at in (earlier, step):
        curves += [so_far[at].form.progress, so_far[at].content.progress]
        first, now = (folder.results(s, "spectra") for s in (0, at))
        change = now.filter(of="change").select(pl.col("norm", "largest", "effective_rank", "stable_rank").log().mean())
        moved = [
            now.filter(of="weights", matrix="qk")[name].mean() - first.filter(of="weights", matrix="qk")[name].mean()
            for name in ("trace", "effective_rank")
        ]
        spectra += [*change.row(0), *moved]
    return known, curves, spectra


def held_out_errors(x, y):
    """Ridge regression, leaving out each run in turn. The penalty is chosen in the same way among the others."""
    errors = []
    for n in range(len(y)):
        rest, aims = np.delete(x, n, 0), np.delete(y, n)
        scaled, own = ((values - rest.mean(0)) / rest.std(0).clip(1e-9) for values in (rest, x[n]))
        fits = [np.linalg.solve(scaled.T @ scaled + p * np.eye(x.shape[1]), scaled.T) for p in PENALTIES]
        centred = aims - aims.mean()
        misses = [(centred - scaled @ fit @ centred) / (1 - 1 / len(aims) - np.diag(scaled @ fit)) for fit in fits]
        best = fits[np.argmin([abs(miss).mean() for miss in misses])]
        errors.append(abs(aims.mean() + own @ best @ centred - y[n]))
    return np.array(errors)


def from_spectra(replays):
    """At the first probe that finds form learned, guess how many times as many steps content takes."""
    rows = []
    for folder, truth, so_far in replays:
        step = next((step for step, stages in so_far.items() if stages.form_step), None)
        if step and so_far[step].content_step is None:
            rows.append((*features(folder, so_far, step), math.log(truth / step)))
    print(f"\nRuns in which content was still to come at the end of form: {len(rows)}")
    if len(rows) < 10:
        return
    known, curves, spectra, y = map(np.array, zip(*rows, strict=True))
    print("Content came {:.1f} times as late (from {:.1f} to {:.1f}).".format(*np.exp(np.quantile(y, [0.5, 0, 1]))))
    rng = np.random.default_rng(0)
    given = {
        "nothing: a fixed multiple": np.zeros((len(y), 1)),
        "the settings": known,
        "the loss curves": np.c_[known, curves],
        "the spectra": np.c_[known, spectra],
        "both": np.c_[known, curves, spectra],
        "control: the curves and other runs' spectra": np.c_[known, curves, rng.permutation(spectra)],
    }
    errors = {name: held_out_errors(x, y) for name, x in given.items()}
    print("| given | error | difference from the curves alone |")
    for name, own in errors.items():
        difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(*mean_interval(own - errors["the loss curves"]))
        print(f"| {name} | {percent(own.mean())} | {difference} |")
    for strength in (0.5, 0.7, 0.9, 0.97):
        clues = strength * y / y.std() + math.sqrt(1 - strength**2) * rng.standard_normal((20, len(y)))
        gains = (held_out_errors(np.c_[given["both"], clue], y) - errors["the loss curves"] for clue in clues)
        found = sum(mean_interval(gain)[2] < 0 for gain in gains)
        print(f"A clue planted among the spectra, with a correlation of {strength}, is found in {found} of 20 trials.")


def main(root, which, counterfact):
    replays, runs = [], planned(which, counterfact)
    for model, source, seed, (facts, lr, batch, probes, steer) in runs:
        path = root / f"{Path(model).name}-{Path(source).stem}-{facts}-{seed}"
        if not (path / "report.html").exists():
            shutil.rmtree(path, ignore_errors=True)  # an interrupted run would count as one that never learned
            options = {"batch_size": batch, "probes_per_doubling": probes, "steer": steer, "keep_checkpoint": False}
            stagewise.run(source, model=model, limit=facts, lr=lr, seed=seed, steps=1500, out=path, **options)
        replays.append(replayed(path))
    replays = [replay for replay in replays if replay[1]]
    print(f"Content was learned in {len(replays)} of {len(runs)} runs.")
    against_a_multiple(replays)
    from_spectra(replays)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
