"""The paper's five claims as criteria that a run meets or fails. They were fixed before any was run.

The block W gives the output h on the elementary part P, and V gives g on the specialized part Q. η1 is the learning
rate of stage one, and λ the decay. A matrix's size is its Frobenius norm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._paper.theory.analysis.runs import CHANCE_AUC, CHANCE_LOSS, G, H, Run, V, W, frobenius_norm, trace

LEARNED_AUC = 0.95
PARTLY_LEARNED_AUC = 0.7
_RISEN = 0.9  # of its size at the switch
_STRICTLY = 1e-12  # moves a bound so that the bound itself fails


class Criterion(NamedTuple):
    """A measure of a run, with the least and the most that it may be. `text` says so in words."""

    text: str
    measure: Callable[[Run], float]
    low: float = -np.inf
    high: float = np.inf

    def met(self, run: Run) -> bool:
        """Return whether the run's measure lies within the bounds, which a NaN does not."""
        return bool(self.low <= self.measure(run) <= self.high)


class Claim(NamedTuple):
    """One of the paper's claims, and our criteria for it by name.

    `behaviour` is what the model is claimed to do, and `mechanism` what its weights are claimed to do meanwhile.
    """

    text: str
    behaviour: dict[str, Criterion]
    mechanism: dict[str, Criterion]

    @property
    def criteria(self) -> dict[str, Criterion]:
        """All its criteria."""
        return self.behaviour | self.mechanism

    def behaves(self, run: Run) -> bool:
        """Return whether the model does what is claimed."""
        return all(criterion.met(run) for criterion in self.behaviour.values())

    def has_mechanism(self, run: Run) -> bool:
        """Return whether the weights do what is claimed."""
        return all(criterion.met(run) for criterion in self.mechanism.values())

    def met(self, run: Run) -> bool:
        """Return whether the run meets all the criteria."""
        return self.behaves(run) and self.has_mechanism(run)


def _ratio(numerator: float, denominator: float) -> float:
    """Return the ratio of two sizes. Over zero it is infinite, or NaN if both are zero."""
    if denominator:
        return numerator / denominator
    return np.inf if numerator else np.nan


def _late_distance(run: Run, curve: np.ndarray, chance: float) -> float:
    """Return the curve's median distance from chance over the second half of stage one.

    At the large rate V jumps about, so one probe says little.
    """
    switch_step = run.steps[run.switch]
    is_late = (run.steps >= switch_step / 2) & (run.steps <= switch_step)
    return np.median(abs(curve[is_late] - chance))


def _v_over_w(run: Run) -> float:
    """Return the size of V's signal over that of W's, at the switch."""
    w_size, v_size = frobenius_norm(run.signal[:, run.switch])
    return _ratio(v_size, w_size)


def _w_rise_time(run: Run) -> float:
    """Return the time that W's signal takes to near its size at the switch, in units of 1/(η1 λ)."""
    sizes = frobenius_norm(run.signal[W, : run.switch + 1])
    first_risen = np.argmax(sizes >= _RISEN * sizes[-1])
    rate = run.setting["lr2"] if run.setting["schedule"] == "small" else run.setting["lr1"]
    return run.steps[first_risen] * rate * run.setting["decay"]


def _v_growth(run: Run) -> float:
    """Return the size of V's signal at the end over its size at the switch."""
    at_end, at_switch = frobenius_norm(run.signal[V, [-1, run.switch]])
    return _ratio(at_end, at_switch)


def _h_loss_change(run: Run) -> float:
    """Return how far the loss of h at the end is from that at the switch."""
    return abs(run.loss[H, -1] - run.loss[H, run.switch])


def _w_drift(run: Run) -> float:
    """Return how far W's signal moves in stage two, as a share of its size at the switch."""
    distance = float(frobenius_norm(run.signal[W, -1] - run.signal[W, run.switch]))
    size_at_switch = float(frobenius_norm(run.signal[W, run.switch]))
    return _ratio(distance, size_at_switch)


