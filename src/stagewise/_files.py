"""How files are written, replaced and removed.

We replace or remove only what we wrote, and a command that would have to touch anything else refuses before it starts.
What we wrote is known in one of four ways:

- A scratch file or folder has a name that no one else uses.
- A report ends with a seal, which holds the checksum of the rest.
- A folder of charts or a saved model has a receipt, which lists the checksum of each file that we put there.
- A run folder has such a receipt for the files that it starts with. Its logs, tables and checkpoint have fixed names.

No write can be left half done by a kill or a full disk.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stagewise._errors import InputError
from stagewise._phrasing import count

RECEIPT = ".stagewise-receipt.jsonl"
_SCRATCH = ".stagewise-{}.partial"
_SEAL_START = b"<!-- stagewise sha256 "
# How a report opens. Those of earlier releases have no seal, and are known by this alone.
_REPORT_START = re.compile(
    rb'<!doctype html>\n<html lang="en">\n<head>\n'
    rb"(?:<(?:meta|link) .*\n)+"  # a line for each tag before the title
    rb"<title>stagewise: "
)


def refusal(paths: Iterable[Path], other_remedy: str = "") -> InputError:
    """Return the error for files that stand where we would write, and are not ours to replace."""
    first, *others = paths
    if others:
        named = f"{first} and {count(len(others), 'other file')}"
        pronoun = "them"
    else:
        named = str(first)
        pronoun = "it"
    return InputError(
        f"This would replace {named}, which stagewise did not write, or which someone has changed since. "
        f"Move {pronoun} elsewhere{other_remedy}."
    )


def is_scratch(path: Path) -> bool:
    """Return whether the path has a name that `scratch_in` gives."""
    return path.match(_SCRATCH.format("*"))


def scratch_in(folder: Path) -> Path:
    """Return a new name in the folder, for something that is not whole yet."""
    return folder / _SCRATCH.format(secrets.token_hex(8))


def remove_scratch(folder: Path) -> None:
    """Remove what a kill left half written in the folder, and in the folders directly inside it."""
    pattern = _SCRATCH.format("*")
    for scratch in [*folder.glob(pattern), *folder.glob(f"*/{pattern}")]:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is whole and on disk.

    The caller has made sure that `path` is free, or is ours.
    """
    scratch = scratch_in(path.parent)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file whole or not at all. The caller has made sure that `path` is free, or is ours."""
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def json_bytes(value: Any) -> bytes:
    """Return a value as the content of a JSON file. NaN and infinity are errors."""
    return json.dumps(value, indent=1, allow_nan=False).encode() + b"\n"


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file, as `write_bytes` does."""
    write_bytes(path, json_bytes(value))


def append_line(path: Path, record: dict[str, Any]) -> None:
    """Add a line to a JSON Lines file, in place of any line that an earlier failure cut short."""
    with path.open("ab+") as file:
        file.seek(0)
        end_of_whole_lines = file.read().rfind(b"\n") + 1
        file.truncate(end_of_whole_lines)
        file.write(json.dumps(record, allow_nan=False).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _sealed(html: bytes) -> bytes:
    """Return a report with a comment at its end that holds its checksum."""
    checksum = hashlib.sha256(html).hexdigest()
    return html + _SEAL_START + checksum.encode() + b" -->\n"


def is_our_report(path: Path) -> bool:
    """Return whether the file is a report that we wrote, and that no one has edited."""
    if not path.is_file():
        return False
    content = path.read_bytes()
    html, seal_start, _ = content.rpartition(_SEAL_START)
    if seal_start:
        return content == _sealed(html)
    return _REPORT_START.match(content) is not None


def check_report(path: Path, other_remedy: str = "") -> None:
    """Refuse a path for a report, unless it is free or holds a report of ours."""
    if os.path.lexists(path) and not is_our_report(path):
        raise refusal([path], other_remedy)


def write_report(path: Path, html: str) -> None:
    """Write a report with its seal, and refuse to replace anything but a report of ours."""
    check_report(path)
    write_bytes(path.resolve(), _sealed(html.encode()))  # A link to our report stays a link.


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed_checksums(path: Path) -> set[str]:
    """Return the checksums of all that we have written under this name, by its folder's receipt."""
    receipt = path.with_name(RECEIPT)
    if not receipt.is_file():
        return set()
    checksums = set()
    for line in receipt.read_bytes().splitlines():
        with suppress(ValueError, LookupError, TypeError):  # A line that is damaged vouches for nothing.
            checksums.add(json.loads(line)[path.name])
    return checksums


def is_listed(path: Path) -> bool:
    """Return whether its folder's receipt names this file, whatever it holds now."""
    return bool(_listed_checksums(path))


def is_ours(path: Path) -> bool:
    """Return whether this is our scratch, a receipt, or a file that is still as its folder's receipt lists it."""
    if path.name == RECEIPT or is_scratch(path):
        return True
    if path.is_symlink():
        return False
    if path.is_dir():
        return (path / RECEIPT).is_file() and not foreign_files(path)
    checksums = _listed_checksums(path)
    if not checksums or not path.is_file():
        return False
    return _checksum(path) in checksums


def foreign_files(folder: Path) -> list[Path]:
    """Return what the folder holds that is not ours."""
    return [path for path in sorted(folder.iterdir()) if not is_ours(path)]


def add_to_receipt(folder: Path, paths: Iterable[Path]) -> None:
    """List files of this folder as ours."""
    append_line(folder / RECEIPT, {path.name: _checksum(path) for path in paths})


def write_files(folder: Path, files: dict[str, bytes], other_remedy: str = "") -> None:
    """Write files into a folder that may hold other people's. If any is in the way, nothing is written."""
    paths = [folder / name for name in files]
    in_the_way = [path for path in paths if os.path.lexists(path) and not is_ours(path)]
    if in_the_way:
        raise refusal(in_the_way, other_remedy)
    folder.mkdir(parents=True, exist_ok=True)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    # The receipt comes first, and keeps its earlier lines. So after a kill it lists both the old files and the new.
    append_line(folder / RECEIPT, checksums)
    for name, content in files.items():
        write_bytes(folder / name, content)


def check_folder_is_ours(folder: Path) -> None:
    """Refuse to replace a folder, unless it is absent or holds only what we wrote."""
    if folder.is_dir():
        in_the_way = foreign_files(folder)
        if in_the_way:
            raise refusal(in_the_way)
    elif os.path.lexists(folder):
        raise refusal([folder])


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `folder` once it is whole."""
    target = folder.resolve()  # A link to our folder stays a link.
    scratch = scratch_in(target.parent)
    new = scratch / "new"
    new.mkdir(parents=True)
    try:
        yield new
        for parent, _, names in os.walk(new):
            add_to_receipt(Path(parent), [Path(parent, name) for name in names])
        check_folder_is_ours(folder)
        if target.exists():
            target.rename(scratch / "old")
        new.rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
