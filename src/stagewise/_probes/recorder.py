"""Write what probes measure to a run folder. Under several ranks, the first one holds the folder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock

from stagewise._errors import InputError
from stagewise._files import remove_scratch
from stagewise._models.ranks import ALONE, Ranks
from stagewise._probes.interface import Measurement, Probe, describe_all
from stagewise._record.folder import RunFolder
from stagewise._record.manifest import Manifest
from stagewise._record.opening import check_free, is_run, lock_folder, open_run, start_run

T = TypeVar("T")


class Recorder:
    """The folder's only writer, from `lock` or `open` until `close`. Every rank makes the same calls."""

    def __init__(self, path: Path, ranks: Ranks = ALONE) -> None:
        self.path = path
        self.ranks = ranks
        self._lock: BaseFileLock | None = None
        self._is_open = False

    def lock(self) -> None:
        """Keep other runs out of the folder until `close`."""
        self.ranks.first(self._take_lock)

    def open(
        self, probes: Sequence[Probe], resume: bool | None = None, files: Mapping[str, Any] | None = None, **about: Any
    ) -> None:
        """Start a run of these probes, with `about` in its manifest and any further `files`.

        With `resume`, take up any run that is there.
        """
        if not self._is_open:
            self.ranks.first(lambda: self._open_folder(probes, resume, files or {}, about))
        self._is_open = True

    def do(self, job: Callable[[RunFolder], T]) -> T:
        """Run the job on the folder, and give every rank its result."""
        return self.ranks.first(lambda: job(self.folder))

    def add(self, step: int, measured: Measurement, **values: Any) -> None:
        """Record what was measured at a step, with any further `values`."""
        self.do(lambda folder: folder.add_probe(step, measured.tables, **measured.values, **values))

    def add_event(self, step: int, event: str, **details: Any) -> None:
        """Record something that happened at a step, such as the end of the run."""
        self.do(lambda folder: folder.add_event(step, event, **details))

    def close(self) -> None:
        """Release the folder."""
        if self._lock is not None:
            self._lock.release()
        self._lock = None
        self._is_open = False

    def _take_lock(self) -> None:
        if self._lock is None:
            self._lock = lock_folder(self.path)

    def _open_folder(
        self, probes: Sequence[Probe], resume: bool | None, files: Mapping[str, Any], about: dict[str, Any]
    ) -> None:
        """Start the run or take it up, and set `folder`. Only the first rank does this."""
        self._take_lock()
        if is_run(self.path):
            check_free(self.path, resume)  # Another run may have taken the folder while the model loaded.
        else:
            description = describe_all(probes)
            manifest = Manifest(**description.manifest, **about, measures=description.measures)
            start_run(self.path, manifest, {**description.files, **files})

        self.folder = open_run(self.path)
        if self.folder.manifest.weights != about.get("weights"):
            model = self.folder.manifest.settings["model"]
            raise InputError(f"{model} has changed since {self.path} was started. Restore it, or start a new run.")
        remove_scratch(self.path)
