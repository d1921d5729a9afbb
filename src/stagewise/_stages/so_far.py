"""Compare two curves that are still falling, by when each had made half of its gain so far."""

from dataclasses import dataclass

import numpy as np

from stagewise._stages.crossing import INTERVAL_QUANTILES, LEAST_DIVISOR, Crossing, crossing_steps, monotone, summarise
from stagewise._stages.verdict import APART, CONFIDENCE, UNDETERMINED, Fall

# A smaller fall, as a share of the starting loss, is not called a gain.
LEAST_GAIN = 0.02
# This keeps the comparison's draws apart from those of resampling and dating.
_RANDOM_STREAM = 2


@dataclass(frozen=True)
class Gain:
    """How far a loss has fallen, with its 95% interval. If that is a clear gain, the step by which `half` was made."""

    value: float
    low: float
    high: float
    half: Crossing | None


@dataclass(frozen=True)
class SoFar:
    """Which of two falling curves is ahead, and what each has gained.

    `order` is form_ahead, content_ahead, level or undetermined. It may change as training goes on.
    """

    order: str
    reason: str
    form: Gain
    content: Gain


def is_gain(start: np.ndarray, loss: np.ndarray) -> bool:
    """Return whether a loss is clearly below its start. Each holds the value itself, and then its resamples."""
    low_quantile, _ = INTERVAL_QUANTILES
    least_fall = np.quantile(start - loss, low_quantile)
    return bool(least_fall > LEAST_GAIN * start[0])


def so_far(steps: np.ndarray, form: Fall, content: Fall) -> SoFar:
    """Compare form and content by the steps at which each had made half of its gain so far."""
    rng = np.random.default_rng([0, _RANDOM_STREAM])
    form_gain, form_steps = _gain(steps, form, rng)
    content_gain, content_steps = _gain(steps, content, rng)
    if form_gain.half is None or content_gain.half is None:
        return SoFar(UNDETERMINED, _no_gain_reason(form_gain, content_gain), form_gain, content_gain)

    halves = (
        f"Form had made half of its gain so far by step {form_gain.half.step:,}, "
        f"and content by step {content_gain.half.step:,}"
    )
    content_later = content_steps >= APART * form_steps
    form_later = form_steps >= APART * content_steps
    close = np.maximum(form_steps, content_steps) < APART * np.minimum(form_steps, content_steps)
    for order, holds, finding in (
        ("form_ahead", content_later, f"content took at least {APART} times as many steps"),
        ("content_ahead", form_later, f"form took at least {APART} times as many steps"),
        ("level", close, f"they are within a factor of {APART}"),
    ):
        share = holds.mean()
        if share >= CONFIDENCE:
            return SoFar(order, f"{halves}: {finding}, in {share:.1%} of resamples.", form_gain, content_gain)
    reason = f"{halves}. The data cannot say whether those are {APART} times apart."
    return SoFar(UNDETERMINED, reason, form_gain, content_gain)


def _no_gain_reason(form: Gain, content: Gain) -> str:
    if form.half:
        return "Content has made no clear gain."
    if content.half:
        return "Form has made no clear gain."
    return "Neither has made a clear gain."


def _gain(steps: np.ndarray, fall: Fall, rng: np.random.Generator) -> tuple[Gain, np.ndarray]:
    """Return a curve's gain, and the steps from the first probe that each resample took to make half of its own."""
    gains = fall.start - fall.losses
    fitted = monotone(gains)
    share_of_final_gain = fitted / fitted[:, -1:].clip(min=LEAST_DIVISOR)
    half_steps = crossing_steps(steps, share_of_final_gain, 0.5, rng)

    final_gains = gains[:, -1]
    low, high = np.quantile(final_gains, INTERVAL_QUANTILES)
    half = None
    if is_gain(fall.start[:, 0], fall.losses[:, -1]):
        half = summarise(half_steps)
    steps_taken = np.ceil(half_steps[1:]) - steps[0]
    return Gain(float(final_gains[0]), float(low), float(high), half), steps_taken
