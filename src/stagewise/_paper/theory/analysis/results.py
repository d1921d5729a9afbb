"""From a run folder of the theory to its result: one setting, or a sweep."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.results import Analysis, History, Result
from stagewise._paper.theory.analysis.claims import CLAIMS, CRITERIA
from stagewise._paper.theory.analysis.runs import Run, read_runs
from stagewise._paper.theory.analysis.settings import COUNTED, Curves, SettingAnalysis, analyse_setting, curves_of
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages


@dataclass(frozen=True)
class TheoryRun:
    """One seed of one setting. AUCs are (at the switch, at the end), and None where it did not get there."""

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
    """One setting's mean over seeds. `claims` counts the seeds that meet each claim."""

    varied: dict[str, Any]
    verdict: str | None
    form_step: int | None
    predicted_form_step: int | None
    content_step: int | None
    claims: tuple[int, ...]


@dataclass(frozen=True)
class TheoryResult(Result):
    runs: tuple[TheoryRun, ...]
    settings: tuple[TheorySetting, ...]


@dataclass(frozen=True)
class TheoryAnalysis(Analysis):
    """`lines` are those of a run of one setting. `totals` counts the runs of all settings that meet each thing."""

    scores_are_shares = False

    result: TheoryResult
    settings: list[SettingAnalysis]
    totals: dict[str, int]
    lines: dict[str, Curves]
    prompts: pl.DataFrame  # of the first run


def analyse_theory(folder: RunFolder) -> TheoryAnalysis:
    history, vary = History(folder), list(folder.manifest.vary)
    settings = [analyse_setting(runs, vary, np.array(history.steps)) for runs in read_runs(folder)]
    only = None if vary else settings[0]
    curves, scores = pl.DataFrame(), {}
    if only and only.sound:
        h, g = np.median([run.loss for run in only.sound], axis=0)
        curves = pl.DataFrame({"step": history.steps, "form_loss": h, "content_loss": g})
        scores = {"AUC of h": only.aucs[0][1], "AUC of g": only.aucs[1][1]}
    result = TheoryResult(
        **history.result_fields(only.stages if only else None, curves),
        runs=tuple(_run(run, each.varied) for each in settings for run in each.runs),
        settings=tuple(
            TheorySetting(s.varied, **_dates(s.stages), predicted_form_step=s.predicted_step, claims=s.claims)
            for s in settings
        ),
    )
    shared = {"tokens": "ours", "length_power": 0} | folder.manifest.settings  # which an older folder lacks
    data = tuple(shared.get(name) for name in ("d", "length", "length_power", "tokens", "margin", "u", "r", "parts"))
    totals = {name: sum(each.counts[name] for each in settings) for name in COUNTED}
    lines = curves_of(only.sound or only.runs) if only else {}
    return TheoryAnalysis(history, result, curves, scores, data, settings, totals, lines, folder.items().filter(run=0))


def _dates(stages: Stages | None) -> dict[str, Any]:
    return {name: stages and getattr(stages, name) for name in ("verdict", "form_step", "content_step")}


def _run(run: Run, varied: dict[str, Any]) -> TheoryRun:
    def aucs(curve: np.ndarray) -> tuple[float | None, float | None]:
        reached = run.steps[run.switch] == run.setting["switch"]
        return float(curve[run.switch]) if reached else None, None if run.bands is None else float(curve[-1])

    ended = run.bands is not None
    return TheoryRun(
        seed=run.seed,
        varied=varied,
        diverged=run.diverged is not None,
        **_dates(None if run.diverged else run.stages),
        elementary_auc=aucs(run.auc[0]),
        specialized_auc=aucs(run.auc[1]),
        claims=tuple(claim.met(run) for claim in CLAIMS) if ended else None,
        criteria={name: criterion.met(run) for name, criterion in CRITERIA.items()} if ended else None,
    )
