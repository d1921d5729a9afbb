"""The values in a JSON or JSON Lines file, and the records in a single value."""

import json
from collections.abc import Iterator
from typing import Any

from stagewise._data.formats.chats import holders, is_conversation
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.records import Numbered
from stagewise._errors import InputError
from stagewise._phrasing import some


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} is given twice")
    return record


_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, object_pairs_hook=_unique_keys
)


def json_values(text: str, source: str) -> Iterator[Numbered]:
    """Each JSON value in the text with its first line, whether there is one value or one on every line."""
    line = 1
    start = 0
    end = 0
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


def records_in(document: Any, columns: Columns, notes: list[str]) -> list[Any]:
    """The records of a document that is a list, holds one list of records, or is one record."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or _is_one_record(document, columns):
        return [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    of_objects = [key for key, value in lists.items() if isinstance(value[0], dict)]
    of_chats = [key for key, value in lists.items() if is_conversation(value[0])]
    # Synthetic Data Kit saves its pairs, and the same pairs again as chats.
    if of_objects == ["qa_pairs"] and of_chats and all(len(lists[key]) == len(lists["qa_pairs"]) for key in of_chats):
        notes.append(f"Read the records in 'qa_pairs', and not the chats in {some(of_chats)}.")
        return lists["qa_pairs"]
    candidates = of_objects + of_chats
    if len(candidates) > 1:
        raise InputError(
            f"{columns.source} holds several lists of records: {', '.join(candidates)}. "
            "Make one list of them, with 'test' in a 'split' key of any records that are held out."
        )
    return lists[candidates[0]] if candidates else [document]


def _is_one_record(document: dict[str, Any], columns: Columns) -> bool:
    is_chat = any(is_conversation(document[key]) for key in holders(document))
    return is_chat or columns.is_header(list(document)) or "text" in document
