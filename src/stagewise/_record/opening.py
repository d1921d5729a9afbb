"""Open a run folder, choose a new one, or start a run in it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, TypeAdapter

from stagewise._errors import InputError
from stagewise._files import check_report, foreign_files, json_bytes, refusal, write_files
from stagewise._paths import PathLike
from stagewise._phrasing import count
from stagewise._record import format_1
from stagewise._record.folder import (
    LOGS,
    REPORT,
    RESUMED,
    TABLE_FILES,
    UNFINISHED,
    Line,
    RunFolder,
    explain_read_errors,
    table_bytes,
)
from stagewise._record.manifest import FORMAT, Manifest

_LOCK = ".lock"


class _LogLine(BaseModel, strict=True):
    """What every line of a log must have."""

    step: int


class _EventLine(_LogLine):
    """What every line of the log of events must have."""

    event: str


class _Versioned(BaseModel, strict=True):
    """What the manifest has in every format."""

    format: int


def is_run(path: PathLike) -> bool:
    """Return whether this is a run folder."""
    return Path(path, "run.json").is_file()


def read_manifest(path: Path) -> Manifest:
    """Read the manifest of a run folder, as the current format would hold it."""
    if not is_run(path):
        raise InputError(
            f"{path} is not a run folder: it has no run.json. Give a run's --out, or for a model add --data."
        )
    file = path / "run.json"
    with explain_read_errors(file):
        stored = json.loads(file.read_bytes())
        version = _Versioned.model_validate(stored).format
    if version > FORMAT:
        raise InputError(f"{path} has format {version}. Upgrade stagewise to open it.")

    adapter = TypeAdapter(Manifest)
    with explain_read_errors(file):
        if version > 1:
            return adapter.validate_python(stored)
        return format_1.manifest(adapter.validate_python({"made_by": "", **stored}))


def open_run(path: PathLike) -> RunFolder:
    """Open and check a run folder of any format, as the current format would hold it. This is the one way in."""
    path = Path(path)
    manifest = read_manifest(path)
    events = _read_log(path / "events.jsonl", _EventLine)
    # The run may be going on, so the tables are listed before the lines that name them are read.
    table_files = list(path.glob(f"*/{TABLE_FILES}"))
    lines = _read_log(path / "probes.jsonl", _LogLine)

    has_edits_as_steps = manifest.format == 1 and manifest.source == "spectrum"
    folder_class = format_1.EditsAsSteps if has_edits_as_steps else RunFolder
    folder = folder_class(path, manifest, lines, events)
    _check_no_lines_are_lost(folder, table_files)
    return folder


def _read_log(path: Path, schema: type[_LogLine]) -> list[Line]:
    """Return the whole lines of a log, or none if there is no file."""
    if not path.exists():
        return []
    *whole_lines, _cut_short = path.read_bytes().split(b"\n")
    lines = []
    for number, text in enumerate(whole_lines, start=1):
        with explain_read_errors(f"{path}, line {number}"):
            line = json.loads(text)
            schema.model_validate(line)
        lines.append(line)
    return lines


def _check_no_lines_are_lost(folder: RunFolder, table_files: list[Path]) -> None:
    """Refuse a folder that has more tables without a line in the log than kills can explain."""
    table_names = folder.table_names()
    steps_with_tables = {int(file.stem) for file in table_files if file.parent.name in table_names}
    logged_steps = {line["step"] for line in folder.lines}
    unlogged_steps = sorted(steps_with_tables - logged_steps)
    if not unlogged_steps:
        return
    if len(unlogged_steps) > _probes_that_kills_explain(folder, unlogged_steps[-1]):
        raise InputError(
            f"{folder.path / 'probes.jsonl'} has lost lines: it lacks {count(len(unlogged_steps), 'probe')} whose "
            f"tables are in the folder, the first at step {unlogged_steps[0]:,}. A verdict without them could be "
            "wrong. Restore the file from a copy, or start the run again."
        )


def _probes_that_kills_explain(folder: RunFolder, last_unlogged_step: int) -> int:
    """Return how many probes may have been cut short by a kill between their tables and their line."""
    manifest = folder.started_with
    explained = 0
    if manifest.format == 1:  # which kept such tables when it went on
        explained += sum(event["event"] == RESUMED for event in folder.events)
    # A scan that is repeated may add a checkpoint from before its last one.
    may_be_latest = manifest.made_by == "scan" or not folder.lines or last_unlogged_step > folder.lines[-1]["step"]
    if may_be_latest and folder.status() == UNFINISHED:
        explained += 1
    return explained


def choose_folder(out: PathLike | None, name: str, resume: bool | None = None) -> Path:
    """Return the folder for a run, after checking that it is free.

    That is `out`, or else the first free one of `runs/NAME`, `runs/NAME-2` and so on, or with `resume` the last of
    those that is used.
    """
    path = _default_folder(name, resume) if out is None else Path(out)
    check_free(path, resume)
    return path


def _default_folder(name: str, resume: bool | None) -> Path:
    used = []
    path = Path("runs", name)
    while path.exists():
        used.append(path)
        path = Path("runs", f"{name}-{len(used) + 1}")
    if resume and used:
        return used[-1]
    return path


def check_free(path: Path, resume: bool | None = None) -> None:
    """Refuse a folder that holds anything, except with `resume` a run of ours.

    `resume` is None for a command that cannot be resumed.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Give a new or empty folder.")
    if resume and is_run(path):
        check_report(path / REPORT)
    elif is_run(path) or _holds_foreign_files(path, resume):
        could_resume = is_run(path) and resume is False
        remedy = "Add --resume to continue the run in it, or give" if could_resume else "Give"
        raise InputError(f"--out {path} is in use. {remedy} a new or empty folder.")


