"""Read documents as passages, each with its file, line and section."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt

from stagewise._data.corpus import Location
from stagewise._data.formats.columns import HEADER_WITHIN, Columns, MissingColumn
from stagewise._data.formats.conversion import CONVERTED, PAGE_BREAK, NoText, document_text
from stagewise._data.formats.files import checked_text, ending, open_text
from stagewise._data.formats.rows import Row
from stagewise._data.formats.running_lines import running_lines
from stagewise._data.formats.tables import has_header
from stagewise._data.pairs import PAIR_COLUMNS
from stagewise._errors import InputError
from stagewise._phrasing import count, some
from stagewise._text.words import sentences_in

PLAIN = (".txt", ".text", ".rst")
MARKDOWN = (".md", ".markdown", ".mdx")
MOST_CHARACTERS = 5_000_000
# Paragraphs are put together up to the first size, in bytes, and cut between sentences above the second.
USUAL_BYTES, MOST_BYTES = 1000, 2000
_FRONT_MATTER = regex.compile(r"(?s)\A(---|\+\+\+) *\n(?!\n).*?\n(?:\1|\.\.\.) *(?:\n|\Z)")
_PARAGRAPH = regex.compile(r"(?s)\S.*?(?=\n[^\S\n]*+\n|\Z)")
_PERMALINK = regex.compile(r"\[[¶#]?\]\([^)]*\)")
_ABOUT_DATA = regex.compile(r"(?i)readme|licen[cs]e")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
# Prose has a space after a comma, unless that is inside a number or closes a quotation or a line.
_BARE_SEPARATOR = regex.compile(r'\S *\t|[,;|](?!\s|$|"(?:\s|$)|(?<=\d,)\d{3}\b)')


class Documents(NamedTuple):
    """The passages of some documents, notes on any that have none, and their pages' running headers and footers."""

    passages: list[Row]
    notes: list[str]
    running_lines: frozenset[str]


def documents_at(path: Path, columns: Columns, encoding: str) -> tuple[list[Path], list[str]]:
    """The documents that a path names, if it names any, and a note on the other files in their folder."""
    if not path.is_dir():
        is_one = path.is_file() and ending(path) in PLAIN + MARKDOWN + CONVERTED
        return [path] if is_one and not (ending(path) == ".txt" and _is_table(path, columns, encoding)) else [], []
    files = sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "~$", "__", "node_modules")) for part in file.relative_to(path).parts)
    )
    own = [file for file in files if ending(file) in PLAIN + MARKDOWN + CONVERTED]
    tables = [file for file in files if ending(file) in _TABLES]
    if tables and all(_ABOUT_DATA.match(file.name) for file in own):
        raise MissingColumn(f"{path} is a folder of tables, and not of documents. Give one file, such as {tables[0]}.")
    others = [str(file.relative_to(path)) for file in sorted(set(files) - set(own))]
    return own, [f"Files that are not documents, which are left out: {some(others)}."] if others else []


def _is_table(path: Path, columns: Columns, encoding: str) -> bool:
    """Tell whether a .txt file is a table, from its first lines."""
    if columns.chosen:
        return True
    with open_text(path, encoding) as file:
        start = checked_text(path, file.read(200_000))
    lines = [line for line in start.split("\n")[: 3 * HEADER_WITHIN] if line.strip()]
    tabs = {line.strip().count("\t") for line in lines[:-1]}
    if len(lines) > 2 and len(tabs) == 1 and 0 not in tabs:
        return True
    pair_columns = Columns("", {}, PAIR_COLUMNS, ("good", "bad"))
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        if has_header([line], columns) or has_header([line], pair_columns):
            # Prose may name a table's columns too. Below a title, only rows as a program writes them make a table.
            rows = sum(bool(_BARE_SEPARATOR.search(below)) for below in lines[number + 1 :])
            other_lines = len(lines) - 1 - rows
            return number == 0 or rows >= other_lines
    return False


