"""Open a user's file as text or bytes, whether or not it is compressed."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from stagewise._errors import InputError

MAX_BYTES = 2**30
_OTHER_ENCODING = (
    "Save it as UTF-8, or name its encoding: --encoding utf-16 reads Excel's Unicode Text, and --encoding cp1252 its "
    "plain CSV."
)


def ending(path: Path) -> str:
    """In lower case, and without any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn a failure to read or to unpack a file into a message."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _opener(path: Path) -> Callable[..., Any]:
    return gzip.open if path.suffix.lower() == ".gz" else open


@contextmanager
def open_text(path: Path, encoding: str, remedy: str = _OTHER_ENCODING) -> Iterator[TextIO]:
    try:
        with _explained(path), _opener(path)(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text ({error}). {remedy}") from None
    except LookupError:
        raise InputError(f"--encoding is {encoding!r}, which is unknown. Try utf-16 or cp1252.") from None


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB. Use a part of it, or drop unused columns.")


def checked_text(path: Path, text: str) -> str:
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes. Save it as UTF-8 text, or try --encoding utf-16-le.")
    return text.removeprefix("\ufeff")


def read_text(path: Path, encoding: str, remedy: str = _OTHER_ENCODING) -> str:
    with open_text(path, encoding, remedy) as file:
        check_size(path, path.stat().st_size)
        parts, size = [], 0
        while part := file.read(2**24):
            check_size(path, size := size + len(part))
            parts.append(part)
    return checked_text(path, "".join(parts))


def read_bytes(path: Path) -> bytes:
    content = io.BytesIO()
    with _explained(path), _opener(path)(path, "rb") as file:
        check_size(path, path.stat().st_size)
        while part := file.read(2**24):
            content.write(part)
            check_size(path, content.tell())
    return content.getvalue()
