"""Read CSV, TSV, JSON, JSON Lines, Parquet and Excel as numbered records, keeping every value's spelling."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from stagewise._data.datasets.named import NAMED
from stagewise._data.formats.columns import HEADER_WITHIN, Columns, MissingColumn
from stagewise._data.formats.files import ending, read_bytes, read_text
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.json_documents import json_values, records_in
from stagewise._data.formats.records import Numbered, Table
from stagewise._data.formats.rows import cell_texts, is_empty
from stagewise._data.formats.spreadsheet import could_be_several_rows, unguard
from stagewise._errors import InputError

MAX_ROWS = 1_000_000
SEPARATORS = ",;\t|"

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Records = Iterator[Numbered]
_DELIMITED = (".csv", ".tsv", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")


def read_records(path: Path, columns: Columns, encoding: str) -> Table:
    """The file's records with their row numbers, which count from 1 as an editor or spreadsheet does."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Give a file, or one of the names builtin, {', '.join(NAMED)}.")
    notes: list[str] = []
    if ending(path) in _DELIMITED:
        records = _delimited(read_text(path, encoding), columns)
    elif ending(path) in _JSON:
        records = _json(read_text(path, encoding), columns, notes)
    elif ending(path) == ".parquet":
        records = _parquet(path)
    elif ending(path) == ".xlsx":
        from stagewise._data.formats.sheet_tables import workbook_records  # openpyxl is slow to import

        records = workbook_records(path, columns, notes)
    else:
        raise InputError(
            f"{path}: this format is not read. Export it as {', '.join(_DELIMITED + _JSON)}, .xlsx or .parquet, or a "
            "document as .md, .html, .docx or .pdf."
        )
    return Table(within_limit(str(path), records), notes)


def read_cells(records: Iterable[tuple[int, Any]], columns: Columns) -> Iterator[tuple[int, dict[str, str]]]:
    """Each record's text by role, for tables whose cells are plain. Empty records are passed over."""
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for row, record in records:
        where = f"{columns.source}, row {row}"
        if not isinstance(record, Mapping):
            raise MissingColumn(f"{where}: expected an object with {' and '.join(columns.required)}.")
        if all(map(is_empty, record.values())):
            continue
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = columns.resolve(keys, row)
        cells = {role: "".join(cell_texts(record[name], role, where)) for role, name in layouts[keys].items()}
        if empty := [role for role in columns.required if not cells[role]]:
            raise InputError(f"{where}: the {empty[0]!r} cell is empty. Fill it in, or delete the row.")
        yield row, cells


def within_limit(source: str, records: Records) -> list[Numbered]:
    kept = list(islice(records, MAX_ROWS + 1))
    if len(kept) > MAX_ROWS:
        raise _too_many(source)
    return kept


def _too_many(source: str) -> InputError:
    return InputError(f"{source} is over the limit of {MAX_ROWS:,} rows. Use a part of it.")


def _find_header(lines: list[str], columns: Columns) -> tuple[int, str]:
    """The header's line and separator: the first place where the required columns are named."""
    candidates = [
        (n, separator, next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)))
        for n, line in enumerate(lines)
        for separator in SEPARATORS
        if line.strip()
    ]
    if not candidates:
        raise columns.empty_table()

    def rank(candidate: tuple[int, str, list[str]]) -> tuple[bool, ...]:
        """A line inside a quoted cell may name columns too, and gives way to any other line that can be a header."""
        line, _, cells = candidate
        likeness = columns.header_likeness(cells)
        is_in_a_cell = sum(above.count('"') for above in lines[:line]) % 2 == 1
        return any(likeness[:2]) and not is_in_a_cell, *likeness

    line, separator, _ = max(candidates, key=rank)
    return line, separator


def _delimited(text: str, columns: Columns) -> Records:
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    skipped, separator = _find_header(top, columns)
    lines = islice(io.StringIO(text), skipped, None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    # A program that quotes even the header leaves no stray quotes.
    may_have_stray_quotes = separator == "\t" and not top[skipped].startswith('"')
    row = skipped
    try:
        if text.count("\n") > MAX_ROWS:  # counting alone is many times faster than reading
            bare = csv.reader(islice(io.StringIO(text), skipped + 1, None), delimiter=separator)
            if sum(map(any, bare)) > MAX_ROWS:
                raise _too_many(columns.source)
        header = [name.strip() for name in next(rows)]
        row += 1
        columns.used_in(header, row)
        places = {name: place for place, name in enumerate(header) if name}
        width = max(n for n, name in enumerate(header) if name) + 1
        overlong = 0
        regular = False
        for cells in rows:
            row += 1
            if not "".join(cells).strip() or cells == header:
                continue
            if may_have_stray_quotes and could_be_several_rows(cells):
                raise InputError(
                    f"{columns.source}, row {row}: a double quote joins several lines that each look like a row. If it "
                    'is part of the text, write the cell as in """Imagine"" was sung by". If they are one row, put '
                    "double quotes around the header's names too."
                )
            # A stray separator can push a cell into a last column that is usually empty.
            # Closing every row with one is harmless.
            if len(cells) <= len(header):
                regular = True
            elif width > 2 and cells[width - 1].strip():
                overlong = overlong or row
            if "".join(cells[width:]).strip() or (overlong and regular):
                raise InputError(
                    f"{columns.source}, row {overlong if overlong and regular else row}: "
                    f"more cells than the header's {width}. "
                    f"Put double quotes around any cell that contains {separator!r}."
                )
            yield row, {name: unguard(cells[n]) if n < len(cells) else "" for name, n in places.items()}
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{columns.source}, row {row + 1}: {error}. Close any open quote, or shorten the cell."
            ) from None
        raise InputError(
            f"{columns.source}, row {row + 1}: {error}. A cell that starts with a double quote must end "
            'with one, and quotes inside it are doubled: """Imagine"" was sung by".'
        ) from None


def has_header(lines: list[str], columns: Columns) -> bool:
    """Whether these first lines of a file name a table's columns."""
    rows = (
        next(csv.reader([line[:10_000]], delimiter=s, skipinitialspace=True), []) for line in lines for s in SEPARATORS
    )
    return any(map(columns.is_header, rows))


def _json(text: str, columns: Columns, notes: list[str]) -> Records:
    values = json_values(text, columns.source)
    first = list(islice(values, 2))
    if len(first) == 1:
        yield from enumerate(records_in(first[0][1], columns, notes), start=1)
    elif text.count("\n{") >= MAX_ROWS + text.startswith("\n"):
        raise _too_many(columns.source)
    else:
        yield from first
        yield from values


def _parquet(path: Path) -> Records:
    import polars as pl

    try:
        table = pl.scan_parquet(io.BytesIO(read_bytes(path)))
        if table.select(pl.len()).collect().item() > MAX_ROWS:
            raise _too_many(str(path))
        frame = table.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Export or download it again.") from None
    return enumerate(records_of(frame), start=1)