def read_documents(root: Path, files: list[Path], encoding: str) -> Documents:
    """Read these files, which are `root` or lie under it, and cut them into passages."""
    rows: list[Row] = []
    running: set[str] = set()
    empty = []
    characters = 0
    for file in files:
        if ending(file) not in CONVERTED:
            require_readable(str(root), file.stat().st_size // 4)  # a character has at most four bytes
        try:
            text = unicodedata.normalize("NFC", document_text(file, encoding)).replace("\xa0", " ")
        except NoText:
            if len(files) == 1:
                raise
            text = ""
        characters += len(text)
        require_readable(str(root), characters)
        name = file.relative_to(root).as_posix() if root.is_dir() else file.name
        if not text.strip():
            empty.append(name)
        running |= running_lines(text.split(PAGE_BREAK))
        if ending(file) == ".pdf":
            text = text.replace(PAGE_BREAK, "\n\n")
        sections = [("", "", 1, text)] if ending(file) in PLAIN else _sections(text)
        for heading, section, line, body in sections:
            row = Row(0, "", (), "", "", (), False, body, location=Location(name, line, section))
            rows += [passage._replace(text=heading + passage.text) for passage in passages([row])]
    if not rows:
        raise InputError(f"{root} holds no text in its {count(len(files), 'document')}.")
    notes = [f"Documents with no text, such as scans, which are left out: {some(empty)}."] if empty else []
    numbered = [row._replace(number=number) for number, row in enumerate(rows, start=1)]
    return Documents(numbered, notes, frozenset(running))


def require_readable(source: str, characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise InputError(
            f"{source} is over the limit of {MOST_CHARACTERS:,} characters in which facts are looked for. Use a part "
            "of it, or measure it as running text with --read-as text."
        )


def _sections(text: str) -> Iterator[tuple[str, str, int, str]]:
    """Each one's heading in Markdown, its titles from the top down, its first line and its text."""
    text = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
    lines, tokens = text.split("\n"), MarkdownIt().disable("inline").parse(text)
    titles: dict[int, str] = {}
    heading, start = "", 0
    for token, inside in pairwise(tokens):
        if token.type == "heading_open" and token.map and not token.level:
            yield heading, " > ".join(titles.values()), start + 1, "\n".join(lines[start : token.map[0]])
            level, title = int(token.tag[1]), " ".join(_PERMALINK.sub("", inside.content).split())[:200]
            titles = {n: above for n, above in titles.items() if n < level} | {level: title}
            heading, start = f"{'#' * level} {title}\n\n", token.map[1]
    yield heading, " > ".join(titles.values()), start + 1, "\n".join(lines[start:])


def passages(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows, with each long text cut into passages that a model takes at once."""
    for row in rows:
        if row.location is None:
            yield row
            continue
        line, seen = row.location.line, 0
        for start, end in _cuts(row.text):
            start += len(own := row.text[start:end]) - len(own.lstrip())
            line, seen = line + row.text.count("\n", seen, start), start
            yield from (
                [row._replace(text=own.strip(), location=row.location._replace(line=line))] if own.strip() else []
            )


def _cuts(text: str) -> Iterator[tuple[int, int]]:
    def joined(parts: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        start = end = 0
        for first, last in parts:
            if end and len(text[start:last].encode()) > USUAL_BYTES:
                yield start, end
                end = 0
            start, end = start if end else first, last
        yield from [(start, end)] if end else []

    def pieces(start: int, end: int) -> Iterator[tuple[int, int]]:
        for first, last in sentences_in(text[start:end]):
            # A sentence with no end is cut at a space, or anywhere.
            for piece in regex.finditer(
                r"(?s).{1,600}(?:\s|\Z)|.{1,600}", text, pos=start + first, endpos=start + last
            ):
                yield piece.span()

    for start, end in joined(match.span() for match in _PARAGRAPH.finditer(text)):
        yield from (joined(pieces(start, end)) if len(text[start:end].encode()) > MOST_BYTES else [(start, end)])
