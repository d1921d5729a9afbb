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

_CHARACTER_CODE = regex.compile(r"&#([0-9]{1,7});")
# A fact between [[ and ]], with no other [[ in it.
_MARKED_FACT = regex.compile(r"(?s)\[\[((?:(?!\[\[).)+?)\]\]")
# An ampersand that could start a code, and the characters that reading a file changes or refuses.
_FRAGILE_CHARACTER = regex.compile(r"&(?=#)|[\r\0\ufeff]")
# A bracket that would make a mark with the next one, or with a mark that is written right after it.
_OPENING_BRACKET = regex.compile(r"\[(?=\[|\Z)")
_CLOSING_BRACKET = regex.compile(r"\](?=\]|\Z)")
_SURROGATE_CATEGORY = "Cs"


def text_cell(text: str) -> str:
    """Return the cell for a text that holds no marks."""
    return _escape_outer_space(_escape_fragile(text))


def marked_cell(text: str, spans: Sequence[Span]) -> str:
    """Return the cell for a text with [[ ]] around these spans, which are in order, and with no other [[ in it."""
    cell = ""
    position = 0
    for span in spans:
        before_fact = _escape_beside_marks(text[position : span.start])
        fact = _escape_beside_marks(text[span.start : span.end])
        fact = _CLOSING_BRACKET.sub(_code_of_match, fact)
        cell += f"{before_fact}[[{fact}]]"
        position = span.end
    cell += _escape_beside_marks(text[position:])
    return _escape_outer_space(cell)


def read_text_cell(cell: str) -> str:
    """Read what `text_cell` wrote."""
    return _unescape(cell.strip())


def read_marked_cell(cell: str, where: str) -> tuple[str, list[Span]]:
    """Read what `marked_cell` wrote, as the text and the spans of its facts."""
    text = ""
    spans = []
    # Splitting gives the text between the marks and the facts by turns.
    for position, escaped_part in enumerate(_MARKED_FACT.split(cell.strip())):
        if "[[" in escaped_part:
            raise InputError(f"{where}: a [[ has no ]] to close it. Close it, or write &#91;[ if it is text.")
        part = _unescape(escaped_part)
        is_fact = position % 2 == 1
        if is_fact:
            spans.append(Span(len(text), len(text) + len(part), slot_after(text)))
        text += part
    return text, spans


def _escape_fragile(text: str) -> str:
    return _FRAGILE_CHARACTER.sub(_code_of_match, text)


def _escape_beside_marks(text: str) -> str:
    """Escape the fragile characters, and the brackets that would open a mark."""
    return _OPENING_BRACKET.sub(_code_of_match, _escape_fragile(text))


def _escape_outer_space(cell: str) -> str:
    """Protect white space at either end, which reading trims."""
    if cell[:1].isspace():
        cell = _code_of(cell[0]) + cell[1:]
    if cell[-1:].isspace():
        cell = cell[:-1] + _code_of(cell[-1])
    return cell


def _code_of(character: str) -> str:
    return f"&#{ord(character)};"


def _code_of_match(match: regex.Match) -> str:
    return _code_of(match[0])


def _unescape(text: str) -> str:
    return _CHARACTER_CODE.sub(_character_of, text)


def _character_of(code: regex.Match) -> str:
    """Return the character that a code stands for, or the code itself if its number is no character's."""
    number = int(code[1])
    if number > sys.maxunicode or unicodedata.category(chr(number)) == _SURROGATE_CATEGORY:
        return code[0]
    return chr(number)
