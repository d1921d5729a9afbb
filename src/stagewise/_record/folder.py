"""Write and read a run folder. docs/run-folder.md describes the format."""

import io
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from stagewise._errors import InputError
from stagewise._files import append_line, read_lines, write_bytes, write_json

FORMAT = 1
FINISHED, DIVERGED, UNFINISHED = "finished", "diverged", "unfinished"
FOCUS, GIVE_UP, ANNEAL, STOP = DECISIONS = ("focus", "give_up", "anneal", "stop")
_LOCK = ".lock"
_LIBRARIES = ("stagewise", "torch", "transformers", "tokenizers", "numpy")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def started(self) -> bool:
        return (self.path / "run.json").is_file()

    def check_free(self, resume: bool | None) -> None:
        """Refuse a folder that holds anything, except with `resume` a run of ours. None: it cannot be resumed."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--out {self.path} is a file. Give a new or empty folder.")
        names = {entry.name for entry in self.path.glob("*")}
        if names - {_LOCK} and not (resume and (self.started or _LOCK in names)):
            remedy = "Add --resume to continue the run in it, or give" if self.started and resume is False else "Give"
            raise InputError(f"--out {self.path} is in use. {remedy} a new or empty folder.")

    def check_same(self, resume: bool, made_by: str, settings: dict[str, Any], digest: str) -> None:
        """Refuse to take up a run that was started in another way."""
        self.check_free(resume)
        if not self.started:
            return
        old = self.manifest()
        changed = [name for name, value in settings.items() if old["settings"].get(name, value) != value]
        if old.get("made_by") != made_by or changed or old["data"]["digest"] != digest:
            raise InputError(
                f"{self.path} was started otherwise, as to its {changed[0] if changed else 'data'}. "
                "Repeat its command, or give another --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The lock dies with the process."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"--out {self.path} is in use by a run that is going on. Wait for it.") from None
        except OSError as error:
            raise InputError(f"--out {self.path} cannot be written: {error.strerror}. Give another.") from None
        try:
            yield
        finally:
            lock.release()

    def start(self, source: str, settings: dict[str, Any], items: pl.DataFrame, **more: Any) -> None:
        """Write what is fixed for the whole run. `run.json` comes last, and marks the folder as a run."""
        self.write_items(items)
        versions = {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}
        manifest = {"format": FORMAT, "source": source, "settings": settings, "versions": versions, **more}
        write_json(self.path / "run.json", manifest)

    def write_items(self, items: pl.DataFrame, name: str = "items") -> None:
        _write_parquet(self.path / f"{name}.parquet", items)

    def add_probe(
        self, step: int, results: pl.DataFrame, tables: dict[str, pl.DataFrame] | None = None, **more: Any
    ) -> None:
        """A probe exists once its line does, and its results and further `tables` are on disk before that."""
        for name, table in {"probes": results, **(tables or {})}.items():
            (self.path / name).mkdir(exist_ok=True)
            _write_parquet(self._table_path(name, step), table)
        if tables:
            more["tables"] = list(tables)
        append_line(self.path / "probes.jsonl", {"step": step, **more})

    def rewind(self, step: int) -> None:
        """Training goes on from this step, so any later probes are of weights that were lost."""
        append_line(self.path / "probes.jsonl", {"step": step, "rewind": True})
        self.add_event(step, "resumed")

    def add_event(self, step: int, event: str, **more: Any) -> None:
        append_line(self.path / "events.jsonl", {"step": step, "event": event, **more})

    def manifest(self) -> dict[str, Any]:
        if not self.started:
            raise InputError(
                f"{self.path} is not a run folder: it has no run.json. Give a run's --out, or for a model add --data."
            )
        try:
            manifest = json.loads((self.path / "run.json").read_bytes())
            newer = manifest["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path / 'run.json'} is damaged, or is not from stagewise.") from None
        if newer:
            raise InputError(f"{self.path} has format {manifest['format']}. Upgrade stagewise to open it.")
        return manifest

    def items(self, name: str = "items") -> pl.DataFrame:
        return _read_parquet(self.path / f"{name}.parquet")

    def probes(self) -> list[dict[str, Any]]:
        """The probes that stand, by step. A later line replaces an earlier one of its step."""
        standing: dict[int, dict[str, Any]] = {}
        for line in read_lines(self.path / "probes.jsonl"):
            if line.get("rewind"):
                standing = {step: probe for step, probe in standing.items() if step <= line["step"]}
            else:
                standing[line["step"]] = line
        return [standing[step] for step in sorted(standing)]

    def results(self, step: int, name: str = "probes") -> pl.DataFrame:
        return _read_parquet(self._table_path(name, step)).with_columns(step=pl.lit(step, pl.Int64))

    def table(self, name: str) -> pl.DataFrame | None:
        """A further table, from all the probes that have it."""
        parts = [self.results(probe["step"], name) for probe in self.probes() if name in probe.get("tables", ())]
        return pl.concat(parts) if parts else None

    def events(self) -> list[dict[str, Any]]:
        return read_lines(self.path / "events.jsonl")

    def decisions(self) -> list[dict[str, Any]]:
        """Steering's events, less those that were made on weights that were then lost."""
        standing: list[dict[str, Any]] = []
        for event in self.events():
            if event["event"] == "resumed":
                standing = [decision for decision in standing if decision["step"] <= event["step"]]
            elif event["event"] in DECISIONS:
                standing.append(event)
        return standing

    def status(self) -> str:
        last = next((event["event"] for event in reversed(self.events())), None)
        return last if last in (FINISHED, DIVERGED) else UNFINISHED

    def _table_path(self, name: str, step: int) -> Path:
        return self.path / name / f"{step:08d}.parquet"


def _write_parquet(path: Path, table: pl.DataFrame) -> None:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    write_bytes(path, buffer.getvalue())


def _read_parquet(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path.read_bytes())
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(f"{path} is missing or damaged. Copy the whole run folder again.") from None


def numbered_folder(name: str, resume: bool) -> Path:
    """`runs/NAME`, `runs/NAME-2` and so on: the first that is free, or with `resume` the last that is not."""
    paths = [Path("runs", name)]
    while paths[-1].exists():
        paths.append(Path("runs", f"{name}-{len(paths) + 1}"))
    return paths[-2] if resume and len(paths) > 1 else paths[-1]
