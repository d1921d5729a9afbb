"""The facts in Markdown tables: each short cell, except in the header and in the first column, which names its row."""

from collections.abc import Iterator, Sequence

import regex

from stagewise._data.kinds import BLANK
from stagewise._data.spans import Span

MOST_CHARACTERS = 40
_ROW = regex.compile(r"(?m)^ *\|.*\| *$")
_RULE = regex.compile(r"(?m)\n[ |:]*-[-| :]*$")
_CELL = regex.compile(r"(?<=\|)(?:\\.|[^|])*+(?=\|)")
_INSIDE = regex.compile(r"[^\s*`](?:.*[^\s*`])?")


def in_tables(texts: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
    """Each text with its tables blanked but for their long cells, and their facts. A table may span several texts."""
    header: list[str] = []
    for text in texts:
        spans, rest = [], text
        for row in _ROW.finditer(text):
            cells = list(_CELL.finditer(text, *row.span()))
            long = [cell for cell in cells if len(cell[0].strip()) > MOST_CHARACTERS or "](" in cell[0]]
            if _RULE.match(text, row.end()):
                header = [cell[0].strip(" *").casefold() for cell in cells]
            else:
                for n, cell in enumerate(cells):
                    if n and cell not in long and any(map(str.isalnum, cell[0])):
                        name = header[n] if len(header) == len(cells) and header[n] else f"column {n + 1}"
                        inside = _INSIDE.search(text, *cell.span())
                        spans.append(Span(inside.start(), inside.end(), f"{name}: {BLANK}"))
            blanked = _CELL.sub(
                lambda cell, kept={c[0] for c in long}: cell[0] if cell[0] in kept else " " * len(cell[0]), row[0]
            )
            rest = rest[: row.start()] + blanked + rest[row.end() :]
        yield rest, spans
