"""Read the values in a JSON or JSON Lines file, and the records in a single value."""

import json
import re
from collections.abc import Iterator
from typing import Any

from stagewise._data.formats.chats import conversation_keys, is_conversation
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.records import NumberedRecord
from stagewise._errors import InputError
from stagewise._phrasing import quote_first_few

# The first character of a value: any but JSON's white space.
_VALUE_START = re.compile(r"[^ \t\n\r]")


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        repeated_key = next(key for key in keys if keys.count(key) > 1)
        raise ValueError(f"the key {repeated_key!r} is given twice")
    return record


# Numbers keep their spelling, and NaN and Infinity are empty cells.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, object_pairs_hook=_object_with_unique_keys
)


def json_values(text: str, source: str) -> Iterator[NumberedRecord]:
    """Yield each JSON value in the text with its first line, whether there is one value or one on every line."""
    line = 1
    previous_start = 0
    next_value = _VALUE_START.search(text)
    while next_value:
        start = next_value.start()
        line += text.count("\n", previous_start, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}, from line {line}: not valid JSON ({error}). Mend it, or export the file again."
            ) from None
        yield line, value
        previous_start = start
        next_value = _VALUE_START.search(text, end)


def records_in(document: Any, columns: Columns, notes: list[str]) -> list[Any]:
    """Return the records of a document that is a list, holds one list of records, or is one record."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or _is_one_record(document, columns):
        return [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    keys_of_objects = [key for key, items in lists.items() if isinstance(items[0], dict)]
    keys_of_chats = [key for key, items in lists.items() if is_conversation(items[0])]
    # Synthetic Data Kit saves its pairs, and the same pairs again as chats.
    if keys_of_objects == ["qa_pairs"] and keys_of_chats:
        pairs = lists["qa_pairs"]
        if all(len(lists[key]) == len(pairs) for key in keys_of_chats):
            notes.append(f"Read the records in 'qa_pairs', and not the chats in {quote_first_few(keys_of_chats)}.")
            return pairs
    candidates = keys_of_objects + keys_of_chats
    if len(candidates) > 1:
        raise InputError(
            f"{columns.source} holds several lists of records: {', '.join(candidates)}. "
            "Make one list of them, with 'test' in a 'split' key of any records that are held out."
        )
    return lists[candidates[0]] if candidates else [document]


def _is_one_record(document: dict[str, Any], columns: Columns) -> bool:
    """Return whether an object is itself a chat, a row with the required columns, or a raw text."""
    is_chat = any(is_conversation(document[key]) for key in conversation_keys(document))
    return is_chat or columns.is_header(list(document)) or "text" in document
