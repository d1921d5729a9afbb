"""The paper's five claims as criteria that a run meets or fails. They were fixed before any was run."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.theory.runs import CHANCE, Run, size, trace

H = W = 0
G = V = 1
KNOWS, KNOWS_SOME = 0.95, 0.7


class Criterion(NamedTuple):
    name: str
    text: str
    measure: Callable[[Run], float]
    low: float = -np.inf
    high: float = np.inf

    def met(self, run: Run) -> bool:
        return bool(self.low <= self.measure(run) <= self.high)


class Claim(NamedTuple):
    text: str
    criteria: tuple[Criterion, ...]

    def met(self, run: Run) -> bool:
        return all(criterion.met(run) for criterion in self.criteria)


def _late_in_stage_one(run: Run, curve: np.ndarray) -> float:
    """At the large rate V jumps about, so one probe says little."""
    return np.median(curve[(run.steps >= run.steps[run.switch] / 2) & (run.steps <= run.steps[run.switch])])


def _ratio(a: float, b: float) -> float:
    return a / b if b else np.inf if a else np.nan


def _rise_time(run: Run) -> float:
    sizes = size(run.signal[W, : run.switch + 1])
    rate = run.setting["lr2" if run.setting["schedule"] == "small" else "lr1"]
    return run.steps[np.argmax(sizes >= 0.9 * sizes[-1])] * rate * run.setting["decay"]


def _drift(run: Run) -> float:
    return _ratio(float(size(run.signal[W, -1] - run.signal[W, run.switch])), size(run.signal[W])[run.switch])


def _lead(run: Run, probe: int) -> float:
    w, v = trace(run.weights[:, probe])
    return w - v


def _deeper(run: Run) -> float:
    assert run.bands is not None
    kept = run.bands.filter(step=run.steps[-1], side="largest")
    needed = (kept.filter(pl.col(name) >= KNOWS_SOME)["kept"] for name in ("elementary_auc", "specialized_auc"))
    h, g = (min(counts, default=np.nan) for counts in needed)
    return h - g


_ABOVE_ZERO = 1e-12
CLAIMS = (
    Claim(
        "In stage one Q is not learned",
        (
            Criterion(
                "q_at_chance",
                "|AUC of g − 0.5| ≤ 0.1, late in stage one",
                lambda r: _late_in_stage_one(r, abs(r.auc[G] - 0.5)),
                high=0.1,
            ),
            Criterion(
                "g_loss_flat",
                "|loss of g − log 2| ≤ 0.1, late in stage one",
                lambda r: _late_in_stage_one(r, abs(r.loss[G] - CHANCE)),
                high=0.1,
            ),
            Criterion(
                "v_small",
                "V's signal ≤ 0.5 of W's, at the switch",
                lambda r: _ratio(*size(r.signal[::-1, r.switch])),
                high=0.5,
            ),
        ),
    ),
    Claim(
        "In stage one P is learned, in a time of order 1/(η1 λ)",
        (
            Criterion("p_learned", "AUC of h ≥ 0.95, at the switch", lambda r: r.auc[H, r.switch], low=KNOWS),
            Criterion(
                "h_loss_falls", "loss of h ≤ ½ log 2, at the switch", lambda r: r.loss[H, r.switch], high=CHANCE / 2
            ),
            Criterion(
                "p_time",
                "W's signal reaches 90% of its size at the switch in 1/3 to 3 times 1/(η1 λ)",
                _rise_time,
                1 / 3,
                3,
            ),
        ),
    ),
    Claim(
        "After the rate drops Q is learned",
        (
            Criterion("q_learned", "AUC of g ≥ 0.7, at the end", lambda r: r.auc[G, -1], low=KNOWS_SOME),
            Criterion(
                "g_loss_falls", "log 2 − loss of g ≥ 0.05, at the end", lambda r: CHANCE - r.loss[G, -1], low=0.05
            ),
            Criterion(
                "v_grows",
                "V's signal at the end, over its size at the switch, > 1",
                lambda r: _ratio(*size(r.signal[V, [-1, r.switch]])),
                low=1 + _ABOVE_ZERO,
            ),
        ),
    ),
    Claim(
        "Stage two keeps P",
        (
            Criterion("p_kept", "AUC of h ≥ 0.95, at the end", lambda r: r.auc[H, -1], low=KNOWS),
            Criterion(
                "h_loss_kept",
                "the loss of h moves by ≤ 0.1 in stage two",
                lambda r: abs(r.loss[H, -1] - r.loss[H, r.switch]),
                high=0.1,
            ),
            Criterion("w_kept", "W's signal moves by ≤ 0.25 of its size in stage two", _drift, high=0.25),
        ),
    ),
    Claim(
        "The spectra cross over, and small components hold P",
        (
            Criterion("w_leads", "tr W − tr V > 0, at the switch", lambda r: _lead(r, r.switch), low=_ABOVE_ZERO),
            Criterion("v_leads", "tr W − tr V < 0, at the end", lambda r: _lead(r, -1), high=-_ABOVE_ZERO),
            Criterion(
                "p_smaller", "for AUC 0.7, h needs ≥ 1 more of the largest components than g does", _deeper, low=1
            ),
        ),
    ),
)
