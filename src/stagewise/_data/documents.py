"""Read documents as passages, each with its file, line and section."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import regex
from markdown_it import MarkdownIt

from stagewise._data.columns import Columns, MissingColumn
from stagewise._data.corpus import Location
from stagewise._data.files import checked_text, ending, open_text, read_text
from stagewise._data.pairs import PAIR_COLUMNS
from stagewise._data.rows import Row
from stagewise._data.tables import HEADER_WITHIN, has_header
from stagewise._data.words import sentences_in
from stagewise._errors import InputError
from stagewise._words import count, some

PLAIN, MARKDOWN, CONVERTED = (".txt", ".text", ".rst"), (".md", ".markdown", ".mdx"), (".pdf", ".docx", ".html", ".htm")
MOST_CHARACTERS = 5_000_000
# Paragraphs are put together up to the first size, in bytes, and cut between sentences above the second.
USUAL_BYTES, MOST_BYTES = 1000, 2000
_FRONT_MATTER = regex.compile(r"(?s)\A(---|\+\+\+) *\n(?!\n).*?\n(?:\1|\.\.\.) *(?:\n|\Z)")
_PARAGRAPH = regex.compile(r"(?s)\S.*?(?=\n[^\S\n]*+\n|\Z)")
_PERMALINK = regex.compile(r"\[[¶#]?\]\([^)]*\)")
_ABOUT_DATA = regex.compile(r"(?i)readme|licen[cs]e")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
_NO_ESCAPES = {"escape_underscores": False, "escape_asterisks": False}


class NoText(InputError):
    """A converted file came out empty."""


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
    with open_text(path, encoding) as file:
        lines = list(filter(str.strip, checked_text(path, file.read(200_000)).split("\n")[:HEADER_WITHIN]))
    tabs = {line.strip().count("\t") for line in lines[:-1]}
    named = has_header(lines, columns) or has_header(lines, Columns("", {}, PAIR_COLUMNS, ("good", "bad")))
    return named or bool(columns.chosen) or (len(lines) > 2 and len(tabs) == 1 and 0 not in tabs)


def document_text(path: Path, encoding: str) -> str:
    if ending(path) not in CONVERTED:
        return read_text(path, encoding)
    try:
        from bs4 import BeautifulSoup
        from markitdown import MissingDependencyException, StreamInfo
        from markitdown.converters import DocxConverter, HtmlConverter, PdfConverter
    except ImportError:
        raise InputError(f'{path} needs a converter. Install it with: pip install "markitdown[pdf,docx]"') from None
    converter = {".pdf": PdfConverter, ".docx": DocxConverter}.get(ending(path), HtmlConverter)()
    try:
        if ending(path) in (".html", ".htm"):
            page = BeautifulSoup(read_text(path, encoding), "html.parser")
            for frame in page.select("nav, footer, aside, button, body > header, [role=navigation]"):
                frame.decompose()
            return converter.convert_string(str(page.main or page), **_NO_ESCAPES).markdown
        with path.open("rb") as file:
            text = converter.convert(file, StreamInfo(extension=ending(path)), **_NO_ESCAPES).markdown
    except InputError:
        raise
    except MissingDependencyException:
        raise InputError(f'{path} needs a converter. Install it with: pip install "markitdown[pdf,docx]"') from None
    except Exception as error:  # each format's parser has errors of its own
        raise InputError(
            f"{path} cannot be read ({error!r}). Save it again without a password, or as Markdown."
        ) from None
    if not text.strip():
        raise NoText(f"{path} holds no text. If it is a scan, put it through OCR first.")
    return text.replace("\f", "\n\n")


def read_documents(root: Path, files: list[Path], encoding: str) -> tuple[list[Row], list[str]]:
    """The passages, and a note on any document that has none."""
    rows: list[Row] = []
    size, empty = 0, []
    for file in files:
        too_long = ending(file) not in CONVERTED and file.stat().st_size > 4 * MOST_CHARACTERS
        try:
            text = "" if too_long else unicodedata.normalize("NFC", document_text(file, encoding)).replace("\xa0", " ")
        except NoText:
            if len(files) == 1:
                raise
            text = ""
        require_readable(str(root), size := size + (file.stat().st_size if too_long else len(text)))
        name = file.relative_to(root).as_posix() if root.is_dir() else file.name
        empty += [] if text.strip() else [name]
        for heading, section, line, body in _sections(text) if ending(file) not in PLAIN else [("", "", 1, text)]:
            row = Row(0, "", (), "", "", (), False, body, location=Location(name, line, section))
            rows += [own._replace(text=heading + own.text) for own in passages([row])]
    if not rows:
        raise InputError(f"{root} holds no text in its {count(len(files), 'document')}.")
    notes = [f"Documents with no text, such as scans, which are left out: {some(empty)}."] if empty else []
    return [row._replace(number=n) for n, row in enumerate(rows, start=1)], notes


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
