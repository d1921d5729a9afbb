"""What every sort of run has: its history, its public result, and an analysis that holds both."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from stagewise._analysis.checkpoints import trusted_probes
from stagewise._analysis.displayed import Displayed
from stagewise._analysis.evidence import Gated
from stagewise._record.folder import DIVERGED, FINISHED, Line, RunFolder
from stagewise._stages.finder import Stages

_CURVES_SCHEMA: dict[str, Any] = {
    "step": pl.Int64,
    "group": pl.String,
    "measure": pl.String,
    "value": pl.Float64,
    "items": pl.Int64,
}


@dataclass(frozen=True)
class Result(Gated, Displayed):
    """What a run found.

    Attributes:
        verdict: The order of the stages. A sweep has no one verdict.
        form_step: The step at which form was 90% learned, or None.
        content_step: The step at which content was 90% learned, or None.
        report: The path of the HTML report.
        folder: The run folder.
        status: Whether the run is finished, is unfinished or diverged.
        summary: The findings in sentences, which the report fills in.
        stages: The verdict's reason, and each stage's dates with their intervals.
        notes: What was noticed as the data was read.
        measures: Each further number that was probed, by step.
        advice: What to do next, in sentences, which the report fills in.
        curves: A row for each `step`, `group` and `measure`, with its `value` and the `items` that it is the mean of.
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


class History:
    """How a run went.

    Attributes:
        probes: The probes that can be trusted, in order of step.
        left_out: The scanned checkpoints that cannot.
        steps: The steps of the trusted probes.
        ending: The run's last event. It is empty if there is none.
        diverged_at: The step at which training diverged, if it did.
        scan_notes: What a scan noted as it ended.
        thinned: Whether a monitor skipped probes to keep within its budget.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.path = folder.path.absolute()
        self.manifest = folder.manifest
        self.status = folder.status()
        self.probes, self.left_out = trusted_probes(folder.probes())
        self.steps: list[int] = [probe["step"] for probe in self.probes]
        self.ending: Line = folder.events[-1] if folder.events else {}
        self.diverged_at: int | None = self.ending["step"] if self.status == DIVERGED else None
        self.scan_notes: list[str] = self.ending.get("notes", [])
        self.thinned = any(event.get("thinned") for event in folder.events)

    @property
    def missed_model(self) -> str | None:
        """Return the model that a finished scan or monitor's run stands for, if its last probe is of another."""
        if self.status != FINISHED:
            return None
        if self.manifest.made_by != "scan":
            return self.ending.get("model_to_ship")
        last_probe = self.probes[-1]
        probed_version = last_probe.get("version")
        version_to_ship = self.ending.get("version_to_ship", probed_version)
        if last_probe["step"] == self.ending["step"] and probed_version == version_to_ship:
            return None
        return str(self.ending.get("model_to_ship", "The last checkpoint"))

    def result_fields(
        self, stages: Stages | None, curves: pl.DataFrame | None, verdict: str | None = None
    ) -> dict[str, Any]:
        """Return the fields that every `Result` has, as keywords for the constructor of a subclass.

        Args:
            stages: The run's stages, if it has one pair of them.
            curves: A column for each measure, beside the `step` and any `group` and `items`.
            verdict: The verdict of a run that has no stages.
        """
        measures = self._measures()
        return {
            "verdict": stages.verdict if stages else verdict,
            "form_step": stages.form_step if stages else None,
            "content_step": stages.content_step if stages else None,
            "report": self.path / "report.html",
            "folder": self.path,
            "status": self.status,
            "summary": (),
            "stages": stages,
            "notes": self.manifest.origin.notes,
            "measures": measures,
            "advice": (),
            "curves": _long_curves(curves, measures),
        }

    def _measures(self) -> dict[str, dict[int, float]]:
        """Return, by step, each measure that the manifest names and that some probe has."""
        measures = {}
        for name in self.manifest.measures:
            by_step = {probe["step"]: probe[name] for probe in self.probes if name in probe}
            if by_step:
                measures[name] = by_step
        return measures


def _long_curves(curves: pl.DataFrame | None, measures: dict[str, dict[int, float]]) -> pl.DataFrame:
    """Return the curves and the further measures as one table, with a row for each value."""
    measure_rows = []
    for name, by_step in measures.items():
        for step, value in by_step.items():
            measure_rows.append({"step": step, "group": None, "measure": name, "value": value, "items": None})
    tables = [pl.DataFrame(measure_rows, _CURVES_SCHEMA)]
    if curves is not None and not curves.is_empty():
        index = [name for name in ("step", "group", "items") if name in curves]
        tables.append(curves.unpivot(index=index, variable_name="measure").drop_nulls("value"))
    return pl.concat(tables, how="diagonal_relaxed").sort("group", "measure", "step", nulls_last=True)


@dataclass(frozen=True)
class Analysis:
    """All that a report shows. The last three fields are a run's part in a comparison.

    Attributes:
        scores_are_shares: Whether the `scores` of this sort of run go from 0 to 1.
        is_training: Whether this sort of run trains, so that it can be unfinished.
        history: How the run went.
        result: What the user is given.
        curves: The run's main curves, by step.
        scores: Its main figures at the end.
        probed: A value that is equal for runs whose losses can be compared.
    """

    scores_are_shares: ClassVar[bool] = True
    is_training: ClassVar[bool] = True

    history: History
    result: Result
    curves: pl.DataFrame
    scores: dict[str, float]
    probed: object
