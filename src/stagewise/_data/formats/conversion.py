"""Turn PDF, Word and HTML files into Markdown."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from stagewise._data.formats.files import file_suffix, read_bytes, read_text
from stagewise._errors import InputError

_HTML = (".html", ".htm")
CONVERTED = (".pdf", ".docx", *_HTML)
PAGE_BREAK = "\f"
# Word seldom says which row of a table is its header, so the first is taken for it.
_OPTIONS = {"escape_underscores": False, "escape_asterisks": False, "table_infer_header": True}
# What the converter writes for a glyph that the PDF gives no character for. Above this share, a PDF has no text.
_UNKNOWN_GLYPH = re.compile(r"\(cid:\d+\)")
_MOST_UNKNOWN_SHARE = 0.2
# The elements of a web page that are not its content.
_PAGE_FRAME = "nav, footer, aside, button, body > header, [role=navigation]"


class NoText(InputError):
    """An error for a converted file that came out empty."""


def document_text(path: Path, encoding: str) -> str:
    """Read a document of any format as text. A `PAGE_BREAK` stands between the pages of a PDF."""
    if file_suffix(path) not in CONVERTED:
        return read_text(path, encoding)
    text = _convert(path, encoding)
    if file_suffix(path) not in _HTML and not text.strip():
        raise NoText(f"{path} holds no text. If it is a scan, or its text cannot be copied, put it through OCR first.")
    return text


def _convert(path: Path, encoding: str) -> str:
    """Convert a file to Markdown, and turn any failure into a message."""
    no_converter = InputError(f'{path} needs a converter. Install it with: pip install "markitdown[pdf,docx]"')
    try:
        from markitdown import MissingDependencyException
    except ImportError:
        raise no_converter from None
    try:
        if file_suffix(path) in _HTML:
            return _from_html(read_text(path, encoding))
        if file_suffix(path) == ".pdf":
            return _from_pdf(read_bytes(path))
        return _from_word(read_bytes(path))
    except InputError:
        raise
    except (ImportError, MissingDependencyException):
        raise no_converter from None
    except Exception as error:  # each format's parser has errors of its own
        raise InputError(
            f"{path} cannot be read ({error!r}). Save it again without a password, or as Markdown."
        ) from None


def _from_html(html: str) -> str:
    """Convert the main content of a web page."""
    from bs4 import BeautifulSoup
    from markitdown.converters import HtmlConverter

    page = BeautifulSoup(html, "html.parser")
    for element in page.select(_PAGE_FRAME):
        element.decompose()
    content = page.main or page
    return HtmlConverter().convert_string(str(content), **_OPTIONS).markdown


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
    text = PAGE_BREAK.join(page.strip() for page in pages)
    text, unknown_glyphs = _UNKNOWN_GLYPH.subn("\ufffd", text)
    if unknown_glyphs > _MOST_UNKNOWN_SHARE * len(text):
        return ""
    return text


def _single_pages(content: bytes) -> Iterator[io.BytesIO]:
    """Make a PDF of each page."""
    from pypdfium2 import PdfDocument  # type: ignore[import-untyped]

    with PdfDocument(content) as document:
        for page_index in range(len(document)):
            page_file = io.BytesIO()
            with PdfDocument.new() as page_document:
                page_document.import_pages(document, [page_index])
                page_document.save(page_file)
            page_file.seek(0)
            yield page_file
