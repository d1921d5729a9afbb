"""When a noisy curve of progress, seen only at its probes, reaches a level."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

RESAMPLES = 1000
Interval = tuple[float, float, float]  # a mean, and the ends of its 95% interval
INTERVAL_QUANTILES = (0.025, 0.975)
# Progress that is this near a level has reached it, since rounding may have kept it just below.
TOLERANCE = 1e-9
# Divisors are raised to this, so that nothing is divided by zero.
LEAST_DIVISOR = 1e-12

# Resamples are drawn in blocks of about this many picks, which bounds the memory.
_PICKS_PER_BLOCK = 2**20
# The median size of normally distributed errors, in standard deviations.
_MEDIAN_ABSOLUTE_ERROR = 0.6745
# A probe and its four neighbours.
_WINDOW = 5


@dataclass(frozen=True)
class Crossing:
    """A step with its 95% interval. `high` is None where the interval runs past the last probe."""

    step: int
    low: int
    high: int | None


def plain_means(values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Return row 0 of `resampled_means` alone, as [1, probes]."""
    totals = np.nansum(values * weights, axis=1)
    total_weights = (~np.isnan(values) * weights).sum(axis=1)
    return (totals / total_weights)[None]


def resampled_means(values: np.ndarray, seed: int, chance: np.ndarray | None = None) -> np.ndarray:
    """Return means over the items of [probes, items], as [1 + RESAMPLES, probes]. Row 0 is the mean itself.

    NaN marks an item that has no value. Arrays with equally many items get the same resamples, which pairs them.
    Items that were drawn from a finite set, each with its `chance`, stand for all of it: an item weighs one over
    its chance, and one that was certain to be drawn does not vary.
    """
    rng = np.random.default_rng(seed)
    item_count = values.shape[1]
    weights = 1 if chance is None else 1 / chance
    has_value = ~np.isnan(values)
    present_weights = has_value.astype(float) * weights
    weighted_values = np.nan_to_num(values) * weights

    plain = plain_means(values, weights).T
    means = [plain]
    block_count = min(RESAMPLES, 1 + RESAMPLES * item_count // _PICKS_PER_BLOCK)
    for block in np.array_split(np.arange(RESAMPLES), block_count):
        counts = _draw_counts(item_count, len(block), rng)
        if chance is not None:
            counts = 1 + np.sqrt(1 - chance)[:, None] * (counts - 1)
        total_weights = present_weights @ counts
        block_means = weighted_values @ counts / total_weights.clip(min=LEAST_DIVISOR)
        # A resample that drew no item with a value takes the plain mean.
        means.append(np.where(total_weights > 0, block_means, plain))
    return np.hstack(means).T


def _draw_counts(item_count: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """Draw items with replacement, and return how often each was drawn, as [items, resamples]."""
    picks = rng.integers(item_count, size=(resamples, item_count))
    # With a range of numbers for each resample, one call counts them all.
    offsets = item_count * np.arange(resamples)[:, None]
    counts = np.bincount((picks + offsets).ravel(), minlength=picks.size)
    return counts.reshape(-1, item_count).T.astype(float)


def mean_interval(values: np.ndarray) -> Interval:
    """Return the mean of the values, and the ends of its 95% bootstrap interval."""
    means = resampled_means(values[None], seed=0)[:, 0]
    low, high = np.quantile(means[1:], INTERVAL_QUANTILES)
    return float(means[0]), float(low), float(high)


def probe_noise(steps: np.ndarray, progress: np.ndarray) -> float:
    """Return the noise from probe to probe, as a standard deviation, which no resampling of items can see.

    It is read from how far each probe lies from the cubic through its four neighbours.
    """
    log_steps = np.log1p(steps)
    clipped = progress.clip(min=-1)
    errors = []
    for first in range(len(steps) - _WINDOW + 1):
        window = slice(first, first + _WINDOW)
        # These weights give the fourth divided difference, which is zero for a cubic.
        distances = log_steps[window, None] - log_steps[window] + np.eye(_WINDOW)
        weights = 1 / distances.prod(axis=1)
        errors.append(abs(weights @ clipped[window]) / np.linalg.norm(weights))
    if not errors:
        return 0.0
    return float(np.median(errors) / _MEDIAN_ABSOLUTE_ERROR)


def monotone(progress: np.ndarray) -> np.ndarray:
    """Return the nearest curves that never fall, so that one lucky probe is not taken for learning."""
    return np.array([isotonic_regression(curve).x for curve in progress.clip(min=0)])


def crossing_steps(steps: np.ndarray, fitted: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """Return the step at which each row of `fitted` first reaches the level, or infinity if it does not.

    Row 0 is interpolated on the log axis. Between two probes the curve could have crossed anywhere, so each
    other row takes a random place in its gap.
    """
    reached = fitted >= level - TOLERANCE
    probe_after = reached.argmax(axis=1)
    probe_before = np.maximum(probe_after - 1, 0)

    share_of_gap = rng.random(len(fitted))
    value_before = fitted[0, probe_before[0]]
    rise = fitted[0, probe_after[0]] - value_before
    share_of_gap[0] = min(1, (level - value_before) / rise) if rise else 0

    log_steps = np.log1p(steps)
    gaps = log_steps[probe_after] - log_steps[probe_before]
    crossings = np.expm1(log_steps[probe_before] + share_of_gap * gaps)
    return np.where(reached.any(axis=1), crossings.round(6), np.inf)


def summarise(crossings: np.ndarray) -> Crossing | None:
    """Return the result of `crossing_steps` as a step with its interval, or None if the curve itself never crosses."""
    estimate = crossings[0]
    if math.isinf(estimate):
        return None
    resamples = crossings[1:] if len(crossings) > 1 else crossings
    low, high = np.quantile(resamples, INTERVAL_QUANTILES, method="inverted_cdf")
    step = math.ceil(estimate)
    low_step = math.floor(min(low, estimate))
    high_step = None if math.isinf(high) else max(step, math.ceil(high))
    return Crossing(step, low_step, high_step)
