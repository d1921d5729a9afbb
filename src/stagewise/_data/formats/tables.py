"""Read CSV, TSV, JSON, JSON Lines, Parquet and Excel as numbered records, keeping every value's spelling."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from stagewise._data.datasets.named import NAMED
from stagewise._data.formats.cell_texts import cell_texts, is_empty
from stagewise._data.formats.columns import Columns, MissingColumn
from stagewise._data.formats.delimited import delimited_records
from stagewise._data.formats.files import file_suffix, read_bytes, read_text
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.json_documents import json_values, records_in
from stagewise._data.formats.records import Header, NumberedRecord, Table, too_many_rows_error
from stagewise._errors import InputError

MAX_ROWS = 1_000_000
_DELIMITED = (".csv", ".tsv", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")

# What a user can give as data: a path, the name of a data set, or records.
Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def read_records(path: Path, columns: Columns, encoding: str) -> Table:
    """Return the file's records with their row numbers, which count from 1 as an editor or spreadsheet does."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Give a file, or one of the names builtin, {', '.join(NAMED)}.")
    notes: list[str] = []
    if file_suffix(path) in _DELIMITED:
        records = delimited_records(read_text(path, encoding), columns, MAX_ROWS)
    elif file_suffix(path) in _JSON:
        records = _json_records(read_text(path, encoding), columns, notes)
    elif file_suffix(path) == ".parquet":
        records = _parquet_records(path)
    elif file_suffix(path) == ".xlsx":
        from stagewise._data.formats.sheet_tables import workbook_records  # openpyxl is slow to import

        records = workbook_records(path, columns, notes)
    else:
        raise InputError(
            f"{path}: this format is not read. Export it as {', '.join(_DELIMITED + _JSON)}, .xlsx or .parquet, or a "
            "document as .md, .html, .docx or .pdf."
        )
    return Table(within_limit(str(path), records), notes)


def read_cells(records: Iterable[NumberedRecord], columns: Columns) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each record's row number and its text by role, for tables whose cells are plain. Skip empty records."""
    roles_by_header: dict[Header, dict[str, str]] = {}
    for row, record in records:
        where = f"{columns.source}, row {row}"
        if not isinstance(record, Mapping):
            raise MissingColumn(f"{where}: expected an object with {' and '.join(columns.required)}.")
        if all(map(is_empty, record.values())):
            continue
        header = tuple(record)
        if header not in roles_by_header:
            roles_by_header[header] = columns.resolve(header, row)
        roles = roles_by_header[header]
        cells = {role: "".join(cell_texts(record[column], role, where)) for role, column in roles.items()}
        for role in columns.required:
            if not cells[role]:
                raise InputError(f"{where}: the {role!r} cell is empty. Fill it in, or delete the row.")
        yield row, cells


def within_limit(source: str, records: Iterator[NumberedRecord]) -> list[NumberedRecord]:
    """Return the records as a list. Refuse more than `MAX_ROWS` of them, without reading the rest."""
    first_records = list(islice(records, MAX_ROWS + 1))
    if len(first_records) > MAX_ROWS:
        raise too_many_rows_error(source, MAX_ROWS)
    return first_records


def _json_records(text: str, columns: Columns, notes: list[str]) -> Iterator[NumberedRecord]:
    """Yield the records in a text's only JSON value, or else each of its values as a record."""
    values = json_values(text, columns.source)
    first_two = list(islice(values, 2))
    if len(first_two) == 1:
        _, document = first_two[0]
        yield from enumerate(records_in(document, columns, notes), start=1)
        return
    # Counting the lines that open an object is much faster than reading them. The first has no line break before it.
    object_lines = text.count("\n{")
    if not text.startswith("\n"):
        object_lines += 1
    if object_lines > MAX_ROWS:
        raise too_many_rows_error(columns.source, MAX_ROWS)
    yield from first_two
    yield from values


def _parquet_records(path: Path) -> Iterator[NumberedRecord]:
    import polars as pl

    try:
        lazy_frame = pl.scan_parquet(io.BytesIO(read_bytes(path)))
        row_count = lazy_frame.select(pl.len()).collect().item()
        if row_count > MAX_ROWS:
            raise too_many_rows_error(str(path), MAX_ROWS)
        frame = lazy_frame.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Export or download it again.") from None
    return enumerate(records_of(frame), start=1)
