"""Stage one with infinitely many, infinitely long prompts, and no Q. docs/theory.md derives it.

The weights are then a w wᵀ, where a is their strength and w the direction that labels the part x1 of a token. With
t = |w·x1| and μ its mean, a query with the label y has the margin y h = a μ t / 2. With the rate η and the decay λ,

    a <- (1 - ηλ) a + η E[(μ t / 4) σ(-a μ t / 4)]
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, roots_legendre

from stagewise._paper.theory.settings import Setting
from stagewise._paper.theory.simulator import rate_after

QUADRATURE_NODES = 48
QUADRATURE_REACH = 8  # standard deviations


def _unit_margins(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    """Return y f = μ t / 4 for a = 1 at the nodes of a quadrature rule for the half-normal, and the nodes' weights."""
    nodes, weights = roots_legendre(QUADRATURE_NODES)
    deviations = QUADRATURE_REACH / 2 * (nodes + 1)
    weights = weights * np.exp(-(deviations**2) / 2)
    weights /= weights.sum()
    t = (setting.margin + deviations) / setting.p_precision
    mu = weights @ t
    return mu * t / 4, weights


def strengths(setting: Setting, steps: int) -> np.ndarray:
    """Return the strength a at each step from 0 to `steps`."""
    margins, weights = _unit_margins(setting)
    a = np.zeros(steps + 1)
    with np.errstate(over="ignore", invalid="ignore"):  # a rate that diverges does so here too
        for step in range(steps):
            rate = rate_after(setting, step)
            growth = (rate * weights) @ (margins * expit(-a[step] * margins))
            a[step + 1] = (1 - rate * setting.decay) * a[step] + growth
    return a


def predicted_loss(setting: Setting, steps: Sequence[int]) -> np.ndarray:
    """Return the loss of h at these steps, or NaNs for a variant of the model that the equation does not describe."""
    if not _is_described(setting):
        return np.full(len(steps), np.nan)
    margins, weights = _unit_margins(setting)
    with np.errstate(over="ignore", invalid="ignore"):
        a = strengths(setting, steps[-1])[steps, None]
        return np.logaddexp(0, -2 * a * margins) @ weights


def _is_described(setting: Setting) -> bool:
    is_plain_model = setting.attention == "relu" and setting.weights == "blocks" and setting.optimizer == "gd"
    has_p = setting.parts != "q"
    # At exactly zero every ReLU is off, and nothing ever moves.
    leaves_zero = setting.init != 0 or setting.noise != 0
    return is_plain_model and has_p and leaves_zero
