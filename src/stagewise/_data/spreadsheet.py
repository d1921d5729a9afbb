"""Write tables in which no cell runs as a formula when a spreadsheet opens them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import regex

from stagewise._errors import InputError
from stagewise._files import replacing

_FORMULA = regex.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = regex.compile(r"-\d+(?:\.\d+)?")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def guard(cell: object) -> object:
    """Put an apostrophe before text that would start a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def check_target(path: Path) -> None:
    """Refuse a table that could not be written, before any work is spent on it."""
    if path.suffix.lower() not in _SEPARATORS:
        raise InputError(f"{path}: tables are written as .csv or .tsv. Use one of those endings.")
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Remove it, or use another name.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it first.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    check_target(path)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=_SEPARATORS[path.suffix.lower()])
        writer.writerow(header)
        writer.writerows(map(guard, row) for row in rows)
