"""Open a safetensors file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from stagewise._errors import InputError


@contextmanager
def open_safetensors(path: Path) -> Iterator[Any]:
    """Yield an open safetensors file, and raise `InputError` if it turns out to be damaged."""
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Download or save it again.") from None
