"""Words and sentences in any script. ICU splits the scripts that are written without spaces."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex
from icu4py.breakers import SentenceBreaker, WordBreaker

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SPACED = rf"[\w--{UNSPACED}]"
_WORD = regex.compile(
    rf"(?V1)(?P<run>[{UNSPACED}--[\d\p{{P}}]]+)"
    rf"|(?:(?<![\w)])-(?=\d))?[\p{{Sc}}#]?[{_SPACED}\d]+"
    rf"(?:(?:[\-./@]|(?<=\d)[,:](?=\d)|['’](?=\p{{Lu}}))[{_SPACED}\d]+)*%?"
    r"|\S|\n"
)
_CASED, _CASELESS = regex.compile(r"[\p{Lu}\p{Ll}]+"), regex.compile(r"\p{Lo}")
# A line break inside a paragraph, and not before an item of a list or a row of a table.
_WRAPPED = regex.compile(r"(?<=[^\n|])\n(?![\n|]|\s*(?:[-*+•]|\d+[.)]) )")
_ONE_WORD = regex.compile(rf"(?V1){_SPACED}{{2}}")
is_unspaced = regex.compile(UNSPACED).search


class Word(NamedTuple):
    """Or a punctuation mark. `key` is its text without letter case."""

    start: int
    end: int
    text: str
    key: str

    @property
    def is_mark(self) -> bool:
        return len(self.text) == 1 and not self.text.isalnum()


def words_in(text: str, start: int = 0, end: int | None = None) -> list[Word]:
    found = []
    for match in _WORD.finditer(text, start, end):
        at = match.start()
        for word in WordBreaker(match[0], "und") if match["run"] else (match[0],):
            found.append(Word(at, at := at + len(word), word, word.casefold()))
    return found


def sentences_in(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. Abbreviations such as "Dr." end none."""
    return pairwise(accumulate(map(len, SentenceBreaker(_WRAPPED.sub(" ", text), "en@ss=standard")), initial=0))


def is_caseless(text: str) -> bool:
    """Whether capitals are no guide to its names."""
    return len(_CASELESS.findall(text)) > 2 * len(_CASED.findall(text))


def stands_in(part: str, text: str) -> bool:
    """Whether the text has the part as whole words."""
    at = text.find(part)
    while at >= 0:
        end = at + len(part)
        if not any(_ONE_WORD.fullmatch(text, max(edge - 1, 0), edge + 1) for edge in (at, end)):
            return True
        at = text.find(part, at + 1)
    return False
