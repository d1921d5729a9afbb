"""The level at which a curve has demonstrably flattened, and whether a fall to such a level is worth dating."""

from typing import NamedTuple

import numpy as np

# The most that a flat curve may fall while the step doubles, as a share of its whole fall.
FLAT = 0.05
# A curve that has lost less of its start than this has learned nothing, however flat it is.
LEAST_FALL = 0.05
# Nor has one whose fall is less than this many times its noise.
LEAST_FALL_OVER_NOISE = 4
# At least this share of the resamples must have fallen.
LEAST_SHARE_FALLEN = 0.975
# A plateau is looked for only among this many probes or more, and always spans the last few.
LEAST_PROBES = 5
LEAST_TAIL_PROBES = 3


class _Trend(NamedTuple):
    """A straight line through a curve's tail, over the doublings of the step."""

    slope: float
    slope_error: float  # its standard error
    scatter: float  # the standard deviation of the probes around the line


def is_real_fall(start: float, level: float, noise: float) -> bool:
    """Return whether a fall from `start` to `level` is large enough to date, given the noise from probe to probe."""
    return bool(start - level > max(LEAST_FALL * start, LEAST_FALL_OVER_NOISE * noise))


def plateau(steps: np.ndarray, means: np.ndarray, start: np.ndarray) -> np.ndarray | None:
    """Return each resample's mean over the last half of training, or None if the curve is not flat there.

    `means` is [1 + resamples, probes], and `start` is [1 + resamples, 1].
    """
    tail = steps >= steps[-1] / 2
    tail[-LEAST_TAIL_PROBES:] = True
    if len(steps) < LEAST_PROBES or tail[0]:
        return None
    level = means[:, tail].mean(axis=1, keepdims=True)
    trend = _trend(steps[tail], means[0, tail] - level[0])

    falls = (start - level)[:, 0]
    share_fallen = (falls > 0).mean()
    has_fallen = is_real_fall(start[0, 0], level[0, 0], trend.scatter) and share_fallen >= LEAST_SHARE_FALLEN
    fall_per_doubling = -trend.slope
    looks_flat = fall_per_doubling <= FLAT * falls[0]
    is_surely_near_flat = fall_per_doubling + trend.slope_error <= 2 * FLAT * falls[0]
    if has_fallen and looks_flat and is_surely_near_flat:
        return level
    return None


def _trend(steps: np.ndarray, deviations: np.ndarray) -> _Trend:
    """Fit a line, by least squares, to a curve's deviations from its mean."""
    doublings = np.log2(steps)
    doublings -= doublings.mean()
    sum_of_squares = doublings @ doublings
    slope = doublings @ deviations / sum_of_squares
    residuals = deviations - slope * doublings
    scatter = np.sqrt((residuals**2).sum() / (len(steps) - 2))
    return _Trend(slope, scatter / np.sqrt(sum_of_squares), scatter)
