"""Check and clean the texts in a record's cells."""

import json
import math
import unicodedata
from collections.abc import Mapping
from typing import Any

import regex

from stagewise._data.formats.assertions import expected_answers, holds_checks
from stagewise._data.formats.cell_lists import decode_cell
from stagewise._data.formats.columns import NAMES, plain_name
from stagewise._data.turns import Turns, chat_of
from stagewise._errors import InputError
from stagewise._phrasing import quote

# The limit for any cell but a raw text.
MOST_CHARACTERS = 131_072
_ROLES_WITH_SEVERAL_TEXTS = ("answer", "aliases", "reworded")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_BETWEEN_ALIASES = regex.compile(r"[;|\n]")

# The texts in each role's cell. An empty cell has none.
TextsByRole = dict[str, tuple[str, ...]]


def is_empty(value: Any) -> bool:
    """Return whether a cell is blank, None or NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: object) -> str:
    """Return a single value as text. True and false are spelled as in JSON."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe_value(value: Any) -> str:
    """Describe a value that is out of place. A container is only named, since it may be huge or deeply nested."""
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, Mapping):
        return "an object"
    return quote(str(value))


def texts_by_role(record: Mapping[str, Any], roles: Mapping[str, str], where: str) -> TextsByRole:
    """Return the texts in each role's cell, but for the history, which `read_history` reads."""
    texts = {}
    for role, column in roles.items():
        if role == "aliases":
            texts[role] = _read_aliases(record[column], where)
        elif role in ("answer", "reworded"):
            cell = _decode_if_plural(record[column], column)
            texts[role] = cell_texts(cell, role, where)
        elif role != "history":
            texts[role] = cell_texts(record[column], role, where)
    if holds_checks(roles.get("answer", "")):
        answers = tuple(answer for check in texts["answer"] for answer in expected_answers(check, where))
        texts["answer"] = answers[:1]
        texts["aliases"] = answers[1:] + texts.get("aliases", ())
    return texts


def cell_texts(cell: Any, role: str, where: str) -> tuple[str, ...]:
    """Return the cleaned texts in a cell. Only answers, aliases and rewordings can have several."""
    is_list_of_texts = role in _ROLES_WITH_SEVERAL_TEXTS and isinstance(cell, list | tuple)
    values = cell if is_list_of_texts else [cell]
    texts = []
    for value in values:
        if isinstance(value, Mapping | list | tuple | bytes):
            raise _not_text_error(value, role, where)
        if is_empty(value):
            continue
        text = _clean_text(as_text(value), role, where)
        if text:
            texts.append(text)
    return tuple(texts)


def check_text(text: str, role: str, where: str) -> None:
    """Refuse a text that is too long for its role, or that no encoding can hold."""
    if len(text) > MOST_CHARACTERS and role != "text":
        raise InputError(
            f"{where}: the {role} is over the limit of {MOST_CHARACTERS:,} characters. Shorten it, or give it as "
            "a document."
        )
    if not text.isascii() and _SURROGATE.search(text):
        raise InputError(f"{where}: the {role} holds half of a surrogate pair. Export the file again.")


def trim_prompt(prompt: str) -> str:
    """Strip a prompt of white space, but for its closing line breaks and one space after them.

    Those are part of the prompt: the answer starts the next line.
    """
    closing_space = prompt[len(prompt.rstrip()) :]
    trimmed = prompt.strip() + "\n" * closing_space.count("\n")
    if closing_space.endswith("\n "):
        return trimmed + " "
    return trimmed


def read_history(cell: Any, where: str) -> Turns:
    """Read Alpaca's earlier exchanges, each a prompt and its reply, as turns."""
    pairs = decode_cell(cell)
    if is_empty(pairs):
        return ()
    if not isinstance(pairs, list | tuple) or not all(map(_is_pair, pairs)):
        raise InputError(f'{where}: the history needs pairs, as in [["a prompt", "its reply"]].')
    turns = []
    for prompt, reply in pairs:
        turns.append(("user", "".join(cell_texts(prompt, "history", where))))
        turns.append(("assistant", "".join(cell_texts(reply, "history", where))))
    return tuple(turns)


def read_earlier_turns(cell: str, where: str) -> Turns:
    """Read the turns before a prompt from JSON: a list of pairs, each a role and its text."""
    try:
        turns = tuple((str(role), str(text)) for role, text in json.loads(cell))
        chat_of(turns, "")  # fails if what the turns keep for the template is malformed
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise InputError(f'{where}: earlier_turns is {quote(cell)}. Write [] or [["system", "..."]].') from None
    return turns


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _clean_text(text: str, role: str, where: str) -> str:
    """Check a text, and return it trimmed, in composed characters, and with plain spaces and line breaks."""
    check_text(text, role, where)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    text = text.replace("\r\n", "\n")
    if role in ("prompt", "reworded"):
        return trim_prompt(text)
    return text.strip()


def _not_text_error(value: Any, role: str, where: str) -> InputError:
    remedy = "Give text."
    if role in NAMES:
        remedy = f"Give one record for each fact, or name a column of text with --{role}-column."
    return InputError(f"{where}: the {role} is {describe_value(value)}, not text. {remedy}")


def _decode_if_plural(cell: Any, column: str) -> Any:
    """Decode a list of texts in a column whose name is a plural, such as `answers` or `paraphrases`."""
    looks_like_list = isinstance(cell, str) and cell.startswith(("['", '["', "[]"))
    if looks_like_list and plain_name(column).endswith("s"):
        return decode_cell(cell)
    return cell


def _read_aliases(cell: Any, where: str) -> tuple[str, ...]:
    """Read the aliases in a list, or in a text that parts them with semicolons, bars or line breaks."""
    aliases = decode_cell(cell)
    if isinstance(aliases, str):
        if aliases.lstrip().startswith("["):
            raise InputError(f'{where}: the aliases {quote(aliases)} are no list. Write them as ["Lima", "Reyes"].')
        if "," in aliases and not _BETWEEN_ALIASES.search(aliases):
            raise InputError(
                f"{where}: is {quote(aliases)} one alias, or several? Put a semicolon after each, as in 'Lima; Reyes;'."
            )
        aliases = _BETWEEN_ALIASES.split(aliases)
    return cell_texts(aliases, "aliases", where)
