"""From a run folder of the theory to its result: one setting, or a sweep."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.results import Analysis, History, Result
from stagewise._paper.theory.analysis.claims import CLAIMS, CRITERIA
from stagewise._paper.theory.analysis.curves import Curves, curves_of
from stagewise._paper.theory.analysis.runs import G, H, Run, read_runs
from stagewise._paper.theory.analysis.settings import OUTCOMES, SettingAnalysis, analyse_setting
from stagewise._record.folder import RunFolder

# The losses of two folders can be compared if these parameters, which decide the data, are equal.
_DATA_PARAMETERS = ("d", "length", "length_power", "tokens", "margin", "u", "r", "parts")
# The values of the parameters that an older folder lacks.
_OLDER_DEFAULTS = {"tokens": "ours", "length_power": 0}


@dataclass(frozen=True)
class TheoryRun:
    """One seed of one setting.

    Attributes:
        seed: The run's seed.
        varied: The run's value of each parameter that the sweep varies.
        diverged: Whether its weights or outputs ran out of bounds. Then it has no verdict and no dates.
        verdict: The order in which the two parts were learned.
        form_step: The step by which the elementary part was learned.
        content_step: The step by which the specialized part was learned.
        elementary_auc: The AUC of h at the switch and at the end, each None if the run did not get there.
        specialized_auc: The same for g.
        claims: Whether it meets each of the five claims. None unless it reached its end.
        criteria: Whether it meets each of their criteria, by name. None unless it reached its end.
    """

    seed: int
    varied: dict[str, Any]
    diverged: bool
    verdict: str | None
    form_step: int | None
    content_step: int | None
    elementary_auc: tuple[float | None, float | None]
    specialized_auc: tuple[float | None, float | None]
    claims: tuple[bool, ...] | None
    criteria: dict[str, bool] | None


@dataclass(frozen=True)
class TheorySetting:
    """One setting's mean over seeds.

    `predicted_form_step` comes from the mean-field equation. `claims` counts the seeds that meet each claim:
    `behaviour` those in which the model does what it says, and `mechanism` those in which the weights do.
    `signal_loss` is the median training loss of h under the signal weights alone, at the switch.
    """

    varied: dict[str, Any]
    verdict: str | None
    form_step: int | None
    predicted_form_step: int | None
    content_step: int | None
    claims: tuple[int, ...]
    behaviour: tuple[int | None, ...]
    mechanism: tuple[int, ...]
    signal_loss: float | None


@dataclass(frozen=True)
class TheoryResult(Result):
    """What `theory` found: in each of its `runs`, by setting and then by seed, and in each of its `settings`."""

    runs: tuple[TheoryRun, ...]
    settings: tuple[TheorySetting, ...]


@dataclass(frozen=True)
class TheoryAnalysis(Analysis):
    """All that the report of a theory's folder shows.

    Attributes:
        settings: The analysis of each setting.
        totals: The number of runs, over all settings, that have each of the `OUTCOMES`.
        chart_curves: The curves of each chart, by its name. A sweep has none.
        prompts: The queries of the first run's fresh prompts.
    """

    scores_are_shares = False

    result: TheoryResult
    settings: list[SettingAnalysis]
    totals: dict[str, int]
    chart_curves: dict[str, Curves]
    prompts: pl.DataFrame


def analyse_theory(folder: RunFolder) -> TheoryAnalysis:
    """Return the analysis of a folder that `theory` wrote. A sweep has no stages, curves or scores of its own."""
    history = History(folder)
    vary = list(folder.manifest.vary)
    settings = [analyse_setting(runs, vary, np.array(history.steps)) for runs in read_runs(folder)]

    stages = None
    chart_curves = {}
    curves = pl.DataFrame()
    scores = {}
    if not vary:
        setting = settings[0]
        stages = setting.stages
        chart_curves = curves_of(setting.charted)
        if setting.stable:
            h_loss, g_loss = np.median([run.loss for run in setting.stable], axis=0)
            curves = pl.DataFrame({"step": history.steps, "form_loss": h_loss, "content_loss": g_loss})
            scores = {"AUC of h": setting.aucs[H].at_end, "AUC of g": setting.aucs[G].at_end}

    result = TheoryResult(
        **history.result_fields(stages, curves),
        runs=tuple(_run_result(run, setting.varied) for setting in settings for run in setting.runs),
        settings=tuple(_setting_result(setting) for setting in settings),
    )
    parameters = _OLDER_DEFAULTS | folder.manifest.settings
    return TheoryAnalysis(
        history=history,
        result=result,
        curves=curves,
        scores=scores,
        probed=tuple(parameters.get(name) for name in _DATA_PARAMETERS),
        settings=settings,
        totals={name: sum(setting.counts[name] for setting in settings) for name in OUTCOMES},
        chart_curves=chart_curves,
        prompts=folder.items().filter(run=0),
    )


def _setting_result(setting: SettingAnalysis) -> TheorySetting:
    stages = setting.stages
    return TheorySetting(
        varied=setting.varied,
        verdict=stages.verdict if stages else None,
        form_step=stages.form_step if stages else None,
        predicted_form_step=setting.predicted_step,
        content_step=stages.content_step if stages else None,
        claims=setting.claims,
        behaviour=setting.behaviour,
        mechanism=setting.mechanism,
        signal_loss=setting.signal_loss.median if setting.signal_loss else None,
    )


def _run_result(run: Run, varied: dict[str, Any]) -> TheoryRun:
    stages = None if run.diverged_at else run.stages
    claims = None
    criteria = None
    if run.is_finished:
        claims = tuple(claim.met(run) for claim in CLAIMS)
        criteria = {name: criterion.met(run) for name, criterion in CRITERIA.items()}
    return TheoryRun(
        seed=run.seed,
        varied=varied,
        diverged=run.diverged_at is not None,
        verdict=stages.verdict if stages else None,
        form_step=stages.form_step if stages else None,
        content_step=stages.content_step if stages else None,
        elementary_auc=_at_switch_and_end(run, run.auc[H]),
        specialized_auc=_at_switch_and_end(run, run.auc[G]),
        claims=claims,
        criteria=criteria,
    )


def _at_switch_and_end(run: Run, curve: np.ndarray) -> tuple[float | None, float | None]:
    """Return a curve's values at the switch and at the end, each None if the run did not get there."""
    reached_switch = run.steps[run.switch] == run.setting["switch"]
    at_switch = float(curve[run.switch]) if reached_switch else None
    at_end = float(curve[-1]) if run.is_finished else None
    return at_switch, at_end
