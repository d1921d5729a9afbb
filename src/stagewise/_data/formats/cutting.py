"""Cut a long text into passages that a model takes at once."""

from collections.abc import Iterable, Iterator

import regex

from stagewise._text.sentences import sentences_in

# Paragraphs are put together up to this size.
USUAL_BYTES = 1000
# A paragraph above this size is cut between its sentences.
MOST_BYTES = 2000
# A paragraph runs from a character that is no space up to a blank line, or to the end.
_PARAGRAPH = regex.compile(r"(?s)\S.*?(?=\n[^\S\n]*+\n|\Z)")
# A sentence with no end is cut at a space, or else anywhere.
_MOST_PIECE_CHARACTERS = 600
_PIECE = regex.compile(rf"(?s).{{1,{_MOST_PIECE_CHARACTERS}}}(?:\s|\Z)|.{{1,{_MOST_PIECE_CHARACTERS}}}")


def passage_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each passage of a text."""
    paragraphs = (match.span() for match in _PARAGRAPH.finditer(text))
    for start, end in _join_short_spans(text, paragraphs):
        if _size_in_bytes(text[start:end]) > MOST_BYTES:
            sentences = _sentence_pieces(text, start, end)
            yield from _join_short_spans(text, sentences)
        else:
            yield start, end


def _size_in_bytes(text: str) -> int:
    return len(text.encode())


def _join_short_spans(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Join consecutive spans of a text for as long as they stay within `USUAL_BYTES` together."""
    joined_start = None
    joined_end = 0
    for start, end in spans:
        if joined_start is None:
            joined_start = start
        elif _size_in_bytes(text[joined_start:end]) > USUAL_BYTES:
            yield joined_start, joined_end
            joined_start = start
        joined_end = end
    if joined_start is not None:
        yield joined_start, joined_end


def _sentence_pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each sentence between `start` and `end`, or of each piece of a very long one."""
    for sentence_start, sentence_end in sentences_in(text[start:end]):
        for piece in _PIECE.finditer(text, pos=start + sentence_start, endpos=start + sentence_end):
            yield piece.span()
