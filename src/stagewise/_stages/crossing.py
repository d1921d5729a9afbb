"""When a noisy curve of progress, seen only at its probes, reaches a level."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

RESAMPLES = 1000
Interval = tuple[float, float, float]  # a mean, and the ends of its 95% interval


@dataclass(frozen=True)
class Crossing:
    """A step with its 95% interval. `high` is None where the interval runs past the last probe."""

    step: int
    low: int
    high: int | None


def plain_means(values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Row 0 of `resampled_means` alone."""
    return (np.nansum(values * weights, 1) / (~np.isnan(values) * weights).sum(1))[None]


def resampled_means(values: np.ndarray, seed: int, chance: np.ndarray | None = None) -> np.ndarray:
    """Means over the items of [probes, items], as [1 + RESAMPLES, probes]. Row 0 is the mean itself.

    NaN marks an item that has no value. Arrays with equally many items get the same resamples, which pairs them.
    Items that were drawn from a finite set, each with its `chance`, stand for all of it: an item weighs one over
    its chance, and one that was certain to be drawn does not vary.
    """
    rng = np.random.default_rng(seed)
    n, weights = values.shape[1], 1 if chance is None else 1 / chance
    present, filled = ~np.isnan(values) * 1.0 * weights, np.nan_to_num(values) * weights
    means = [plain_means(values, weights).T]
    for block in np.array_split(np.arange(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * n // 2**20)):
        picks = rng.integers(n, size=(len(block), n)) + n * np.arange(len(block))[:, None]
        counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(-1, n).T.astype(float)
        counts = counts if chance is None else 1 + np.sqrt(1 - chance)[:, None] * (counts - 1)
        drawn = present @ counts
        means.append(np.where(drawn > 0, filled @ counts / drawn.clip(min=1e-12), means[0]))
    return np.hstack(means).T


def mean_interval(values: np.ndarray) -> Interval:
    means = resampled_means(values[None], 0)[:, 0]
    low, high = np.quantile(means[1:], [0.025, 0.975])
    return float(means[0]), float(low), float(high)


def wobble(steps: np.ndarray, progress: np.ndarray) -> float:
    """The noise from probe to probe, as a standard deviation, which no resampling of items can see.

    It is read from how far each probe lies from the cubic through its four neighbours.
    """
    x, y = np.log1p(steps), progress.clip(min=-1)
    misses = []
    for i in range(len(x) - 4):
        window = x[i : i + 5]
        weights = 1 / (window[:, None] - window + np.eye(5)).prod(1)  # the fourth divided difference
        misses.append(abs(weights @ y[i : i + 5]) / np.linalg.norm(weights))
    return float(np.median(misses) / 0.6745) if misses else 0.0


def monotone(progress: np.ndarray) -> np.ndarray:
    """The nearest curves that never fall, so that one lucky probe is not taken for learning."""
    return np.array([isotonic_regression(curve).x for curve in progress.clip(min=0)])


def crossing_steps(steps: np.ndarray, fitted: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """Where each row of `fitted` first reaches the level; infinite if it does not.

    Row 0 is interpolated on the log axis. Between two probes the curve could have crossed anywhere, so each
    other row takes a random place in its gap.
    """
    reached = fitted >= level - 1e-9
    after = reached.argmax(1)
    before = np.maximum(after - 1, 0)
    share = rng.random(len(fitted))
    rise = fitted[0, after[0]] - fitted[0, before[0]]
    share[0] = min(1, (level - fitted[0, before[0]]) / rise) if rise else 0
    x = np.log1p(steps)
    found = np.expm1(x[before] + share * (x[after] - x[before]))
    return np.where(reached.any(1), found.round(6), np.inf)


def summarise(found: np.ndarray) -> Crossing | None:
    if math.isinf(found[0]):
        return None
    low, high = np.quantile(found[1:] if len(found) > 1 else found, [0.025, 0.975], method="inverted_cdf")
    step = math.ceil(found[0])
    return Crossing(step, math.floor(min(low, found[0])), None if math.isinf(high) else max(step, math.ceil(high)))
