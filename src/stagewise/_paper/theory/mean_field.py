"""Stage one with infinitely many, infinitely long prompts, and no Q. docs/theory.md derives it.

The weights are then a w wᵀ. With t = |w·x1| and μ its mean, a query's margin is y h = a μ t / 2, and

    a <- (1 - ηλ) a + η E[(μ t / 4) σ(-a μ t / 4)]
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, roots_legendre

from stagewise._paper.theory.settings import Setting


def _margins(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    """y f for a = 1 at the nodes of a quadrature rule for the half-normal, and the nodes' weights."""
    nodes, weights = roots_legendre(48)
    size = 4 * (nodes + 1)
    weights = weights * np.exp(-(size**2) / 2)
    weights /= weights.sum()
    t = (setting.margin + size) / setting.p_precision
    return (weights @ t) * t / 4, weights


def strengths(setting: Setting, steps: int) -> np.ndarray:
    """a, from step 0 to `steps`."""
    margins, weights = _margins(setting)
    a = np.zeros(steps + 1)
    with np.errstate(over="ignore", invalid="ignore"):  # a rate that diverges does so here too
        for step in range(steps):
            rate = setting.rates[step >= setting.switch]
            a[step + 1] = (1 - rate * setting.decay) * a[step] + rate * weights @ (margins * expit(-a[step] * margins))
    return a


def predicted_loss(setting: Setting, steps: Sequence[int]) -> np.ndarray:
    """The loss of h at these steps. NaN for a variant of the model that the equation does not describe."""
    if (setting.attention, setting.weights, setting.optimizer) != ("relu", "blocks", "gd") or setting.parts == "q":
        return np.full(len(steps), np.nan)
    if not (setting.init or setting.noise):  # at exactly zero every ReLU is off, and nothing ever moves
        return np.full(len(steps), np.nan)
    margins, weights = _margins(setting)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.logaddexp(0, -2 * strengths(setting, steps[-1])[steps, None] * margins) @ weights
