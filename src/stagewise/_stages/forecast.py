"""When content will be learned, from its curve so far.

The loss that is left is taken to fall as exp(-(step / scale)^shape). The shape is read from the last probes.
"""

import math
from dataclasses import dataclass

import numpy as np

from stagewise._stages.verdict import LEARNED

# No forecast is made from less than this.
LEAST_PROBES = 4
LEAST_PROGRESS = 0.3
# A curve is not rising if its shape is flatter than this, or if it has fallen further than this from its best.
LEAST_SHAPE = 0.2
MOST_SETBACK = 0.1

# The shape is drawn this far towards a usual one, and the interval has this width on a log axis at half progress.
# They were chosen with the `fit` runs in benchmarks/forecast.py.
USUAL_SHAPE = 1.5
SHRINKAGE = 0.3
SPREAD = 0.4

# The shape is read from the probes since training was this many times shorter, and always from the last two.
_RECENT_FACTOR = 2.1
# Less progress is raised to this for the fit, since the straightened curve has no value at zero.
_LEAST_FITTED_PROGRESS = 0.05
# A forecast always lies ahead of the last probe, by at least this much on the log axis.
_LEAST_LOG_DISTANCE = 1e-6


@dataclass(frozen=True)
class Forecast:
    """The step of 90% learned, with an interval that is meant to hold it nine times in ten."""

    step: int
    low: int
    high: int


def forecast(steps: np.ndarray, progress: np.ndarray) -> Forecast | None:
    """Return when the curve will be learned, or None if it is too early to say, is not rising, or has arrived."""
    latest = progress[-1]
    if len(steps) < LEAST_PROBES or not LEAST_PROGRESS <= latest < LEARNED:
        return None

    elapsed = steps - steps[0]
    recent = elapsed >= elapsed[-1] / _RECENT_FACTOR
    recent[-2:] = True
    straightened = _straightened(progress[recent].clip(_LEAST_FITTED_PROGRESS, LEARNED))
    shape = np.polyfit(np.log(elapsed[recent]), straightened, 1)[0]
    if shape < LEAST_SHAPE or latest < progress.max() - MOST_SETBACK:
        return None

    remaining = _straightened(LEARNED) - straightened[-1]
    remaining_at_half = _straightened(LEARNED) - _straightened(0.5)
    shrunk_shape = shape ** (1 - SHRINKAGE) * USUAL_SHAPE**SHRINKAGE
    log_distance = remaining / shrunk_shape
    spread = SPREAD * math.sqrt(remaining / remaining_at_half)
    return Forecast(
        step=_step_ahead(steps, log_distance),
        low=_step_ahead(steps, log_distance - spread),
        high=_step_ahead(steps, log_distance + spread),
    )


def _straightened(progress: np.ndarray | float) -> np.ndarray:
    """Return progress on the scale where it is a straight line over the log of the step, whose slope is the shape."""
    return np.log(-np.log1p(-np.asarray(progress)))


def _step_ahead(steps: np.ndarray, log_distance: float) -> int:
    """Return the step that lies this far past the last probe, on a log axis that counts from the first."""
    factor = math.exp(max(log_distance, _LEAST_LOG_DISTANCE))
    elapsed = steps[-1] - steps[0]
    return int(steps[0]) + math.ceil(elapsed * factor)
