"""From a run folder of the theory to its page and its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.claims import CLAIMS, seeds_meeting
from stagewise._analysis.results import Drawn, Result, common
from stagewise._analysis.theory import Group, Run, gather
from stagewise._record.folder import RunFolder
from stagewise._report.theory.page import median_aucs, setting_page
from stagewise._report.theory.sweep import sweep_page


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


def draw_theory(folder: RunFolder, report: Path) -> Drawn:
    manifest, groups = folder.manifest(), gather(folder)
    only = None if manifest["vary"] else groups[0]
    page = setting_page(manifest, folder.items(), only) if only else sweep_page(manifest, groups)
    result = TheoryResult(
        **common(folder, report, page, only.stages if only else None, []),
        runs=tuple(_run(run, group) for group in groups for run in group.runs),
        settings=tuple(map(_setting, groups)),
    )
    if not (only and only.sound):
        return Drawn(page, result, pl.DataFrame(), {}, None)
    h, g = np.median([run.loss for run in only.sound], axis=0)
    curves = pl.DataFrame({"step": only.sound[0].steps, "form_loss": h, "content_loss": g})
    cells = {f"AUC of {name}": f"{end:.2f}" for name, end in zip("hg", median_aucs(only.sound)[:, 1], strict=True)}
    data = tuple(manifest["settings"][name] for name in ("d", "length", "margin", "u", "r", "parts"))
    return Drawn(page, result, curves, cells, data)


def _run(run: Run, group: Group) -> TheoryRun:
    def aucs(curve: np.ndarray) -> tuple[float | None, float | None]:
        reached = run.steps[run.switch] == run.setting["switch"]
        return float(curve[run.switch]) if reached else None, None if run.bands is None else float(curve[-1])

    stages, ended = None if run.diverged else run.stages, run.bands is not None
    return TheoryRun(
        seed=run.seed,
        varied=group.varied,
        diverged=run.diverged is not None,
        verdict=stages.verdict if stages else None,
        form_step=stages.form_step if stages else None,
        content_step=stages.content_step if stages else None,
        elementary_auc=aucs(run.auc[0]),
        specialized_auc=aucs(run.auc[1]),
        claims=tuple(claim.met(run) for claim in CLAIMS) if ended else None,
        criteria={c.name: c.met(run) for claim in CLAIMS for c in claim.criteria} if ended else None,
    )


def _setting(group: Group) -> TheorySetting:
    stages = group.stages
    return TheorySetting(
        varied=group.varied,
        verdict=stages.verdict if stages else None,
        form_step=stages.form_step if stages else None,
        predicted_form_step=group.predicted_step,
        content_step=stages.content_step if stages else None,
        claims=tuple(seeds_meeting(group.runs)),
    )
