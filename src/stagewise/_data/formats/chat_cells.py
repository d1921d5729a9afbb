"""Conversations that were saved as text in a table's cells."""

from collections.abc import Iterable, Mapping
from typing import Any

from stagewise._data.formats.cell_lists import decoded
from stagewise._data.formats.chats import HOLDERS, is_conversation
from stagewise._data.formats.columns import Columns, named
from stagewise._data.formats.records import Table
from stagewise._errors import InputError
from stagewise._phrasing import quote


def with_chats_decoded(table: Table, headers: Iterable[tuple[str, ...]], columns: Columns) -> Table:
    """Turn each cell that holds a list of messages as text into that list."""
    names: tuple[str, ...] = HOLDERS
    if table.records and _has_chat_prompt(table.records[0][1]):
        names = (*HOLDERS, "prompt", "completion")
    in_header = {header: named(header, names) for header in headers}
    if not any(in_header.values()):
        return table

    records = []
    for row, record in table:
        for column in in_header[tuple(record)]:
            cell = record[column]
            if not isinstance(cell, str):
                continue
            messages = decoded(cell)
            if is_conversation(messages):
                record = {**record, column: messages}
            elif cell.strip() and not _has_own_prompt(record, column, columns):
                raise InputError(
                    f"{columns.source}, row {row}: {column!r} is {quote(cell)}, which is no list of messages. "
                    'Write it as JSON, as in [{"role": "user", "content": "Hello"}].'
                )
        records.append((row, record))
    return Table(records, table.notes)


def _has_chat_prompt(record: Mapping[str, Any]) -> bool:
    return any(is_conversation(decoded(record[column])) for column in named(tuple(record), ["prompt"]))


def _has_own_prompt(record: Mapping[str, Any], column: str, columns: Columns) -> bool:
    """Whether the record is something other than a chat in that column, and only shares the column's name."""
    others = [other for other in record if other != column]
    has_chat = any(is_conversation(record[other]) for other in others)
    return has_chat or bool(columns.of_text(others)) or any(columns.matches(role, others) for role in columns.required)
