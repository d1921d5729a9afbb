"""Cut documents into statements: the sentences, entries of lists and rows of tables that can answer a question."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from stagewise._data.corpus import Corpus, Location, Text
from stagewise._data.finding.finder import HEADING
from stagewise._data.finding.markdown_tables import BodyRow, body_rows, without_tables
from stagewise._data.formats.conversion import CONVERTED
from stagewise._data.formats.documents import MARKDOWN, PLAIN
from stagewise._data.formats.files import file_suffix
from stagewise._data.prose_pieces import (
    FENCE,
    Piece,
    code_lines,
    markdown_pieces,
    sentence_pieces,
    with_fragments_joined,
)

_FENCE_LINE = regex.compile(rf"(?m)^ *{FENCE}[^`\n]*$")


class Statement(NamedTuple):
    """A sentence, a list's entry or a table's row, with its place and the number of the passage that holds it."""

    text: str
    location: Location
    passage: int


class _Body(NamedTuple):
    """A passage's text, and the number of lines at its start that its document does not have there."""

    text: str
    added_lines: int


def statements_of(corpus: Corpus) -> list[Statement]:
    """Return what a corpus states: the statements of its passages, and each reply under its prompt as the title."""
    passages = [text for text in corpus.texts if not text.prompt]
    statements = statements_in(passages, corpus.source)
    for text in corpus.texts:
        if text.prompt:
            location = text.location or Location(corpus.source, text.row, text.prompt)
            statements.append(Statement(text.reply, location, text.row))
    return statements


def statements_in(passages: Sequence[Text], source: str) -> list[Statement]:
    """Return the statements of these passages, in order. One that a section repeats is returned once.

    A passage with no place of its own is placed in `source`, at the number of its row.
    """
    statements: dict[tuple[str, str, str], Statement] = {}
    starts = [passage.location or Location(source, passage.row, "") for passage in passages]
    bodies = list(_bodies(passages, starts))
    rows_by_body = body_rows([body.text for body in bodies])
    for passage, start, body, table_rows in zip(passages, starts, bodies, rows_by_body, strict=True):
        suffix = file_suffix(Path(start.file))
        is_document = suffix in (*MARKDOWN, *PLAIN, *CONVERTED)
        pieces = _pieces(body.text, table_rows, is_markdown=is_document and suffix not in PLAIN)
        for piece in with_fragments_joined(pieces, title=start.section.rpartition(" > ")[2]):
            # Where a passage is a row of a table, its `line` is that row.
            line = start.line + max(piece.line - body.added_lines, 0) if is_document else start.line
            location = start._replace(line=line)
            statements.setdefault((start.file, start.section, piece.text), Statement(piece.text, location, passage.row))
    return list(statements.values())


def _bodies(passages: Sequence[Text], starts: Sequence[Location]) -> Iterator[_Body]:
    """Yield each passage without its heading. One that starts inside a block of code opens that block again."""
    section_with_open_code = None
    for passage, start in zip(passages, starts, strict=True):
        body = HEADING.sub("", passage.reply) if start.section else passage.reply
        section = (start.file, start.section)
        starts_in_code = section == section_with_open_code
        if starts_in_code:
            body = f"{FENCE}\n{body}"
        has_open_code = len(_FENCE_LINE.findall(body)) % 2 == 1
        section_with_open_code = section if has_open_code else None
        yield _Body(body, added_lines=int(starts_in_code))


def _pieces(text: str, table_rows: list[BodyRow], is_markdown: bool) -> list[Piece]:
    """Return the prose and the tables' rows of one passage, in the order of their lines."""
    in_code = code_lines(text) if is_markdown else set()
    rows = [Piece(row.line, _row_as_sentence(row)) for row in table_rows if row.line not in in_code]
    lines = without_tables(text).split("\n")
    for number, line in enumerate(text.split("\n")):
        if number in in_code:
            lines[number] = line
    prose = "\n".join(lines)
    prose_pieces = markdown_pieces(prose, [row.line for row in rows]) if is_markdown else sentence_pieces(prose)
    return sorted(rows + prose_pieces, key=lambda piece: piece.line)


def _row_as_sentence(row: BodyRow) -> str:
    """Return a table's row as "Grade: Senior; Leave: 30 days." Empty cells are left out."""
    names = row.header if len(row.header) == len(row.cells) else [""] * len(row.cells)
    entries = []
    for name, cell in zip(names, row.cells, strict=True):
        if cell:
            entries.append(f"{name}: {cell}" if name else cell)
    return "; ".join(entries).rstrip(".") + "."
