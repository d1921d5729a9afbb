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
    reading,
    table_bytes,
)
from stagewise._record.manifest import FORMAT, Manifest

_LOCK = ".lock"


class _Step(BaseModel, strict=True):
    step: int


class _Event(_Step):
    event: str


class _Version(BaseModel, strict=True):
    format: int


def is_run(path: PathLike) -> bool:
    return Path(path, "run.json").is_file()


def read_manifest(path: Path) -> Manifest:
    if not is_run(path):
        raise InputError(
            f"{path} is not a run folder: it has no run.json. Give a run's --out, or for a model add --data."
        )
    with reading(file := path / "run.json"):
        stored = json.loads(file.read_bytes())
        if (version := _Version.model_validate(stored).format) <= FORMAT:
            manifest = TypeAdapter(Manifest).validate_python(stored if version > 1 else {"made_by": "", **stored})
            return manifest if version > 1 else format_1.manifest(manifest)
    raise InputError(f"{path} has format {version}. Upgrade stagewise to open it.")


def open_run(path: PathLike) -> RunFolder:
    """The one way in: a folder of any format, checked, and as the current format would hold it."""
    manifest = read_manifest(path := Path(path))
    sort = format_1.EditsAsSteps if (manifest.format, manifest.source) == (1, "spectrum") else RunFolder
    folder = sort(path, manifest, [], _lines(path / "events.jsonl", _Event))
    # The run may be going on, so the tables are listed before the lines that name them are read.
    files = list(path.glob(f"*/{TABLE_FILES}"))
    folder.lines = _lines(path / "probes.jsonl", _Step)
    names = folder.table_names()
    tables = {int(file.stem) for file in files if file.parent.name in names}
    lost = sorted(tables - {line["step"] for line in folder.lines})
    # A kill can fall between a probe's tables and its line. Format 1 kept such tables when it went on.
    cut = sum(event["event"] == RESUMED for event in folder.events) if manifest.format == 1 else 0
    latest = bool(lost) and (manifest.made_by == "scan" or not folder.lines or lost[-1] > folder.lines[-1]["step"])
    cut += latest and folder.status() == UNFINISHED
    if len(lost) > cut:
        raise InputError(
            f"{path / 'probes.jsonl'} has lost lines: it lacks {count(len(lost), 'probe')} whose tables are in the "
            f"folder, the first at step {lost[0]:,}. A verdict without them could be wrong. Restore the file from a "
            "copy, or start the run again."
        )
    return folder


def _lines(path: Path, shape: type[_Step]) -> list[Line]:
    """The whole lines of a log; none if there is no file."""
    lines = []
    for n, text in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else (), start=1):
        with reading(f"{path}, line {n}"):
            shape.model_validate(line := json.loads(text))
        lines.append(line)
    return lines


def choose_folder(out: PathLike | None, name: str, resume: bool | None = None) -> Path:
    """`out`, or else the first free one of `runs/NAME`, `runs/NAME-2` and so on; with `resume`, the last one used."""
    paths = [Path("runs", name) if out is None else Path(out)]
    while out is None and paths[-1].exists():
        paths.append(Path("runs", f"{name}-{len(paths) + 1}"))
    check_free(path := paths[-2] if resume and len(paths) > 1 else paths[-1], resume)
    return path


def check_free(path: Path, resume: bool | None = None) -> None:
    """Refuse a folder that holds anything, except with `resume` a run of ours. None: it cannot be resumed."""
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Give a new or empty folder.")
    if resume and is_run(path):
        check_report(path / REPORT)
    elif is_run(path) or _holds_foreign_files(path, resume):
        remedy = "Add --resume to continue the run in it, or give" if is_run(path) and resume is False else "Give"
        raise InputError(f"--out {path} is in use. {remedy} a new or empty folder.")


def _holds_foreign_files(path: Path, resume: bool | None) -> bool:
    """Whether a folder holds more than our lock, and with `resume` more than what a run left as it failed to start."""
    if not path.exists():
        return False
    failed_to_start = resume and (path / _LOCK).exists()
    entries = foreign_files(path) if failed_to_start else list(path.iterdir())
    return any(entry.name != _LOCK or entry.stat().st_size > 0 for entry in entries)


def is_done(path: Path, made_by: str, settings: dict[str, Any], digest: str) -> bool:
    """Whether the folder holds this very run, at its end. One that was started in another way is refused."""
    if not is_run(path):
        return False
    folder = open_run(path)
    if other := folder.manifest.difference(made_by, settings, digest):
        raise InputError(f"{path} was started otherwise, as to its {other}. Repeat its command, or give another --out.")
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
    """Write what is fixed for the whole run. `run.json` comes last, and marks the folder as a run."""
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
