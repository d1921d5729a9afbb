"""Read a source as running text, and tell whether it looks like a large corpus of it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from stagewise._data.datasets.bear import is_bear
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._data.datasets.named import locate
from stagewise._data.fact_table.cells import read_marked_cell
from stagewise._data.fact_table.reader import is_marked_table
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.conversion import CONVERTED, PAGE_BREAK, document_text
from stagewise._data.formats.documents import PLAIN, documents_at
from stagewise._data.formats.files import checked_text, file_suffix, open_text
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.raw_turns import raw_exchanges
from stagewise._data.formats.tables import Source, read_records
from stagewise._data.running_text import RunningText
from stagewise._errors import InputError

# Plain text above this size is a corpus, and not a document.
CORPUS_BYTES = 500_000
_JSON_LINES = (".jsonl", ".ndjson")
_CHUNK_CHARACTERS = 2**20
# Marked facts and a chat's turns are looked for in this many characters at the start of a row.
_CHARACTERS_FOR_MARKS = 2000
_CHARACTERS_FOR_TURNS = 4000


def read_running_text(source: Source, encoding: str, notes: list[str]) -> RunningText:
    """Read documents, a table or records as running text. `notes` go before those that the reading adds."""
    if not isinstance(source, str | os.PathLike):
        records = enumerate(records_of(source), start=1)
        return RunningText("records", _row_texts(records, "records"), notes, None, encoding)

    name = str(source)
    path = locate(source)
    columns = Columns(name, {})
    files, reading_notes = documents_at(path, columns, encoding)
    if files:
        texts = _document_chunks(files, encoding)
    elif file_suffix(path) in _JSON_LINES and path.is_file():
        texts = _row_texts(_json_lines(path, encoding), name)
    else:
        table = read_records(path, columns, encoding)
        texts = _row_texts(table, name)
        reading_notes += table.notes
    return RunningText(name, texts, notes + reading_notes, str(path.resolve()), encoding)


def _document_chunks(files: Iterable[Path], encoding: str) -> Iterator[str]:
    """Yield the text of the documents piece by piece, with a line break after each document."""
    for path in files:
        if file_suffix(path) in CONVERTED:
            yield document_text(path, encoding).replace(PAGE_BREAK, "\n\n")
        else:
            yield from _plain_file_chunks(path, encoding)
        yield "\n"


def _plain_file_chunks(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as file:
        while True:
            chunk = file.read(_CHUNK_CHARACTERS)
            if not chunk:
                return
            yield checked_text(path, chunk)


def _json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Yield the number and the record of each line that is not blank, without holding the file in memory."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, start=1):
            if not line.strip("\ufeff \t\n"):
                continue
            try:
                record = json.loads(checked_text(path, line))
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(
                    f"{path}, line {number}: not valid JSON ({error}). Mend it, or export the file again."
                ) from None
            yield number, record


def _row_texts(records: Iterable[tuple[int, Any]], source: str) -> Iterator[str]:
    """Yield each row's text, without the marks of a table of facts, and ending in a line break."""
    for number, record in records:
        text = _text_of(record)
        if text is None:
            raise InputError(
                f"{source}, row {number}: running text needs a 'text' in each row, and no prompt or answer."
            )
        if is_marked_table(record):
            text, _ = read_marked_cell(text, f"{source}, row {number}")
        if text and not text.endswith("\n"):
            text += "\n"
        yield text


def _text_of(record: Any) -> str | None:
    """Return the text in a row of raw text, or None for any other record."""
    if not isinstance(record, dict):
        return None
    column: str | None
    if len(record) == 1 and "text" in record:  # the usual case, which needs no search
        column = "text"
    else:
        header = [str(name) for name in record]
        column = Columns("", {}).raw_text_roles(header).get("text")
    if column is None:
        return None
    text = record[column] or ""
    return text if isinstance(text, str) else None


def is_large_plain_text(source: Any, encoding: str, columns: Mapping[str, str]) -> bool:
    """Return whether a source is a large amount of plain text, mostly without turns or marked facts.

    The source is a list of records, a path or a name. Only its start is read.
    """
    if isinstance(source, list):
        return _rows_are_large_plain_text(enumerate(source))
    if source == BUILTIN:
        return False
    path = locate(source)
    if not path.exists() or is_bear(path):
        return False
    files, _ = documents_at(path, Columns(str(source), columns), encoding)
    if files:
        return _documents_are_large_plain_text(files, encoding)
    if file_suffix(path) in _JSON_LINES:
        return _rows_are_large_plain_text(_json_lines(path, encoding))
    return False


def _documents_are_large_plain_text(files: list[Path], encoding: str) -> bool:
    if not all(file_suffix(file) in PLAIN for file in files):
        return False
    size = 0
    for chunk in _document_chunks(files, encoding):
        size += len(chunk.encode())
        if size > CORPUS_BYTES:
            return True
    return False


def _rows_are_large_plain_text(records: Iterable[tuple[int, Any]]) -> bool:
    size = 0
    structured_rows = 0
    try:
        for rows_read, (_, record) in enumerate(records, start=1):
            text = _text_of(record)
            if text is None:
                return False
            if _has_marks_or_turns(text):
                structured_rows += 1
            size += len(text.encode(errors="replace"))
            if size > CORPUS_BYTES:
                return structured_rows <= rows_read / 2
    except InputError:  # which reading it as facts will explain
        return False
    return False


def _has_marks_or_turns(text: str) -> bool:
    return "[[" in text[:_CHARACTERS_FOR_MARKS] or any(raw_exchanges(text[:_CHARACTERS_FOR_TURNS]))
