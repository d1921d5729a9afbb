"""Write any text, with its facts marked, into a table's cell, so that reading the cell gives the very same text.

A character that reading would change or take for a mark is written as its number, as in HTML: `&#91;` is `[`.
"""

import sys
import unicodedata
from collections.abc import Sequence

import regex

from stagewise._data.finding.marks import slot_after
from stagewise._data.finding.spans import Span
from stagewise._errors import InputError

_CODE = regex.compile(r"&#([0-9]{1,7});")
_MARK = regex.compile(r"(?s)\[\[((?:(?!\[\[).)+?)\]\]")
_FRAGILE = regex.compile(r"&(?=#)|[\r\0\ufeff]")
_OPENING_BRACKET = regex.compile(r"\[(?=\[|\Z)")
_CLOSING_BRACKET = regex.compile(r"\](?=\]|\Z)")


def text_cell(text: str) -> str:
    """Write a text that holds no marks."""
    return _with_safe_ends(_escaped(text))


def marked_cell(text: str, spans: Sequence[Span]) -> str:
    """Write a text with [[ ]] around these spans, which are in order, and with no other [[ in it."""
    cell = ""
    position = 0
    for span in spans:
        between = _OPENING_BRACKET.sub(_as_code, _escaped(text[position : span.start]))
        fact = _OPENING_BRACKET.sub(_as_code, _escaped(text[span.start : span.end]))
        cell += f"{between}[[{_CLOSING_BRACKET.sub(_as_code, fact)}]]"
        position = span.end
    rest = _OPENING_BRACKET.sub(_as_code, _escaped(text[position:]))
    return _with_safe_ends(cell + rest)


def read_text_cell(cell: str) -> str:
    """Read what `text_cell` wrote."""
    return _unescaped(cell.strip())


def read_marked_cell(cell: str, where: str) -> tuple[str, list[Span]]:
    """Read what `marked_cell` wrote, as the text and the spans of its facts."""
    text = ""
    spans = []
    for number, part in enumerate(_MARK.split(cell.strip())):
        is_fact = number % 2 == 1
        if "[[" in part:
            raise InputError(f"{where}: a [[ has no ]] to close it. Close it, or write &#91;[ if it is text.")
        part = _unescaped(part)
        if is_fact:
            spans.append(Span(len(text), len(text) + len(part), slot_after(text)))
        text += part
    return text, spans


def _escaped(text: str) -> str:
    return _FRAGILE.sub(_as_code, text)


def _with_safe_ends(cell: str) -> str:
    """Protect white space at either end, which reading trims."""
    if cell[:1].isspace():
        cell = f"&#{ord(cell[0])};{cell[1:]}"
    if cell[-1:].isspace():
        cell = f"{cell[:-1]}&#{ord(cell[-1])};"
    return cell


def _as_code(character: regex.Match) -> str:
    return f"&#{ord(character[0])};"


def _unescaped(text: str) -> str:
    return _CODE.sub(_as_character, text)


def _as_character(code: regex.Match) -> str:
    number = int(code[1])
    if number > sys.maxunicode or unicodedata.category(chr(number)) == "Cs":
        return code[0]
    return chr(number)
