"""Write tables in which no cell runs as a formula when a spreadsheet opens them."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import regex

from stagewise._errors import InputError
from stagewise._files import replacing

# Text that has apostrophes before such a start gets one more, so that taking one off always restores it.
_FORMULA_START = regex.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = regex.compile(r"-\d+(?:\.\d+)?")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def escape_formula(cell: object) -> object:
    """Put an apostrophe before text that would start a formula."""
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def unescape_formula(cell: str) -> str:
    """Take off the apostrophe that `escape_formula` puts before a text."""
    if cell.startswith("'") and _FORMULA_START.match(cell):
        return cell[1:]
    return cell


def could_be_several_rows(cells: Sequence[object]) -> bool:
    """Tell whether a row of a TSV has several lines, each of which would be a row if its quotes were text."""
    if not any(isinstance(cell, str) and "\t" in cell and "\n" in cell for cell in cells):
        return False
    unquoted_row = "\t".join(map(str, cells))
    return all("\t" in line.strip() for line in unquoted_row.split("\n"))


def check_target(path: Path) -> None:
    """Refuse a table that could not be written, before any work is spent on it."""
    if path.suffix.lower() not in _SEPARATORS:
        raise InputError(f"{path}: tables are written as .csv or .tsv. Use one of those endings.")
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is never overwritten. Remove it, or use another name.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it first.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a new CSV or TSV file, with every cell escaped that would start a formula."""
    check_target(path)
    separator = _SEPARATORS[path.suffix.lower()]
    quote_all = False
    if separator == "\t":
        # A quoted header tells our reader that a row of several lines is meant as one.
        rows = list(rows)
        quote_all = any(map(could_be_several_rows, rows))
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
        writer.writerow(header)
        for row in rows:
            writer.writerow(map(escape_formula, row))
