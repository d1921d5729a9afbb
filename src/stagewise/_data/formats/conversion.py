"""Turn PDF, Word and HTML files into Markdown."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from stagewise._data.formats.files import ending, read_bytes, read_text
from stagewise._errors import InputError

CONVERTED = (".pdf", ".docx", ".html", ".htm")
PAGE_BREAK = "\f"
# Word seldom says which row of a table is its header, so the first is taken for it.
_OPTIONS = {"escape_underscores": False, "escape_asterisks": False, "table_infer_header": True}
# What the converter writes for a glyph that the PDF gives no character for. Above this share, a PDF has no text.
_UNKNOWN_GLYPH = re.compile(r"\(cid:\d+\)")
MOST_UNKNOWN = 0.2
_PAGE_FRAME = "nav, footer, aside, button, body > header, [role=navigation]"


class NoText(InputError):
    """A converted file came out empty."""


def document_text(path: Path, encoding: str) -> str:
    """Read a document of any format as text. A `PAGE_BREAK` stands between the pages of a PDF."""
    if ending(path) not in CONVERTED:
        return read_text(path, encoding)
    no_converter = InputError(f'{path} needs a converter. Install it with: pip install "markitdown[pdf,docx]"')
    try:
        from markitdown import MissingDependencyException
    except ImportError:
        raise no_converter from None
    try:
        if ending(path) in (".html", ".htm"):
            return _from_html(read_text(path, encoding))
        content = read_bytes(path)
        text = _from_pdf(content) if ending(path) == ".pdf" else _from_word(content)
    except InputError:
        raise
    except (ImportError, MissingDependencyException):
        raise no_converter from None
    except Exception as error:  # each format's parser has errors of its own
        raise InputError(
            f"{path} cannot be read ({error!r}). Save it again without a password, or as Markdown."
        ) from None
    if not text.strip():
        raise NoText(f"{path} holds no text. If it is a scan, or its text cannot be copied, put it through OCR first.")
    return text


def _from_html(html: str) -> str:
    from bs4 import BeautifulSoup
    from markitdown.converters import HtmlConverter

    page = BeautifulSoup(html, "html.parser")
    for element in page.select(_PAGE_FRAME):
        element.decompose()
    return HtmlConverter().convert_string(str(page.main or page), **_OPTIONS).markdown


def _from_word(content: bytes) -> str:
    from markitdown import StreamInfo
    from markitdown.converters import DocxConverter

    return DocxConverter().convert(io.BytesIO(content), StreamInfo(extension=".docx"), **_OPTIONS).markdown


def _from_pdf(content: bytes) -> str:
    """Convert one page at a time, since the converter drops the page breaks of a file that has a table."""
    from markitdown import StreamInfo
    from markitdown.converters import PdfConverter

    converter = PdfConverter()
    pages = [converter.convert(page, StreamInfo(extension=".pdf")).markdown for page in _single_pages(content)]
    text, unknown = _UNKNOWN_GLYPH.subn("\ufffd", PAGE_BREAK.join(page.strip() for page in pages))
    return "" if unknown > MOST_UNKNOWN * len(text) else text


def _single_pages(content: bytes) -> Iterator[io.BytesIO]:
    """Make a PDF of each page."""
    from pypdfium2 import PdfDocument  # type: ignore[import-untyped]

    with PdfDocument(content) as whole:
        for number in range(len(whole)):
            saved = io.BytesIO()
            with PdfDocument.new() as single:
                single.import_pages(whole, [number])
                single.save(saved)
            saved.seek(0)
            yield saved
