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
from stagewise._data.formats.cutting import passage_spans
from stagewise._data.formats.delimited import is_header_line
from stagewise._data.formats.files import checked_text, file_suffix, open_text
from stagewise._data.formats.rows import Row
from stagewise._data.formats.running_lines import running_lines
from stagewise._data.notes import LeftOutNote
from stagewise._data.pairs import PAIR_COLUMNS
from stagewise._errors import InputError
from stagewise._phrasing import count, quote_first_few

PLAIN = (".txt", ".text", ".rst")
MARKDOWN = (".md", ".markdown", ".mdx")
_DOCUMENTS = PLAIN + MARKDOWN + CONVERTED
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
# Files and folders whose names start like this are hidden, or belong to a program.
_IGNORED_PREFIXES = (".", "~$", "__", "node_modules")
_ABOUT_DATA = regex.compile(r"(?i)readme|licen[cs]e")

MOST_CHARACTERS = 5_000_000
_MOST_BYTES_IN_A_CHARACTER = 4
_MOST_TITLE_CHARACTERS = 200
# This much of a .txt file is read to tell whether it is a table.
_SAMPLE_CHARACTERS = 200_000
_SAMPLE_LINES = 3 * HEADER_WITHIN

_FRONT_MATTER = regex.compile(
    r"""(?sx)
    \A (?P<fence> --- | \+\+\+ ) [ ]* \n
    (?!\n) .*? \n                                       # a rule that a blank line follows opens no front matter
    (?: (?P=fence) | \.\.\. ) [ ]* (?: \n | \Z )
    """
)
# The link that documentation sites put after a heading.
_PERMALINK = regex.compile(r"\[[¶#]?\]\([^)]*\)")
# A separator as a program writes it, and prose does not.
_BARE_SEPARATOR = regex.compile(
    r"""(?x)
      \S [ ]* \t
    | [,;|] (?!
          \s | $                # in prose, a space or the line's end follows,
        | " (?: \s | $ )        # or a quotation closes,
        | (?<=\d,) \d{3} \b     # or a number goes on
      )
    """
)


class DocumentFiles(NamedTuple):
    """The documents that a path names, and a note on the other files in their folder if there are any."""

    files: list[Path]
    notes: list[str]


class Documents(NamedTuple):
    """The passages of some documents, notes on any that have none, and their pages' running headers and footers."""

    passages: list[Row]
    notes: list[str]
    running_lines: frozenset[str]


class _Section(NamedTuple):
    """The text between one heading of a document and the next."""

    heading: str  # in Markdown, with a blank line after it; empty before the first heading
    titles: str  # its own and those above it, from the top down
    first_line: int
    text: str


def documents_at(path: Path, columns: Columns, encoding: str) -> DocumentFiles:
    """Return the documents that a path names. There are none if it names a table."""
    if path.is_dir():
        return _documents_in_folder(path)
    if not path.is_file() or file_suffix(path) not in _DOCUMENTS:
        return DocumentFiles([], [])
    if file_suffix(path) == ".txt" and _is_table(path, columns, encoding):
        return DocumentFiles([], [])
    return DocumentFiles([path], [])


def _documents_in_folder(folder: Path) -> DocumentFiles:
    """Return the documents at any depth of a folder. Refuse one that has only tables, and their README or licence."""
    files = sorted(file for file in folder.rglob("*") if file.is_file() and not _is_ignored(file.relative_to(folder)))
    documents = [file for file in files if file_suffix(file) in _DOCUMENTS]
    tables = [file for file in files if file_suffix(file) in _TABLES]
    if tables and all(_ABOUT_DATA.match(document.name) for document in documents):
        raise MissingColumn(
            f"{folder} is a folder of tables, and not of documents. Give one file, such as {tables[0]}."
        )
    left_out = [str(file.relative_to(folder)) for file in files if file_suffix(file) not in _DOCUMENTS]
    notes: list[str] = []
    if left_out:
        notes.append(LeftOutNote(f"Files that are not documents, which are left out: {quote_first_few(left_out)}."))
    return DocumentFiles(documents, notes)


def _is_ignored(relative_path: Path) -> bool:
    return any(part.startswith(_IGNORED_PREFIXES) for part in relative_path.parts)


def _is_table(path: Path, columns: Columns, encoding: str) -> bool:
    """Tell whether a .txt file is a table, from its first lines."""
    if columns.chosen:
        return True
    with open_text(path, encoding) as file:
        sample = checked_text(path, file.read(_SAMPLE_CHARACTERS))
    lines = [line for line in sample.split("\n")[:_SAMPLE_LINES] if line.strip()]
    if _have_equal_tabs(lines[:-1]):  # the sample may end in the middle of its last line
        return True
    pair_columns = Columns("", {}, PAIR_COLUMNS, ("good", "bad"))
    for position, line in enumerate(lines[:HEADER_WITHIN]):
        if is_header_line(line, columns) or is_header_line(line, pair_columns):
            # Prose may name a table's columns too. Below a title, only rows as a program writes them make a table.
            rows = [below for below in lines[position + 1 :] if _BARE_SEPARATOR.search(below)]
            other_line_count = len(lines) - 1 - len(rows)
            return position == 0 or len(rows) >= other_line_count
    return False


