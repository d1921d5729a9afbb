"""Write what probes measure to a run folder. Under several ranks, the first one holds the folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock

from stagewise._errors import InputError
from stagewise._files import remove_scratch
from stagewise._models.ranks import ALONE, Ranks
from stagewise._probes.interface import Measurement, Probe
from stagewise._record.folder import RunFolder
from stagewise._record.manifest import Manifest
from stagewise._record.opening import check_free, is_run, lock_folder, open_run, start_run

T = TypeVar("T")


class Recorder:
    """The folder's only writer, from `lock` or `open` until `close`. Every rank makes the same calls."""

    def __init__(self, path: Path, ranks: Ranks = ALONE) -> None:
        self.path, self.ranks = path, ranks
        self._lock: BaseFileLock | None = None
        self._is_open = False

    def lock(self) -> None:
        self.ranks.first(self._take_lock)

    def _take_lock(self) -> None:
        self._lock = self._lock or lock_folder(self.path)

    def open(self, probes: Sequence[Probe], resume: bool | None = None, **about: Any) -> None:
        """Start a run of these probes, with `about` in its manifest. With `resume`, take up any run that is there."""

        def on_first_rank() -> None:
            self._take_lock()
            if is_run(self.path):
                check_free(self.path, resume)  # Another run may have taken the folder while the model loaded.
            else:
                parts = [probe.describe() for probe in probes]
                fields = {name: value for part in parts for name, value in part.manifest.items()}
                measures = {name: measure for part in parts for name, measure in part.measures.items()}
                files = {name: file for part in parts for name, file in part.files.items()}
                start_run(self.path, Manifest(**fields, **about, measures=measures), files)
            self.folder = open_run(self.path)
            if self.folder.manifest.weights != about.get("weights"):
                model = self.folder.manifest.settings["model"]
                raise InputError(f"{model} has changed since {self.path} was started. Restore it, or start a new run.")
            remove_scratch(self.path)

        if not self._is_open:
            self.ranks.first(on_first_rank)
        self._is_open = True

    def do(self, job: Callable[[RunFolder], T]) -> T:
        """Run the job on the folder, and give every rank its result."""
        return self.ranks.first(lambda: job(self.folder))

    def add(self, step: int, measured: Measurement, **more: Any) -> None:
        self.do(lambda folder: folder.add_probe(step, measured.tables, **measured.values, **more))

    def add_event(self, step: int, event: str, **more: Any) -> None:
        self.do(lambda folder: folder.add_event(step, event, **more))

    def close(self) -> None:
        if self._lock:
            self._lock.release()
        self._lock, self._is_open = None, False