def _trace_lead(run: Run, probe: int) -> float:
    """Return tr W - tr V at a probe."""
    w_trace, v_trace = trace(run.weights[:, probe])
    return w_trace - v_trace


def _extra_components_for_h(run: Run) -> float:
    """Return how many more of the largest components h needs than g does, at the end."""
    return _components_needed(run, "elementary_auc") - _components_needed(run, "specialized_auc")


def _components_needed(run: Run, auc_column: str) -> float:
    """Return the fewest of the largest components with which a part is partly learned at the end, or NaN."""
    assert run.bands is not None
    cuts = run.bands.filter(step=run.steps[-1], side="largest")
    sufficient = cuts.filter(pl.col(auc_column) >= PARTLY_LEARNED_AUC)
    return min(sufficient["kept"], default=np.nan)


CLAIMS = (
    Claim(
        "In stage one Q is not learned",
        {
            "q_at_chance": Criterion(
                "|AUC of g − 0.5| ≤ 0.1, late in stage one",
                lambda run: _late_distance(run, run.auc[G], CHANCE_AUC),
                low=0,
                high=0.1,
            ),
            "g_loss_flat": Criterion(
                "|loss of g − log 2| ≤ 0.1, late in stage one",
                lambda run: _late_distance(run, run.loss[G], CHANCE_LOSS),
                low=0,
                high=0.1,
            ),
        },
        {
            "v_small": Criterion("V's signal ≤ 0.5 of W's, at the switch", _v_over_w, low=0, high=0.5),
        },
    ),
    Claim(
        "In stage one P is learned, in a time of order 1/(η1 λ)",
        {
            "p_learned": Criterion(
                "AUC of h ≥ 0.95, at the switch", lambda run: run.auc[H, run.switch], low=LEARNED_AUC
            ),
            "h_loss_falls": Criterion(
                "loss of h ≤ ½ log 2, at the switch", lambda run: run.loss[H, run.switch], low=0, high=CHANCE_LOSS / 2
            ),
        },
        {
            "p_time": Criterion(
                "W's signal reaches 90% of its size at the switch in 1/3 to 3 times 1/(η1 λ)",
                _w_rise_time,
                low=1 / 3,
                high=3,
            ),
        },
    ),
    Claim(
        "After the learning rate drops Q is learned, at least in part",
        {
            "q_learned": Criterion("AUC of g ≥ 0.7, at the end", lambda run: run.auc[G, -1], low=PARTLY_LEARNED_AUC),
            "g_loss_falls": Criterion(
                "log 2 − loss of g ≥ 0.05, at the end", lambda run: CHANCE_LOSS - run.loss[G, -1], low=0.05
            ),
        },
        {
            "v_grows": Criterion(
                "V's signal at the end, over its size at the switch, > 1", _v_growth, low=1 + _STRICTLY
            ),
        },
    ),
    Claim(
        "Stage two keeps P",
        {
            "p_kept": Criterion("AUC of h ≥ 0.95, at the end", lambda run: run.auc[H, -1], low=LEARNED_AUC),
            "h_loss_kept": Criterion("the loss of h moves by ≤ 0.1 in stage two", _h_loss_change, low=0, high=0.1),
        },
        {
            "w_kept": Criterion("W's signal moves by ≤ 0.25 of its size in stage two", _w_drift, low=0, high=0.25),
        },
    ),
    Claim(
        "The spectra cross over, and small components hold P",
        {},
        {
            "w_leads": Criterion(
                "tr W − tr V > 0, at the switch", lambda run: _trace_lead(run, run.switch), low=_STRICTLY
            ),
            "v_leads": Criterion("tr W − tr V < 0, at the end", lambda run: _trace_lead(run, -1), high=-_STRICTLY),
            "p_smaller": Criterion(
                "for AUC 0.7, h needs ≥ 1 more of the largest components than g does", _extra_components_for_h, low=1
            ),
        },
    ),
)
CRITERIA = {name: criterion for claim in CLAIMS for name, criterion in claim.criteria.items()}
