"""What every kind of run gives to a program, and to the writer of reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from stagewise._record.folder import RunFolder
from stagewise._report.page import Page
from stagewise._stages.finder import Stages


@dataclass(frozen=True)
class Result:
    """What a run found. The steps are those of 90% learned, or None. A sweep has no one verdict."""

    verdict: str | None
    form_step: int | None
    content_step: int | None
    report: Path
    folder: Path
    status: str
    summary: tuple[str, ...]
    stages: Stages | None
    notes: tuple[str, ...]


class Drawn(NamedTuple):
    """A run's page and result, and its part in a comparison."""

    page: Page
    result: Result
    curves: pl.DataFrame  # by step
    cells: dict[str, str]
    probed: object  # equal for runs whose losses can be compared
    answers: pl.DataFrame | None = None  # each fact at the last probe
    flags: Sequence[str] = ()  # on checkpoints that were left out


def common(folder: RunFolder, report: Path, page: Page, stages: Stages | None, notes: list[str]) -> dict[str, Any]:
    """The fields of `Result`."""
    return {
        "verdict": page.verdict or None,
        "form_step": stages and stages.form_step,
        "content_step": stages and stages.content_step,
        "report": report,
        "folder": folder.path.absolute(),
        "status": folder.status(),
        "summary": (page.headline + ".", *page.summary),
        "stages": stages,
        "notes": tuple(notes),
    }
