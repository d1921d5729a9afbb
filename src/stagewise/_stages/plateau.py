"""The level at which a curve has demonstrably flattened, and whether a fall to such a level is worth dating."""

import numpy as np

# The most that a flat curve may fall while the step doubles, as a share of its whole fall.
FLAT = 0.05
# A curve that has lost less of its start than this has learned nothing, however flat it is.
LEAST_FALL = 0.05
# Nor has one whose fall is less than this many times its noise.
LEAST_FALL_OVER_NOISE = 4


def is_real_fall(start: float, level: float, noise: float) -> bool:
    """Whether a fall from `start` to `level` is large enough to date, given the noise from probe to probe."""
    return bool(start - level > max(LEAST_FALL * start, LEAST_FALL_OVER_NOISE * noise))


def plateau(steps: np.ndarray, means: np.ndarray, start: np.ndarray) -> np.ndarray | None:
    """Each resample's mean over the last half of training, or None if the curve is not flat there.

    `means` is [1 + resamples, probes], and `start` is [1 + resamples, 1].
    """
    tail = (steps >= steps[-1] / 2) | (np.arange(len(steps)) >= len(steps) - 3)
    if len(steps) < 5 or tail[0]:
        return None
    level = means[:, tail].mean(1, keepdims=True)
    x, y = np.log2(steps[tail]), means[0, tail] - level[0]
    x -= x.mean()
    slope = x @ y / (x @ x)
    scatter = np.sqrt(((y - slope * x) ** 2).sum() / (len(x) - 2))
    falls = (start - level)[:, 0]
    real = is_real_fall(start[0, 0], level[0, 0], scatter) and (falls > 0).mean() >= 0.975
    flat = -slope <= FLAT * falls[0] and -slope + scatter / np.sqrt(x @ x) <= 2 * FLAT * falls[0]
    return level if real and flat else None