def _holds_foreign_files(path: Path, resume: bool | None) -> bool:
    """Return whether a folder holds more than our lock, and with `resume` more than what a failed start left."""
    if not path.exists():
        return False
    failed_to_start = resume and (path / _LOCK).exists()
    entries = foreign_files(path) if failed_to_start else list(path.iterdir())
    return any(entry.name != _LOCK or entry.stat().st_size > 0 for entry in entries)


def is_done(path: Path, made_by: str, settings: dict[str, Any], digest: str) -> bool:
    """Return whether the folder holds this very run, at its end. One that was started in another way is refused."""
    if not is_run(path):
        return False
    folder = open_run(path)
    difference = folder.manifest.difference(made_by, settings, digest)
    if difference:
        raise InputError(
            f"{path} holds another run: its {difference} differs. Repeat its command, or give another --out."
        )
    return folder.status() != UNFINISHED


def lock_folder(path: Path) -> BaseFileLock:
    """Become the folder's only writer, until the lock is released or the process dies."""
    lock = FileLock(path / _LOCK, timeout=0, thread_local=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"--out {path} is in use by a run that is going on. Wait for it, or give another.") from None
    except OSError as error:
        raise InputError(f"--out {path} cannot be written: {error.strerror}. Give another.") from None
    return lock


def start_run(path: Path, manifest: Manifest, files: Mapping[str, Any]) -> None:
    """Write what is fixed for the whole run. `run.json` comes last, and marks the folder as a run.

    `files` are by name, without a suffix. A table is written as Parquet, and anything else as JSON.
    """
    logs_in_the_way = [path / name for name in LOGS if (path / name).exists()]
    if logs_in_the_way:
        raise refusal(logs_in_the_way)
    contents = {}
    for name, content in {**files, "run": asdict(manifest)}.items():
        if isinstance(content, pl.DataFrame):
            contents[f"{name}.parquet"] = table_bytes(content)
        else:
            contents[f"{name}.json"] = json_bytes(content)
    write_files(path, contents)
