"""Decode conversations that were saved as text in a table's cells."""

from collections.abc import Iterable, Mapping
from typing import Any

from stagewise._data.formats.cell_lists import decode_cell
from stagewise._data.formats.chats import CONVERSATION_COLUMNS, is_conversation
from stagewise._data.formats.columns import Columns, columns_named
from stagewise._data.formats.records import Header, Table
from stagewise._errors import InputError
from stagewise._phrasing import quote


def with_chats_decoded(table: Table, headers: Iterable[Header], columns: Columns) -> Table:
    """Turn each cell that holds a list of messages as text into that list."""
    names: tuple[str, ...] = CONVERSATION_COLUMNS
    if _starts_with_chat_prompt(table):
        names = (*CONVERSATION_COLUMNS, "prompt", "completion")
    chat_columns_by_header = {header: columns_named(header, names) for header in headers}
    if not any(chat_columns_by_header.values()):
        return table

    records = []
    for row, record in table:
        chat_columns = chat_columns_by_header[tuple(record)]
        records.append((row, _decode_chats(record, row, chat_columns, columns)))
    return Table(records, table.notes)


def _starts_with_chat_prompt(table: Table) -> bool:
    """Return whether the prompt of the table's first record is a list of messages."""
    if not table.records:
        return False
    _, record = table.records[0]
    prompts = [decode_cell(record[column]) for column in columns_named(tuple(record), ["prompt"])]
    return any(map(is_conversation, prompts))


def _decode_chats(record: Mapping[str, Any], row: int, chat_columns: list[str], columns: Columns) -> Mapping[str, Any]:
    """Return the record with the texts in these columns decoded as lists of messages."""
    for column in chat_columns:
        cell = record[column]
        if not isinstance(cell, str):
            continue
        messages = decode_cell(cell)
        if is_conversation(messages):
            record = {**record, column: messages}
        elif cell.strip() and not _is_readable_without(record, column, columns):
            raise InputError(
                f"{columns.source}, row {row}: {column!r} is {quote(cell)}, which is no list of messages. "
                'Write it as JSON, as in [{"role": "user", "content": "Hello"}].'
            )
    return record


def _is_readable_without(record: Mapping[str, Any], column: str, columns: Columns) -> bool:
    """Return whether the record has its data elsewhere, so that this column only shares the name of a chat's."""
    other_columns = [other for other in record if other != column]
    if any(is_conversation(record[other]) for other in other_columns):
        return True
    if columns.raw_text_roles(other_columns):
        return True
    return any(columns.matches(role, other_columns) for role in columns.required)
