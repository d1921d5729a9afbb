"""Open a user's file as text or bytes, whether or not it is compressed."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, AnyStr, TextIO

from stagewise._errors import InputError

MAX_BYTES = 2**30
# Files are read in chunks, so that one which unpacks to more than the limit is refused before it fills the memory.
_CHUNK_SIZE = 2**24
_BYTE_ORDER_MARK = "\ufeff"
_ENCODING_REMEDY = (
    "Save it as UTF-8, or name its encoding: --encoding utf-16 reads Excel's Unicode Text, and --encoding cp1252 its "
    "plain CSV."
)


def file_suffix(path: Path) -> str:
    """Return a file's suffix in lower case, ignoring any .gz after it."""
    unpacked_name = path.name.lower().removesuffix(".gz")
    return Path(unpacked_name).suffix


@contextmanager
def open_text(path: Path, encoding: str, remedy: str = _ENCODING_REMEDY) -> Iterator[TextIO]:
    """Open a file as text. If it turns out not to be in this encoding, the error ends with `remedy`."""
    open_file = _opener(path)
    try:
        with _explain_read_errors(path), open_file(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text ({error}). {remedy}") from None
    except LookupError:
        raise InputError(f"--encoding is {encoding!r}, which is unknown. Try utf-16 or cp1252.") from None


def read_text(path: Path, encoding: str, remedy: str = _ENCODING_REMEDY) -> str:
    """Read a whole file as text. If it is not in this encoding, the error ends with `remedy`."""
    chunks = []
    size = 0
    with open_text(path, encoding, remedy) as file:
        check_size(path, path.stat().st_size)
        for chunk in _chunks_of(file):
            size += len(chunk)
            check_size(path, size)
            chunks.append(chunk)
    return checked_text(path, "".join(chunks))


def read_bytes(path: Path) -> bytes:
    """Read a whole file as bytes."""
    content = io.BytesIO()
    open_file = _opener(path)
    with _explain_read_errors(path), open_file(path, "rb") as file:
        check_size(path, path.stat().st_size)
        for chunk in _chunks_of(file):
            content.write(chunk)
            check_size(path, content.tell())
    return content.getvalue()


def check_size(path: Path, size: int) -> None:
    """Refuse a file whose size is over the limit."""
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB. Use a part of it, or drop unused columns.")


def checked_text(path: Path, text: str) -> str:
    """Return a file's text without its byte order mark. Refuse one with NULs, which show a wrong encoding."""
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes. Save it as UTF-8 text, or try --encoding utf-16-le.")
    return text.removeprefix(_BYTE_ORDER_MARK)


def _opener(path: Path) -> Callable[..., Any]:
    return gzip.open if path.suffix.lower() == ".gz" else open


def _chunks_of(file: IO[AnyStr]) -> Iterator[AnyStr]:
    while True:
        chunk = file.read(_CHUNK_SIZE)
        if not chunk:
            return
        yield chunk


@contextmanager
def _explain_read_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read or to unpack a file into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}.") from None
