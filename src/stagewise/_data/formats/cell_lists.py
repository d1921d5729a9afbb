"""Decode lists that were written into a cell as text."""

import ast
import json
from contextlib import suppress
from typing import Any

import regex

_SINGLE_QUOTED = r"'(?:[^'\\]|\\.)*+'"
_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*+"'
# A string or the end of an object, and the white space after it if the next item follows with no comma.
_ITEM = regex.compile(rf"(?s)(?P<item>{_SINGLE_QUOTED}|{_DOUBLE_QUOTED}|\}})(?P<gap>\s+(?=['\"{{]))?")


def decode_cell(cell: Any) -> Any:
    """Return the list or object in a cell, as JSON, Python or NumPy writes it. Any other cell is returned as it is."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_float=str)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        literal = _ITEM.sub(_with_comma, cell.strip())
        value = ast.literal_eval(literal)
        return sorted(value) if isinstance(value, set) else value
    return cell


def _with_comma(match: regex.Match) -> str:
    """Put a comma where NumPy has only a space, since Python would join the two strings into one."""
    if match["gap"]:
        return match["item"] + ","
    return match["item"]
