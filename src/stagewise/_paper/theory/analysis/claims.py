"""The paper's five claims as criteria that a run meets or fails. They were fixed before any was run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stagewise._paper.theory.analysis.runs import CHANCE, Run, size, trace

H = W = 0
G = V = 1
KNOWS, KNOWS_SOME, _ABOVE_ZERO = 0.95, 0.7, 1e-12


class Criterion(NamedTuple):
    text: str
    measure: Callable[[Run], float]
    low: float = -np.inf
    high: float = np.inf

    def met(self, run: Run) -> bool:
        return bool(self.low <= self.measure(run) <= self.high)


class Claim(NamedTuple):
    text: str
    criteria: dict[str, Criterion]

    def met(self, run: Run) -> bool:
        return all(criterion.met(run) for criterion in self.criteria.values())


def _off(run: Run, curve: np.ndarray, chance: float) -> float:
    """How far from chance, late in stage one. At the large rate V jumps about, so one probe says little."""
    late = (run.steps >= run.steps[run.switch] / 2) & (run.steps <= run.steps[run.switch])
    return np.median(abs(curve[late] - chance))


def _ratio(a: float, b: float) -> float:
    return a / b if b else np.inf if a else np.nan


def _rise_time(run: Run) -> float:
    sizes = size(run.signal[W, : run.switch + 1])
    rate = run.setting["lr2" if run.setting["schedule"] == "small" else "lr1"]
    return run.steps[np.argmax(sizes >= 0.9 * sizes[-1])] * rate * run.setting["decay"]


def _drift(run: Run) -> float:
    return _ratio(float(size(run.signal[W, -1] - run.signal[W, run.switch])), size(run.signal[W])[run.switch])


def _growth(run: Run) -> float:
    return _ratio(*size(run.signal[V, [-1, run.switch]]))


def _lead(run: Run, probe: int) -> float:
    w, v = trace(run.weights[:, probe])
    return w - v


def _deeper(run: Run) -> float:
    assert run.bands is not None
    kept = run.bands.filter(step=run.steps[-1], side="largest")
    needed = (kept.filter(pl.col(name) >= KNOWS_SOME)["kept"] for name in ("elementary_auc", "specialized_auc"))
    h, g = (min(counts, default=np.nan) for counts in needed)
    return h - g


def _claim(text: str, **criteria: tuple[Any, ...]) -> Claim:
    return Claim(text, {name: Criterion(*criterion) for name, criterion in criteria.items()})


# Each criterion has its text, its measure, and the least and the most that this may be.
CLAIMS = (
    _claim(
        "In stage one Q is not learned",
        q_at_chance=("|AUC of g − 0.5| ≤ 0.1, late in stage one", lambda r: _off(r, r.auc[G], 0.5), 0, 0.1),
        g_loss_flat=("|loss of g − log 2| ≤ 0.1, late in stage one", lambda r: _off(r, r.loss[G], CHANCE), 0, 0.1),
        v_small=("V's signal ≤ 0.5 of W's, at the switch", lambda r: _ratio(*size(r.signal[::-1, r.switch])), 0, 0.5),
    ),
    _claim(
        "In stage one P is learned, in a time of order 1/(η1 λ)",
        p_learned=("AUC of h ≥ 0.95, at the switch", lambda r: r.auc[H, r.switch], KNOWS),
        h_loss_falls=("loss of h ≤ ½ log 2, at the switch", lambda r: r.loss[H, r.switch], 0, CHANCE / 2),
        p_time=("W's signal reaches 90% of its size at the switch in 1/3 to 3 times 1/(η1 λ)", _rise_time, 1 / 3, 3),
    ),
    _claim(
        "After the learning rate drops Q is learned, at least in part",
        q_learned=("AUC of g ≥ 0.7, at the end", lambda r: r.auc[G, -1], KNOWS_SOME),
        g_loss_falls=("log 2 − loss of g ≥ 0.05, at the end", lambda r: CHANCE - r.loss[G, -1], 0.05),
        v_grows=("V's signal at the end, over its size at the switch, > 1", _growth, 1 + _ABOVE_ZERO),
    ),
    _claim(
        "Stage two keeps P",
        p_kept=("AUC of h ≥ 0.95, at the end", lambda r: r.auc[H, -1], KNOWS),
        h_loss_kept=("the loss of h moves by ≤ 0.1 in stage two", lambda r: np.ptp(r.loss[H, [-1, r.switch]]), 0, 0.1),
        w_kept=("W's signal moves by ≤ 0.25 of its size in stage two", _drift, 0, 0.25),
    ),
    _claim(
        "The spectra cross over, and small components hold P",
        w_leads=("tr W − tr V > 0, at the switch", lambda r: _lead(r, r.switch), _ABOVE_ZERO),
        v_leads=("tr W − tr V < 0, at the end", lambda r: _lead(r, -1), -np.inf, -_ABOVE_ZERO),
        p_smaller=("for AUC 0.7, h needs ≥ 1 more of the largest components than g does", _deeper, 1),
    ),
)
CRITERIA = {name: criterion for claim in CLAIMS for name, criterion in claim.criteria.items()}
