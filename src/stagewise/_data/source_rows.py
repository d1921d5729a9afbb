"""Read a source as rows: those of a table, or the passages of documents."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from stagewise._data.assembly.stop_words import without_end_tokens, without_stop_word
from stagewise._data.datasets.builtin import builtin_records
from stagewise._data.fact_table.reader import MarkedTable, is_marked_table, read_marked_table, table_columns
from stagewise._data.formats.columns import Columns, plain_name
from stagewise._data.formats.documents import check_character_limit, documents_at, passages, read_documents
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.layouts import plain_records
from stagewise._data.formats.records import Table
from stagewise._data.formats.rows import Row, read_rows
from stagewise._data.formats.tables import Source, read_records, within_limit
from stagewise._data.notes import AuthorNote
from stagewise._errors import InputError
from stagewise._phrasing import quote_first_few


class SourceRows(NamedTuple):
    """A source's rows, and notes on how they were read."""

    rows: list[Row]
    notes: list[str]
    running_lines: frozenset[str] = frozenset()  # the running headers and footers of its pages
    marked_table: MarkedTable | None = None  # if `facts --out` wrote the source


def source_name(source: Source) -> str:
    """Return what messages call this source."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    return "records"


def read_source_rows(source: Path | Source, columns: Columns, encoding: str, context: bool) -> SourceRows:
    """Read the rows of a table, or the passages of documents.

    A file or folder must be given as a `Path`. A string stands for the built-in facts.
    """
    if isinstance(source, Path):
        _refuse_proteins(source, columns.source)
        files, notes = documents_at(source, columns, encoding)
        if files:
            documents = read_documents(source, files, encoding)
            return SourceRows(documents.passages, notes + documents.notes, documents.running_lines)
        table = read_records(source, columns, encoding)
    else:
        records: Any = builtin_records() if isinstance(source, str) else records_of(source)
        table = Table(within_limit(columns.source, enumerate(records, start=1)))

    if not _was_written_by_facts_out(table):
        return _user_table_rows(plain_records(table, columns), columns, context)

    marked_columns = table_columns(columns)
    if isinstance(source, Path):  # the first reading checked only the usual columns
        table = read_records(source, marked_columns, encoding)
    marked_table = read_marked_table(table, marked_columns)
    return SourceRows(marked_table.rows, table.notes + marked_table.notes, marked_table=marked_table)


def _refuse_proteins(path: Path, source: str) -> None:
    if path.suffix.lower() == ".fasta" or any(path.glob("*.fasta")):
        raise InputError(f"{source} holds proteins. Use: stagewise reproduce proteins --data {source}")


def _was_written_by_facts_out(table: Table) -> bool:
    if not table.records:
        return False
    _, first_record = table.records[0]
    return is_marked_table(first_record)


def _user_table_rows(table: Table, columns: Columns, context: bool) -> SourceRows:
    """Read the rows of a user's own table, and say how its columns were understood."""
    column_by_role: dict[str, str] = {}
    unused_columns: dict[str, None] = {}
    rows = read_rows(table, columns, column_by_role, unused_columns, context)
    rows = without_end_tokens(rows)

    notes = table.notes
    if plain_name(column_by_role.get("answer", "")) == "completion":
        rows = without_stop_word(rows, notes)
    if "text" in column_by_role:
        characters = sum(len(row.text) for row in rows if row.location)
        check_character_limit(columns.source, characters)
        if "line" not in column_by_role:  # rows that know their line are passages already
            rows = list(passages(rows))
    notes.extend(_column_notes(table, columns.source, column_by_role, list(unused_columns)))
    return SourceRows(rows, notes)


def _column_notes(table: Table, source: str, column_by_role: dict[str, str], unused_columns: list[str]) -> list[str]:
    """Return the notes that tell the user how each column was used."""
    notes = []
    renamed = [f"{role} from {name!r}" for role, name in column_by_role.items() if name.casefold() != role]
    if renamed:
        notes.append(f"Read {', '.join(renamed)}.")
    if unused_columns:
        notes.append(f"Columns that are not used: {quote_first_few(unused_columns)}.")
    if "context" in column_by_role:
        notes.append("Each context is shown before its prompt. --no-context asks without it.")
    if "written_by" in column_by_role:
        column = column_by_role["written_by"]
        writers = {str(record.get(column) or "") for _, record in table}
        writers.discard("")
        if writers:
            notes.append(
                AuthorNote(f"Rows of {source} say that they were written by {quote_first_few(sorted(writers))}.")
            )
    return notes
