"""Compare two curves that are still falling, by when each had made half of its gain so far."""

from dataclasses import dataclass

import numpy as np

from stagewise._stages.crossing import Crossing, crossing_steps, monotone, summarise
from stagewise._stages.verdict import APART, CONFIDENCE, UNDETERMINED, Fall

# A smaller fall, as a share of the starting loss, is not called a gain.
LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Gain:
    """How far a loss has fallen, with its 95% interval. If that is a clear gain, the step by which `half` was made."""

    value: float
    low: float
    high: float
    half: Crossing | None


@dataclass(frozen=True)
class SoFar:
    """`order` is form_ahead, content_ahead, level or undetermined. It may change as training goes on."""

    order: str
    reason: str
    form: Gain
    content: Gain


def is_gain(start: np.ndarray, loss: np.ndarray) -> bool:
    return bool(np.quantile(start - loss, 0.025) > LEAST_GAIN * start[0])


def so_far(steps: np.ndarray, form: Fall, content: Fall) -> SoFar:
    rng = np.random.default_rng([0, 2])
    (first, early), (second, late) = (_gain(steps, fall, rng) for fall in (form, content))
    if not (first.half and second.half):
        lacking = "Content has" if first.half else "Form has" if second.half else "Neither has"
        return SoFar(
            UNDETERMINED, f"{lacking} made {'no' if first.half or second.half else 'a'} clear gain.", first, second
        )
    halves = (
        f"Form had made half of its gain so far by step {first.half.step:,}, and content by step {second.half.step:,}"
    )
    for order, holds, finding in (
        ("form_ahead", late >= APART * early, f"content took at least {APART} times as many steps"),
        ("content_ahead", early >= APART * late, f"form took at least {APART} times as many steps"),
        ("level", np.maximum(early, late) < APART * np.minimum(early, late), f"they are within a factor of {APART}"),
    ):
        if holds.mean() >= CONFIDENCE:
            return SoFar(order, f"{halves}: {finding}, in {holds.mean():.1%} of resamples.", first, second)
    return SoFar(UNDETERMINED, f"{halves}. The data cannot say whether those are {APART} times apart.", first, second)


def _gain(steps: np.ndarray, fall: Fall, rng: np.random.Generator) -> tuple[Gain, np.ndarray]:
    """Also the steps, counted from the first probe, that each resample took to make half of its gain."""
    gains = fall.start - fall.losses
    fitted = monotone(gains)
    found = crossing_steps(steps, fitted / fitted[:, -1:].clip(min=1e-12), 0.5, rng)
    low, high = np.quantile(gains[:, -1], [0.025, 0.975])
    half = summarise(found) if is_gain(fall.start[:, 0], fall.losses[:, -1]) else None
    return Gain(float(gains[0, -1]), float(low), float(high), half), np.ceil(found[1:]) - steps[0]
