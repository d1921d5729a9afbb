"""The user's own text, on which tuning should not raise the loss."""

from pathlib import Path

from stagewise._data.formats.files import read_text
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._text.sentences import paragraphs_in

LEAST_CHARACTERS = 20
MOST_CHARACTERS = 100_000
# UTF-8 spends at most four bytes on a character, so a larger file is refused before it is read.
MOST_BYTES = 4 * MOST_CHARACTERS


def read_own_text(path: PathLike | None) -> tuple[str, ...]:
    """Return the paragraphs of the UTF-8 file that `--own-text` names, or none if there is no path."""
    if path is None:
        return ()
    file = Path(path)
    too_long = f"--own-text {path} is over the limit of {MOST_CHARACTERS:,} characters. Give a few pages."
    if file.is_file() and file.stat().st_size > MOST_BYTES:
        raise InputError(too_long)
    text = read_text(file, "utf-8", "Save it as UTF-8.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(too_long)
    if len(text.strip()) < LEAST_CHARACTERS:
        raise InputError(f"--own-text {path} holds too little text to measure a loss on. Give a few paragraphs.")
    return tuple(paragraphs_in(text))
