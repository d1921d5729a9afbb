"""Read CSV, TSV, JSON, JSON Lines, Parquet and Excel as numbered records, keeping every value's spelling."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from stagewise._data.chats import holders
from stagewise._data.columns import Columns, MissingColumn
from stagewise._data.files import check_size, ending, read_text
from stagewise._data.frames import records_of
from stagewise._data.layouts import is_choice
from stagewise._data.named import NAMED
from stagewise._data.rows import cell_texts, is_empty
from stagewise._data.spreadsheet import unguard
from stagewise._errors import InputError
from stagewise._words import some

MAX_ROWS = 1_000_000
HEADER_WITHIN = 50
SEPARATORS = ",;\t|"

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Records = Iterator[tuple[int, Any]]


def read_records(path: Path, columns: Columns, encoding: str) -> list[tuple[int, Any]]:
    """The file's records with their row numbers, which count from 1 as an editor or spreadsheet does."""
    suffix = ending(path)
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Give a file, or one of the names builtin, {', '.join(NAMED)}.")
    if suffix not in (*_TEXT_READERS, ".parquet", ".xlsx"):
        raise InputError(
            f"{path}: this format is not read. Export it as {', '.join(_TEXT_READERS)}, .xlsx or .parquet, or a "
            "document as .md, .html, .docx or .pdf."
        )
    if suffix not in _TEXT_READERS:
        check_size(path, path.stat().st_size)
        return within_limit(str(path), _parquet(path) if suffix == ".parquet" else _excel(path, columns))
    return within_limit(str(path), _TEXT_READERS[suffix](read_text(path, encoding), columns))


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


def within_limit(source: str, records: Records) -> list[tuple[int, Any]]:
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
        raise InputError(
            f"{columns.source} is empty. It needs a header such as {','.join(columns.required)!r}, then rows."
        )
    for n, separator, cells in candidates:
        if columns.is_header(cells):
            return n, separator
    for n, separator, cells in candidates:
        if columns.of_text(cells):
            return n, separator

    def likeness(candidate: tuple[int, str, list[str]]) -> tuple[bool, bool]:
        cells = candidate[2]
        return sum(map(bool, cells)) > 1, any(columns.matches(role, cells) for role in columns.required)

    # No line will do. The likeliest one lets the error name what is missing from it.
    return max(candidates, key=likeness)[:2]


def _delimited(text: str, columns: Columns) -> Records:
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    skipped, separator = _find_header(top, columns)
    lines = islice(io.StringIO(text), skipped, None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row = skipped
    try:
        if text.count("\n") > MAX_ROWS:  # counting alone is many times faster than reading
            bare = csv.reader(islice(io.StringIO(text), skipped + 1, None), delimiter=separator)
            if sum(map(any, bare)) > MAX_ROWS:
                raise _too_many(columns.source)
        header = [name.strip() for name in next(rows)]
        row += 1
        used = columns.resolve(header, row).values()
        places = {name: header.index(name) for name in header if name in used or is_choice(name)}
        unused = dict.fromkeys((name for name in header if name and name not in places), "")
        width = max(n for n, name in enumerate(header) if name) + 1
        overlong, regular = 0, False
        for cells in rows:
            row += 1
            if not "".join(cells).strip() or cells == header:
                continue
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
            yield row, unused | {name: unguard(cells[n]) if n < len(cells) else "" for name, n in places.items()}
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


def _excel(path: Path, columns: Columns) -> Records:
    """The one sheet that has the columns, read as its CSV would be."""
    import fastexcel
    import polars as pl

    try:
        book = fastexcel.read_excel(path)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        }
        tables = {
            name: sheet.to_polars() for name, sheet in sheets.items() if sheet.visible == "visible" and sheet.width
        }
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{path} is not a readable Excel file ({str(error).splitlines()[0]}). Save it again as .xlsx."
        ) from None
    # A date has no time of day in its cell, and a time no date.
    dates = pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    as_shown = dates.str.replace(r"^1899-12-3[01] (\d\d:\d\d)(?::00|(:\d\d))$", "$1$2")
    texts = {name: table.select(as_shown).write_csv(include_header=False) for name, table in tables.items()}
    own = [name for name, text in texts.items() if has_header(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN], columns)]
    if len(own) > 1:
        raise InputError(f"{path} has several sheets of facts: {some(own)}. Put them in one sheet, or save one as CSV.")
    return _delimited(texts[own[0]] if own else next(iter(texts.values()), ""), columns)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} is given twice")
    return record


_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, object_pairs_hook=_unique_keys
)


def _json_values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text with its first line, whether there is one value or one on every line."""
    line, start, end = 1, 0, 0
    while (end := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        line += text.count("\n", start, end)
        start = end
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}, from line {line}: not valid JSON ({error}). Mend it, or export the file again."
            ) from None
        yield line, value


def _json(text: str, columns: Columns) -> Records:
    values = _json_values(text, columns.source)
    first = list(islice(values, 2))
    if len(first) == 1:
        yield from enumerate(_records_in(first[0][1], columns), start=1)
    elif text.count("\n{") >= MAX_ROWS + text.startswith("\n"):
        raise _too_many(columns.source)
    else:
        yield from first
        yield from values


def _records_in(document: Any, columns: Columns) -> list[Any]:
    """The records of a document that is a list, holds one list of objects, or is one record."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and not (
        columns.is_header(list(document)) or holders(document) or "text" in document
    ):
        lists = [key for key, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) > 1:
            raise InputError(
                f"{columns.source} holds several lists of records: {', '.join(lists)}. "
                "Make one list of them, with a 'split' key on the records."
            )
        if lists:
            return document[lists[0]]
    return [document]


def _parquet(path: Path) -> Records:
    import polars as pl

    try:
        table = pl.scan_parquet(path, glob=False)
        if table.select(pl.len()).collect().item() > MAX_ROWS:
            raise _too_many(str(path))
        frame = table.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Export or download it again.") from None
    return enumerate(records_of(frame), start=1)


_TEXT_READERS = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
}
