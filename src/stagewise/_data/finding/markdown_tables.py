"""The facts in Markdown tables: each short cell, except in the header and in the first column, which names its row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from stagewise._data.finding.spans import Span
from stagewise._data.finding.templates import BLANK

# A longer cell is read as prose.
MOST_CHARACTERS = 40

_RULE = r"(?=[^\n|]*\|)[ |:]*-[-| :]*$"
_LINE_WITH_BAR = r"[^\n|]*\|.*"
_LINE_BETWEEN_BARS = r" *\|.*\| *$"
# A table may leave out its outer bars, and then the rule under its header shows where it is.
_TABLE = regex.compile(
    rf"(?m)^{_LINE_WITH_BAR}\n{_RULE}(?:\n{_LINE_WITH_BAR})*|^{_LINE_BETWEEN_BARS}(?:\n{_LINE_BETWEEN_BARS})*"
)
_RULE_BELOW = regex.compile(rf"(?m)\n{_RULE}")
_LINE = regex.compile(r".+")
_CELL = r"(?P<cell>(?:\\.|[^|\n])*+)"
_END_OF_CELL = r"(?:\| *$|\||$)"
_ROW = regex.compile(rf"(?m) *\|?(?:{_CELL}{_END_OF_CELL})+?$")
# A cell's text, without the spaces and the marks of emphasis or code around it.
_CELL_TEXT = regex.compile(r"[^\s*`](?:.*[^\s*`])?")


class TableFacts(NamedTuple):
    """The facts in a text's tables, and the text that is left to be read as prose."""

    cells: list[Span]
    prose: str  # the text, with its tables blanked but for their long cells


class _TableRow(NamedTuple):
    """Where a line of a table starts and ends in its text, and where each of its cells does."""

    start: int
    end: int
    cells: list[tuple[int, int]]


class BodyRow(NamedTuple):
    """A row of a table that is no header: its line in its text, from 0, and its cells with their columns' names."""

    line: int
    cells: list[str]
    header: list[str]


def find_in_tables(texts: Sequence[str]) -> list[TableFacts]:
    """Find the facts in the tables of each text. A table may go on from one text into the next."""
    results = []
    for text, rows in zip(texts, _rows_with_headers(texts), strict=True):
        spans = []
        prose = list(without_tables(text, filler="|"))
        for row, header in rows:
            spans += _facts_in_row(text, row, [name.casefold() for name in header])
            _restore_prose_cells(prose, text, row)
        results.append(TableFacts(spans, "".join(prose)))
    return results


def body_rows(texts: Sequence[str]) -> Iterator[list[BodyRow]]:
    """Yield the rows of the tables in each text. A table may go on from one text into the next."""
    for text, rows in zip(texts, _rows_with_headers(texts), strict=True):
        yield [BodyRow(text.count("\n", 0, row.start), _cell_texts(text, row), header) for row, header in rows]


def without_tables(text: str, filler: str = "") -> str:
    """Return the text with each line of a table replaced by the filler and spaces, so that all else keeps its place."""
    characters = list(text)
    for row in _table_rows(text):
        characters[row.start : row.end] = filler.ljust(row.end - row.start)
    return "".join(characters)


def _rows_with_headers(texts: Sequence[str]) -> Iterator[list[tuple[_TableRow, list[str]]]]:
    """Yield, for each text, the rows that are no header, each with the names in the header above it."""
    header: list[str] = []
    for text in texts:
        rows = []
        for row in _table_rows(text):
            is_above_rule = _RULE_BELOW.match(text, row.end) is not None
            if not is_above_rule and not _has_letter_or_digit(text[row.start : row.end]):
                continue
            names = _cell_texts(text, row)
            # Converters put an empty header above a table whose first row is the real one.
            is_below_empty_header = bool(header) and not any(header)
            repeats_header = [name.casefold() for name in names] == [name.casefold() for name in header]
            if is_above_rule or is_below_empty_header or repeats_header:
                header = names
            else:
                rows.append((row, header))
        yield rows


def _cell_texts(text: str, row: _TableRow) -> list[str]:
    return [text[start:end].strip(" *") for start, end in row.cells]


def _table_rows(text: str) -> Iterator[_TableRow]:
    for table in _TABLE.finditer(text):
        for line in _LINE.finditer(text, table.start(), table.end()):
            cells = _ROW.match(text, line.start(), line.end()).spans("cell")
            yield _TableRow(line.start(), line.end(), cells)


def _has_letter_or_digit(text: str) -> bool:
    return any(map(str.isalnum, text))


def _is_prose(cell: str) -> bool:
    """Tell whether a cell is too long to be one fact, or holds a link."""
    return len(cell.strip()) > MOST_CHARACTERS or "](" in cell


def _facts_in_row(text: str, row: _TableRow, header: list[str]) -> list[Span]:
    spans = []
    for column, (start, end) in enumerate(row.cells):
        cell = text[start:end]
        if column > 0 and _has_letter_or_digit(cell) and not _is_prose(cell):
            fact = _CELL_TEXT.search(text, start, end)
            spans.append(Span(fact.start(), fact.end(), _slot(header, column, len(row.cells))))
    return spans


def _restore_prose_cells(prose: list[str], text: str, row: _TableRow) -> None:
    """Put a row's cells of prose back among the characters of `prose`, and the bar after each of its cells."""
    for start, end in row.cells:
        cell = text[start:end]
        if _is_prose(cell):
            prose[start:end] = cell
        if end < row.end:
            prose[end] = "|"


def _slot(header: list[str], column: int, columns: int) -> str:
    """Name the facts of a column by its heading, or else by its number."""
    if len(header) == columns and header[column]:
        return f"{header[column]}: {BLANK}"
    return f"column {column + 1}: {BLANK}"
