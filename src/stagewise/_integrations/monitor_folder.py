"""A monitor's run folder: which one it is, and whether the run that it holds goes on or is moved aside."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stagewise._models.ranks import Ranks
from stagewise._paths import PathLike
from stagewise._probes.interface import Measurement, Probe
from stagewise._probes.plan import Plan
from stagewise._probes.recorder import Recorder
from stagewise._record.folder import RunFolder
from stagewise._record.opening import choose_folder, is_run, open_run, read_manifest
from stagewise._record.ownership import move_run_aside

MADE_BY = "monitor"
# A run goes on only under the same values of these settings.
_BINDING_SETTINGS = ("probe_facts", "seed", "parameters")
# Scores that differ by no more than this are taken to come from the same weights.
_SCORE_TOLERANCE = 1e-5


class MonitorFolder:
    """The folder that a monitor writes to. Every rank that probes makes the same calls, and the first one looks.

    Attributes:
        path: Where the folder is.
        recorder: What writes to it.
    """

    def __init__(self, out: PathLike | None, settings: dict[str, Any], ranks: Ranks) -> None:
        self._settings = settings
        self._ranks = ranks
        self.path = ranks.first(lambda: _choose_path(out, settings["model"]))
        self.recorder = Recorder(self.path, ranks)

    def holds_run(self) -> bool:
        """Return whether the folder holds a run already."""
        return self._ranks.first(lambda: is_run(self.path))

    def last_probed_step(self) -> int:
        """Return the step of the last probe of the run that the folder holds, or 0."""
        return self._ranks.first(lambda: max(_probed_steps(open_run(self.path)), default=0))

    def can_resume(self, steps_done: int, plan: Plan, start: int, first_probe: Measurement) -> bool:
        """Return whether the folder's run has these facts and this model, and the model has left that run's start.

        `first_probe` is of the model as the monitor got it, and `start` is the step that it was then said to be at.
        """

        def on_first_rank() -> bool:
            if steps_done == 0 or not is_run(self.path):
                return False
            run = open_run(self.path)
            steps = [step for step in _probed_steps(run) if step <= steps_done]
            binding_settings = {name: self._settings[name] for name in _BINDING_SETTINGS}
            if not steps or run.manifest.difference(MADE_BY, binding_settings, plan.digest):
                return False
            scores_differ = _scores_differ(run, steps[0], first_probe)
            return start > 0 or scores_differ

        return self._ranks.first(on_first_rank)

    def resume_run(self, steps_done: int) -> None:
        """Open the folder's run, and drop its probes of later steps, which were lost."""
        self.recorder.open([], resume=True)
        self.recorder.do(lambda run: run.rewind(steps_done))

    def start_run(self, probes: Sequence[Probe], source: str, device: str) -> None:
        """Start a run of these probes. Any run that the folder holds is first moved aside."""
        if self.holds_run():
            self._ranks.first(lambda: _move_aside(self.path))
        self.recorder.open(probes, source=source, made_by=MADE_BY, settings=self._settings, device=device)


def _choose_path(out: PathLike | None, model_name: str) -> Path:
    """Return the folder for a monitor. It may hold a run already only if a monitor made that."""
    holds_monitors_run = out is not None and is_run(out) and read_manifest(Path(out)).made_by == MADE_BY
    return choose_folder(out, Path(model_name).name, resume=True if holds_monitors_run else None)


def _probed_steps(run: RunFolder) -> list[int]:
    return [probe["step"] for probe in run.probes()]


def _scores_differ(run: RunFolder, step: int, measured: Measurement) -> bool:
    """Return whether any item's score in a measurement differs from its score at this step of the run."""
    table_name, new_scores = next(iter(measured.tables.items()))
    scores = run.results(step, table_name).join(new_scores, on="item", suffix="_now")
    column = next(name for name in ("content_loss", "good_log_prob") if name in new_scores.columns)
    differences = (scores[column] - scores[f"{column}_now"]).abs()
    return differences.gt(_SCORE_TOLERANCE).any()


def _move_aside(path: Path) -> None:
    new_path = move_run_aside(open_run(path))
    warnings.warn(f"stagewise: {path} held another run, which is now in {new_path}.", stacklevel=2)
