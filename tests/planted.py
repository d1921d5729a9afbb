"""Noisy loss curves whose 90% steps are known."""

import numpy as np

from stagewise._probes.schedule import probe_steps

NOISES = ("items", "probes", "both", "one curve")


def remaining(steps, learned_at, sharpness):
    """The share of a loss that is left: exactly a tenth at `learned_at`."""
    return 0.1 ** ((np.asarray(steps, float) / learned_at) ** sharpness)


def planted(rng, ratio, noise):
    """Steps, form, content and the two true steps, with content `ratio` times as late as form."""
    first = np.exp(rng.uniform(np.log(4), np.log(200)))
    truth = (first, first * ratio)
    steps = np.array(probe_steps(int(max(truth) * rng.uniform(3, 10)), rng.integers(1, 5)))
    items = 1 if noise == "one curve" else rng.choice([30, 100])
    curves = []
    for learned_at in truth:
        curve = remaining(steps, learned_at, rng.uniform(0.6, 2))[:, None] * np.ones(items)
        if noise in ("items", "both"):
            # Items start at their own losses, and lag or lead the mean curve, which stays as planted.
            lag = rng.uniform(-1, 1, items) * np.minimum(curve, 1 - curve)
            curve = (curve + lag) * rng.gamma(4, 1 / 4, items) * rng.gamma(25, 1 / 25, curve.shape)
        if noise != "items":
            curve = curve + rng.normal(0, rng.uniform(0.005, 0.04), (len(steps), 1))
        curves.append(rng.uniform(2, 6) * curve)
    return steps, *curves, truth


def covers(crossing, step):
    return crossing is not None and crossing.low <= step <= (np.inf if crossing.high is None else crossing.high)
