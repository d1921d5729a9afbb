"""A corpus of running text. It is copied to a scratch file in passages, so that it need not fit in memory."""

import hashlib
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stagewise._errors import InputError, require_seed
from stagewise._phrasing import count

PASSAGE_BYTES, LEAST_PASSAGES = 512, 20
# Passages are held out in runs of this many, and never more than this share of them.
RUN, MOST_HELD = 4, 0.2
# Tokenizers and baselines are made from no more passages than this.
MOST_COUNTED = 16_000


class RunningText:
    """`path` and `encoding` say how to read it again, if it came from a file."""

    def __init__(
        self, source: str, texts: Iterable[str], notes: Sequence[str], path: str | None, encoding: str
    ) -> None:
        self.source, self.notes, self.path, self.encoding = source, tuple(notes), path, encoding
        self._file, self._ends = tempfile.TemporaryFile(), array("q", [0])  # noqa: SIM115 (it lives as long as this)
        weakref.finalize(self, self._file.close)
        hasher, rest = hashlib.sha256(), b""
        for text in texts:
            hasher.update(data := text.encode(errors="replace"))
            self._file.write(data)
            rest, start, offset = rest + data, 0, self._ends[-1]
            while len(rest) - start > PASSAGE_BYTES:
                self._ends.append(offset + (start := _cut(rest, start)))
            rest = rest[start:]
        self._ends.append(self._ends[-1] + len(rest))
        self.digest, self.size = hasher.hexdigest(), self._ends[-1]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, n: int) -> str:
        self._file.seek(self._ends[n])
        return self._file.read(self._ends[n + 1] - self._ends[n]).decode()


def _cut(data: bytes, start: int) -> int:
    """After a line if there is one near, or else after a sentence, a word or a character."""
    end = start + PASSAGE_BYTES
    for mark, after in ((b"\n", 1), (b". ", 1), ("。".encode(), 3), (b" ", 0)):
        if (at := data.rfind(mark, start + PASSAGE_BYTES // 2, end)) > 0:
            return at + after
    while data[end] & 0xC0 == 0x80:
        end -= 1
    return end


class TextSample(NamedTuple):
    """The passages of a text that are `held` out to be probed, and the `rest`."""

    text: RunningText
    held: np.ndarray
    rest: np.ndarray

    def counted(self) -> list[str]:
        return [self.text[n] for n in self.rest[:: -(-len(self.rest) // MOST_COUNTED)]]


def hold_passages(text: RunningText, size: int, seed: int) -> TextSample:
    """About `size` of them, from all through the text."""
    require_seed(seed)
    if len(text) < LEAST_PASSAGES:
        raise InputError(
            f"{text.source} has {count(text.size, 'byte')}, which is too little to measure as running text. Give "
            f"{LEAST_PASSAGES * PASSAGE_BYTES // 1000} kB or more."
        )
    runs = max(1, int(min(size, MOST_HELD * len(text))) // RUN)
    starts = ((np.arange(runs) + np.random.default_rng([seed, 6]).random()) * ((len(text) - 1) // RUN) / runs).astype(
        int
    )
    held = (RUN * starts[:, None] + np.arange(RUN)).ravel()
    return TextSample(text, held, np.delete(np.arange(len(text)), held))
