"""One setting of the theory model, over its seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stagewise._paper.theory.analysis.claims import CLAIMS, CRITERIA, LEARNED_AUC, Criterion
from stagewise._paper.theory.analysis.runs import G, H, Run, date_stages
from stagewise._stages.finder import Stages

DIVERGED_LOSS = 1e12  # a predicted loss that reaches this is not dated


def _has_two_stages(run: Run) -> bool:
    return run.stages.verdict == "form_then_content"


def _learned_all_of_q(run: Run) -> bool:
    return bool(run.auc[G, -1] >= LEARNED_AUC)


CLAIMS_BY_NAME = {f"claim-{number}": claim for number, claim in enumerate(CLAIMS, start=1)}
# The outcomes that runs are counted for, each with its test.
OUTCOMES: dict[str, Callable[[Run], bool]] = {
    "two-stages": _has_two_stages,
    "all-of-q": _learned_all_of_q,
    **{name: claim.met for name, claim in CLAIMS_BY_NAME.items()},
}


class Spread(NamedTuple):
    """The values that a measure took over several runs."""

    median: float
    least: float
    most: float


class CriterionTally(NamedTuple):
    """How many runs `met` a criterion, and the `spread` of its measure, which is None if no run had a value."""

    met: int
    spread: Spread | None


class MedianAuc(NamedTuple):
    """One output's median AUC over several runs."""

    at_switch: float
    at_end: float


@dataclass(frozen=True)
class SettingAnalysis:
    """What the runs of one setting show together.

    Attributes:
        varied: This setting's value of each parameter that the sweep varies.
        runs: A run for each seed.
        stable: The runs that did not diverge.
        judged: The number of runs that reached their end. Only those are judged.
        stages: The dates of the mean over the stable runs, or None if there is none.
        predicted_step: The step by which the mean-field equation has P learned.
        aucs: The AUCs of h and of g over the stable runs. It is empty if there is none.
        all_of_q: The number of stable runs that learned all of Q.
        counts: The number of judged runs that have each of the `OUTCOMES`.
        behaviour: For each claim, the number of judged runs in which the model does what it says. None for a claim
            that is only about the weights.
        mechanism: For each claim, the number in which the weights do what it says.
        signal_loss: The training loss of h under the signal alone at the switch, over the stable runs that have one.
        criteria: How the judged runs did on each criterion.
    """

    varied: dict[str, Any]
    runs: list[Run]
    stable: list[Run]
    judged: int
    stages: Stages | None
    predicted_step: int | None
    aucs: list[MedianAuc]
    all_of_q: int
    counts: dict[str, int]
    behaviour: tuple[int | None, ...]
    mechanism: tuple[int, ...]
    signal_loss: Spread | None
    criteria: dict[str, CriterionTally]

    @property
    def claims(self) -> tuple[int, ...]:
        """The number of judged runs that meet each claim."""
        return tuple(self.counts[name] for name in CLAIMS_BY_NAME)

    @property
    def charted(self) -> list[Run]:
        """The runs that charts show: the stable ones, or all if every one diverged."""
        return self.stable or self.runs


def analyse_setting(runs: list[Run], vary: Sequence[str], steps: np.ndarray) -> SettingAnalysis:
    """Return the analysis of one setting's runs. `vary` names the swept parameters, and `steps` are the folder's."""
    stable = [run for run in runs if run.diverged_at is None]
    finished = [run for run in runs if run.is_finished]
    return SettingAnalysis(
        varied={name: runs[0].setting[name] for name in vary},
        runs=runs,
        stable=stable,
        judged=len(finished),
        stages=_mean_stages(stable, steps),
        predicted_step=_predicted_step(runs[0].predicted_loss, steps),
        aucs=_median_aucs(stable),
        all_of_q=sum(map(_learned_all_of_q, stable)),
        counts={name: sum(map(has_outcome, finished)) for name, has_outcome in OUTCOMES.items()},
        behaviour=tuple(sum(map(claim.behaves, finished)) if claim.behaviour else None for claim in CLAIMS),
        mechanism=tuple(sum(map(claim.has_mechanism, finished)) for claim in CLAIMS),
        signal_loss=spread_of([run.signal_loss[H, run.switch] for run in stable if run.signal_loss is not None]),
        criteria={name: _tally(criterion, finished) for name, criterion in CRITERIA.items()},
    )


def _mean_stages(runs: list[Run], steps: np.ndarray) -> Stages | None:
    """Return the dates of the runs' mean. Their intervals are over the seeds, or for one run over its prompts."""
    if not runs:
        return None
    if len(runs) == 1:
        return runs[0].stages
    h_losses, g_losses = np.stack([run.loss for run in runs], -1)
    return date_stages(steps, h_losses, g_losses)


def _predicted_step(predicted_loss: np.ndarray, steps: np.ndarray) -> int | None:
    """Return the step by which the predicted loss has P learned, or None if that loss is NaN or diverges."""
    if not (predicted_loss < DIVERGED_LOSS).all():
        return None
    return date_stages(steps, predicted_loss, predicted_loss).form_step


def _median_aucs(runs: list[Run]) -> list[MedianAuc]:
    if not runs:
        return []
    medians = np.median([run.auc[:, [run.switch, -1]] for run in runs], axis=0)
    return [MedianAuc(at_switch, at_end) for at_switch, at_end in medians.tolist()]


def _tally(criterion: Criterion, runs: list[Run]) -> CriterionTally:
    met = sum(criterion.met(run) for run in runs)
    return CriterionTally(met, spread_of([criterion.measure(run) for run in runs]))


def spread_of(values: Sequence[float]) -> Spread | None:
    """Return the median and the range of the values that are not NaN, or None if there are none."""
    numbers = [float(value) for value in values if not np.isnan(value)]
    if not numbers:
        return None
    return Spread(float(np.median(numbers)), min(numbers), max(numbers))
