"""The facts in Markdown tables: each short cell, except in the header and in the first column, which names its row."""

from collections.abc import Iterator, Sequence

import regex

from stagewise._data.finding.kinds import BLANK
from stagewise._data.finding.spans import Span

MOST_CHARACTERS = 40
_RULE = r"(?=[^\n|]*\|)[ |:]*-[-| :]*$"
# A table may leave out its outer bars, and then the rule under it shows where it is.
_TABLE = regex.compile(rf"(?m)^[^\n|]*\|.*\n{_RULE}(?:\n[^\n|]*\|.*)*|^ *\|.*\| *$(?:\n *\|.*\| *$)*")
_RULE_BELOW = regex.compile(rf"(?m)\n{_RULE}")
_LINE = regex.compile(r".+")
_ROW = regex.compile(r" *\|?(?:(?P<cell>(?:\\.|[^|\n])*+)(?:\| *$|\||$))+?$", regex.MULTILINE)
_INSIDE = regex.compile(r"[^\s*`](?:.*[^\s*`])?")


def in_tables(texts: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
    """Give each text with its tables blanked but for their long cells, and the facts in its short cells.

    A table may go on from one text into the next.
    """
    header: list[str] = []
    for text in texts:
        spans = []
        prose = list(text)
        for start, end in _rows(text):
            cells = _ROW.match(text, start, end).spans("cell")
            names = [text[first:last].strip(" *").casefold() for first, last in cells]
            prose[start:end] = ["|"] + [" "] * (end - start - 1)
            if not any(map(str.isalnum, text[start:end])) and not _RULE_BELOW.match(text, end):
                continue
            # Converters put an empty header above a table whose first row is the real one.
            below_empty_header = bool(header) and not any(header)
            if _RULE_BELOW.match(text, end) or below_empty_header or names == header:
                header = names
                continue
            for column, (first, last) in enumerate(cells):
                cell = text[first:last]
                if len(cell.strip()) > MOST_CHARACTERS or "](" in cell:
                    prose[first:last] = cell
                elif column and any(map(str.isalnum, cell)):
                    inside = _INSIDE.search(text, first, last)
                    spans.append(Span(inside.start(), inside.end(), _slot(header, column, len(cells))))
                if last < end:
                    prose[last] = "|"
        yield "".join(prose), spans


def _rows(text: str) -> Iterator[tuple[int, int]]:
    """Find where each line of a table starts and ends."""
    for table in _TABLE.finditer(text):
        for line in _LINE.finditer(text, table.start(), table.end()):
            yield line.span()


def _slot(header: list[str], column: int, columns: int) -> str:
    """Name the facts of a column by its heading, or else by its number."""
    if len(header) == columns and header[column]:
        return f"{header[column]}: {BLANK}"
    return f"column {column + 1}: {BLANK}"
