"""A corpus of running text. It is copied to a scratch file in passages, so that it need not fit in memory."""

import hashlib
import math
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stagewise._errors import InputError, require_seed
from stagewise._phrasing import count

PASSAGE_BYTES = 512
LEAST_PASSAGES = 20
# Passages are held out in runs of this many.
RUN_LENGTH = 4
# No more than this share of the passages is held out.
MOST_HELD = 0.2
# Tokenizers and baselines are made from no more passages than this.
MOST_COUNTED = 16_000
# This keeps the draw of passages apart from other draws with the same seed.
_RANDOM_STREAM = 6
# Where a passage may end, best first, and how many bytes of that separator stay in the passage.
_SEPARATORS = ((b"\n", 1), (b". ", 1), ("。".encode(), 3), (b" ", 0))


class RunningText:
    """A sequence of passages, which are read from a scratch file when they are asked for.

    Attributes:
        path: The file or folder from which the text can be read again with `encoding`, if it came from one.
        digest: The SHA-256 checksum of the whole text.
        size: Its length in bytes.
    """

    def __init__(
        self, source: str, texts: Iterable[str], notes: Sequence[str], path: str | None, encoding: str
    ) -> None:
        self.source = source
        self.notes = tuple(notes)
        self.path = path
        self.encoding = encoding
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this)
        weakref.finalize(self, self._file.close)
        self._offsets = array("q", [0])  # where each passage starts in the file, and where the last one ends

        hasher = hashlib.sha256()
        uncut = b""
        for text in texts:
            encoded = text.encode(errors="replace")
            hasher.update(encoded)
            self._file.write(encoded)
            uncut = self._cut_passages(uncut + encoded)
        self._offsets.append(self._offsets[-1] + len(uncut))
        self.digest = hasher.hexdigest()
        self.size = self._offsets[-1]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        start = self._offsets[index]
        end = self._offsets[index + 1]
        self._file.seek(start)
        return self._file.read(end - start).decode()

    def _cut_passages(self, uncut: bytes) -> bytes:
        """Record the passages in the bytes that follow the last passage, and return those that are left over."""
        offset_in_file = self._offsets[-1]
        position = 0
        while len(uncut) - position > PASSAGE_BYTES:
            position = _passage_end(uncut, position)
            self._offsets.append(offset_in_file + position)
        return uncut[position:]


def _passage_end(data: bytes, start: int) -> int:
    """Return where a passage ends: after a line if one is near, or else after a sentence, a word or a character."""
    middle = start + PASSAGE_BYTES // 2
    end = start + PASSAGE_BYTES
    for separator, kept_bytes in _SEPARATORS:
        position = data.rfind(separator, middle, end)
        if position > 0:
            return position + kept_bytes
    while _is_utf8_continuation(data[end]):
        end -= 1
    return end


def _is_utf8_continuation(byte: int) -> bool:
    return byte & 0b1100_0000 == 0b1000_0000


class TextSample(NamedTuple):
    """A text, with the numbers of the passages that are `held` out to be probed, and of the `rest`."""

    text: RunningText
    held: np.ndarray
    rest: np.ndarray

    def counted(self) -> list[str]:
        """Return the passages that tokenizers and baselines are made from, at even distances through the rest."""
        stride = math.ceil(len(self.rest) / MOST_COUNTED)
        return [self.text[index] for index in self.rest[::stride]]


def hold_passages(text: RunningText, size: int, seed: int) -> TextSample:
    """Hold out about `size` passages, from all through the text."""
    require_seed(seed)
    if len(text) < LEAST_PASSAGES:
        raise InputError(
            f"{text.source} has {count(text.size, 'byte')}, which is too little to measure as running text. Give "
            f"{LEAST_PASSAGES * PASSAGE_BYTES // 1000} kB or more."
        )
    held_passages = int(min(size, MOST_HELD * len(text)))
    held_runs = max(1, held_passages // RUN_LENGTH)
    all_runs = (len(text) - 1) // RUN_LENGTH

    # The runs lie at even distances, from a random start.
    shift = np.random.default_rng([seed, _RANDOM_STREAM]).random()
    run_numbers = ((np.arange(held_runs) + shift) * all_runs / held_runs).astype(int)
    first_passages = RUN_LENGTH * run_numbers
    held = (first_passages[:, None] + np.arange(RUN_LENGTH)).ravel()
    rest = np.delete(np.arange(len(text)), held)
    return TextSample(text, held, rest)
