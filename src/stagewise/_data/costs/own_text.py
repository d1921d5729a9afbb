"""The user's own text, on which tuning should not raise the loss."""

from pathlib import Path

import regex

from stagewise._data.formats.files import read_text
from stagewise._errors import InputError
from stagewise._paths import PathLike

MOST_CHARACTERS = 100_000


def read_own_text(path: PathLike | None) -> tuple[str, ...]:
    """A UTF-8 file's paragraphs."""
    if path is None:
        return ()
    if Path(path).is_file() and Path(path).stat().st_size > 4 * MOST_CHARACTERS:
        text = None
    else:
        text = read_text(Path(path), "utf-8", "Save it as UTF-8.")
    if text is None or len(text) > MOST_CHARACTERS:
        raise InputError(f"--own-text {path} is over the limit of {MOST_CHARACTERS:,} characters. Give a few pages.")
    if len(text.strip()) < 20:
        raise InputError(f"--own-text {path} holds too little text to measure a loss on. Give a few paragraphs.")
    return tuple(filter(None, map(str.strip, regex.split(r"\n\s*\n", text))))