def _have_equal_tabs(lines: list[str]) -> bool:
    """Return whether there are several lines, and all have the same number of tabs, which is not zero."""
    tab_counts = {line.strip().count("\t") for line in lines}
    return len(lines) > 1 and len(tab_counts) == 1 and 0 not in tab_counts


def read_documents(root: Path, files: list[Path], encoding: str) -> Documents:
    """Read these files, which are `root` or lie under it, and cut them into passages."""
    rows: list[Row] = []
    headers_and_footers: set[str] = set()
    names_without_text = []
    characters = 0
    for file in files:
        if file_suffix(file) not in CONVERTED:
            check_character_limit(str(root), file.stat().st_size // _MOST_BYTES_IN_A_CHARACTER)
        text = _read_normalised(file, encoding, may_be_a_scan=len(files) > 1)
        characters += len(text)
        check_character_limit(str(root), characters)
        name = file.relative_to(root).as_posix() if root.is_dir() else file.name
        if not text.strip():
            names_without_text.append(name)
        headers_and_footers |= running_lines(text.split(PAGE_BREAK))
        rows += _document_passages(text, name, file_suffix(file))
    if not rows:
        raise InputError(f"{root} holds no text in its {count(len(files), 'document')}.")

    notes: list[str] = []
    if names_without_text:
        notes.append(
            LeftOutNote(
                f"Documents with no text, such as scans, which are left out: {quote_first_few(names_without_text)}."
            )
        )
    numbered_rows = [row._replace(number=number) for number, row in enumerate(rows, start=1)]
    return Documents(numbered_rows, notes, frozenset(headers_and_footers))


def check_character_limit(source: str, characters: int) -> None:
    """Refuse a source with more characters than facts are looked for in."""
    if characters > MOST_CHARACTERS:
        raise InputError(
            f"{source} is over the limit of {MOST_CHARACTERS:,} characters in which facts are looked for. Use a part "
            "of it, or measure it as running text with --read-as text."
        )


def _read_normalised(file: Path, encoding: str, may_be_a_scan: bool) -> str:
    """Read a document in composed characters and plain spaces. A scan is empty where allowed, and else refused."""
    try:
        text = document_text(file, encoding)
    except NoText:
        if may_be_a_scan:
            return ""
        raise
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _document_passages(text: str, file_name: str, file_ending: str) -> Iterator[Row]:
    """Yield the passages of one document, each under the heading of its section. They have no numbers yet."""
    if file_ending == ".pdf":
        text = text.replace(PAGE_BREAK, "\n\n")
    sections: Iterable[_Section]
    if file_ending in PLAIN:
        sections = [_Section(heading="", titles="", first_line=1, text=text)]
    else:
        sections = _markdown_sections(text)
    for section in sections:
        location = Location(file_name, section.first_line, section.titles)
        whole_section = Row(number=0, text=section.text, location=location)
        for passage in passages([whole_section]):
            yield passage._replace(text=section.heading + passage.text)


def _markdown_sections(text: str) -> Iterator[_Section]:
    """Yield the sections of a Markdown text. A heading inside a list or a quotation starts none."""
    text = _FRONT_MATTER.sub(_line_breaks_of, text)
    lines = text.split("\n")
    tokens = MarkdownIt().disable("inline").parse(text)
    titles_by_level: dict[int, str] = {}
    heading = ""
    titles = ""
    start = 0
    for token, next_token in pairwise(tokens):
        if token.type != "heading_open" or not token.map or token.level > 0:
            continue
        heading_start, heading_end = token.map
        yield _Section(heading, titles, start + 1, "\n".join(lines[start:heading_start]))

        level = int(token.tag.removeprefix("h"))
        title = _clean_title(next_token.content)
        titles_by_level = {higher: above for higher, above in titles_by_level.items() if higher < level}
        titles_by_level[level] = title
        titles = " > ".join(titles_by_level.values())
        heading = f"{'#' * level} {title}\n\n"
        start = heading_end
    yield _Section(heading, titles, start + 1, "\n".join(lines[start:]))


def _line_breaks_of(match: regex.Match) -> str:
    """Return only the line breaks of a match, so that the lines after it keep their numbers."""
    return "\n" * match[0].count("\n")


def _clean_title(title: str) -> str:
    words = _PERMALINK.sub("", title).split()
    return " ".join(words)[:_MOST_TITLE_CHARACTERS]


def passages(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows, with each long text cut into passages that a model takes at once."""
    for row in rows:
        if row.location is None:
            yield row
            continue
        line = row.location.line
        counted_up_to = 0
        for start, end in passage_spans(row.text):
            passage = row.text[start:end].lstrip()
            if not passage:
                continue
            passage_start = end - len(passage)
            line += row.text.count("\n", counted_up_to, passage_start)
            counted_up_to = passage_start
            yield row._replace(text=passage.rstrip(), location=row.location._replace(line=line))
