"""Lists that were written into a cell as text."""

import ast
import json
from contextlib import suppress
from typing import Any

import regex

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.strip()
_ITEM = regex.compile(rf"(?s)(?P<item>{_STRING}|\}})(?P<gap>\s+(?=['\"{{]))?")


def decoded(cell: Any) -> Any:
    """The list or object in a cell, as JSON, Python or NumPy writes it. Any other cell is given back as it is."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_float=str)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = ast.literal_eval(_ITEM.sub(_with_comma, cell.strip()))
        return sorted(value) if isinstance(value, set) else value
    return cell


def _with_comma(match: regex.Match) -> str:
    """Put a comma where NumPy has only a space, since Python would join the two strings into one."""
    return match["item"] + "," if match["gap"] else match["item"]
