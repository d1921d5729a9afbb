"""When content will be learned, from its curve so far.

The loss that is left is taken to fall as exp(-(step / scale)^shape). The shape is read from the last probes.
"""

import math
from dataclasses import dataclass

import numpy as np

from stagewise._stages.verdict import LEARNED

LEAST_PROGRESS = 0.3
# The shape is drawn this far towards a usual one, and the interval has this width on a log axis at half progress.
# They were chosen with the `fit` runs in benchmarks/forecast.py.
USUAL_SHAPE, DRAWN, SPREAD = 1.5, 0.3, 0.4


@dataclass(frozen=True)
class Forecast:
    """The step of 90% learned, with an interval that is meant to hold it nine times in ten."""

    step: int
    low: int
    high: int


def forecast(steps: np.ndarray, progress: np.ndarray) -> Forecast | None:
    """None if it is too early to say, the curve is not rising, or it has arrived."""
    since, now = steps - steps[0], progress[-1]
    if len(steps) < 4 or not LEAST_PROGRESS <= now < LEARNED:
        return None
    recent = (since >= since[-1] / 2.1) | (np.arange(len(steps)) >= len(steps) - 2)
    x, y = np.log(since[recent]), _straightened(progress[recent].clip(0.05, LEARNED))
    shape = np.polyfit(x, y, 1)[0]
    if shape < 0.2 or now < progress.max() - 0.1:
        return None
    ahead = _straightened(LEARNED) - y[-1]
    distance = ahead / (shape ** (1 - DRAWN) * USUAL_SHAPE**DRAWN)
    spread = SPREAD * math.sqrt(ahead / (_straightened(LEARNED) - _straightened(0.5)))
    step, low, high = (
        int(steps[0]) + math.ceil(since[-1] * math.exp(max(distance + n * spread, 1e-6))) for n in (0, -1, 1)
    )
    return Forecast(step, low, high)


def _straightened(progress: np.ndarray | float) -> np.ndarray:
    return np.log(-np.log1p(-np.asarray(progress)))
