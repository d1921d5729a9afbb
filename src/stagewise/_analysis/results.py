"""What every sort of run has: its history, its public result, and an analysis that holds both."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from stagewise._analysis.checkpoints import trusted
from stagewise._analysis.evidence import Gated
from stagewise._record.folder import DIVERGED, FINISHED, Line, RunFolder
from stagewise._stages.finder import Stages


@dataclass(frozen=True)
class Result(Gated):
    """What a run found. The steps are those of 90% learned, or None. A sweep has no one verdict.

    `measures` holds each further number that was probed, by step. `curves` has a row for each `step`, `group` and
    `measure`, with its `value` and the `items` that it is the mean of. The report fills in `summary` and `advice`.
    """

    verdict: str | None
    form_step: int | None
    content_step: int | None
    report: Path
    folder: Path
    status: str
    summary: tuple[str, ...]
    stages: Stages | None
    notes: tuple[str, ...]
    measures: dict[str, dict[int, float]]
    advice: tuple[str, ...]
    curves: pl.DataFrame = field(repr=False, compare=False)


TIDY: dict[str, Any] = {
    "step": pl.Int64,
    "group": pl.String,
    "measure": pl.String,
    "value": pl.Float64,
    "items": pl.Int64,
}


def _tidy(curves: pl.DataFrame | None, measures: dict[str, dict[int, float]]) -> pl.DataFrame:
    rows = [(step, None, name, value, None) for name, values in measures.items() for step, value in values.items()]
    parts = [pl.DataFrame(rows, TIDY, orient="row")]
    if curves is not None and len(curves):
        index = [name for name in ("step", "group", "items") if name in curves]
        parts.append(curves.unpivot(index=index, variable_name="measure").drop_nulls("value"))
    return pl.concat(parts, how="diagonal_relaxed").sort("group", "measure", "step", nulls_last=True)


class History:
    """How a run went: the `probes` that can be trusted, and the checkpoints that cannot."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.path, self.manifest, self.status = folder.path.absolute(), folder.manifest, folder.status()
        self.probes, self.left_out = trusted(folder.probes())
        self.steps: list[int] = [probe["step"] for probe in self.probes]
        self.ending: Line = folder.events[-1] if folder.events else {}
        self.diverged_at: int | None = self.ending["step"] if self.status == DIVERGED else None
        self.scan_notes: list[str] = self.ending.get("notes", [])
        self.thinned = any(event.get("thinned") for event in folder.events)  # steps were left out

    @property
    def missed_model(self) -> str | None:
        """The model that a finished scan or monitor's run stands for, if its last probe is of another."""
        if self.status != FINISHED:
            return None
        if self.manifest.made_by != "scan":
            return self.ending.get("model_to_ship")
        last_probe = self.probes[-1]
        version = self.ending.get("version_to_ship", last_probe.get("version"))
        if last_probe["step"] == self.ending["step"] and last_probe.get("version") == version:
            return None
        return str(self.ending.get("model_to_ship", "The last checkpoint"))

    def result_fields(
        self, stages: Stages | None, curves: pl.DataFrame | None, verdict: str | None = None
    ) -> dict[str, Any]:
        measures = {name: {p["step"]: p[name] for p in self.probes if name in p} for name in self.manifest.measures}
        return {
            "verdict": stages.verdict if stages else verdict,
            "form_step": stages and stages.form_step,
            "content_step": stages and stages.content_step,
            "report": self.path / "report.html",
            "folder": self.path,
            "status": self.status,
            "summary": (),
            "stages": stages,
            "notes": self.manifest.origin.notes,
            "measures": {name: values for name, values in measures.items() if values},
            "advice": (),
            "curves": _tidy(curves, measures),
        }


@dataclass(frozen=True)
class Analysis:
    """All that a report shows. The last three fields are a run's part in a comparison."""

    scores_are_shares: ClassVar[bool] = True
    is_training: ClassVar[bool] = True  # so that it can be unfinished

    history: History
    result: Result
    curves: pl.DataFrame  # by step
    scores: dict[str, float]  # at the end
    probed: object  # equal for runs whose losses can be compared
