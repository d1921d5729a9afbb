"""Cut a text into words, and find whole words in it.

`words_in` is the usual way to cut a text. The others stand here beside it, and each says how it differs:

| | "Leeds-based" | "3.5%" | "JavaScript" | "北京大学" | Punctuation |
|---|---|---|---|---|---|
| `words_in` | whole | whole | whole | by dictionary | kept |
| `SPACED_TOKEN` | Leeds, -, based | whole | whole | whole | kept |
| `COMPOUND_WORD` | whole | 3.5 | whole | whole | dropped |
| `split_words` | Leeds, based | 3, 5 | whole | by character | dropped |
| `WORD_PART` | Leeds, -, based | nothing | Java, Script | whole | some kept |
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import regex
from icu4py.breakers import WordBreaker

from stagewise._text.scripts import CHINESE_JAPANESE_OR_THAI, LATIN, UNSPACED

_SPACED_CHARACTER = rf"[\w--{UNSPACED}]"
_MINUS_SIGN = r"(?<![\w)])-(?=\d)"
# What holds a word together, as in "e-mail", "a@b.org", "1,000", "9:30" and "O'Neill".
_JOINER = r"[\-./@]|(?<=\d)[,:](?=\d)|['’](?=\p{Lu})"


def _whole_word(character: str, currency_signs: str) -> str:
    """Return the pattern of a word or number that is made of such characters, with its signs and inner punctuation."""
    return rf"(?:{_MINUS_SIGN})?[{currency_signs}#]?{character}+(?:(?:{_JOINER}){character}+)*%?"


_UNSPACED_RUN = rf"[{UNSPACED}--[\d\p{{P}}]]+"
_SPACED_WORD = _whole_word(character=rf"[{_SPACED_CHARACTER}\d]", currency_signs=r"\p{Sc}")
_WORD_OR_MARK = regex.compile(rf"(?V1)(?P<unspaced_run>{_UNSPACED_RUN})|{_SPACED_WORD}|\S|\n")

# A word, a punctuation mark or a line break, in text that is written with spaces. Unlike `words_in`, it needs no
# dictionary, knows only three currencies, and takes the head of "12-month" or "Leeds-based" as a word.
_HEAD_OF_COMPOUND = r"[\p{Lu}\d]\w*(?=-\p{Ll}{3,}\b(?!-))"
_WORD_IN_ANY_SCRIPT = _whole_word(character=r"\w", currency_signs="$€£")
SPACED_TOKEN = regex.compile(rf"{_HEAD_OF_COMPOUND}|{_WORD_IN_ANY_SCRIPT}|\n|[^\w\s]")

# A word that only hyphens and dots hold together. Unlike `SPACED_TOKEN`, it has no signs and is never a mark.
COMPOUND_WORD = regex.compile(r"\w+(?:[-.]\w+)*")

# The smallest parts by which two texts can be compared. Unlike all the others, it skips digits, and a capital inside a
# word starts a new part.
WORD_PART = regex.compile(
    r"\p{Lu}?[\p{Ll}\p{M}]+"
    r"|\p{Lu}+(?!\p{Ll})(?:\+\+|#)?"  # capitals, of which C++ and C# keep their signs
    r"|[\p{Lo}\p{Lm}\p{M}]+"  # a run in a script without capitals
    r"|[\p{So}\p{Sc}]"  # a symbol
    r"|[,;:/&()，；、-]"
)

_PLAIN_WORD = regex.compile(rf"(?V1)[\w--{CHINESE_JAPANESE_OR_THAI}]+|\w")
# The standard library's expressions are several times faster, and know no scripts.
_PLAIN_ASCII_WORD = re.compile(r"\w+")
_TWO_SPACED_CHARACTERS = regex.compile(rf"(?V1){_SPACED_CHARACTER}{{2}}")


class Word(NamedTuple):
    """A word or a punctuation mark, with its place in a text. `key` is its text without letter case."""

    start: int
    end: int
    text: str
    key: str

    @property
    def is_mark(self) -> bool:
        """Whether it is a punctuation mark, a symbol or a line break."""
        return len(self.text) == 1 and not self.text.isalnum()


def words_in(text: str, start: int = 0, end: int | None = None) -> list[Word]:
    """Return the words and punctuation marks of `text[start:end]`. ICU splits the scripts that have no spaces."""
    words = []
    for match in _WORD_OR_MARK.finditer(text, start, end):
        pieces = WordBreaker(match[0], "und") if match["unspaced_run"] else (match[0],)
        word_start = match.start()
        for piece in pieces:
            word_end = word_start + len(piece)
            words.append(Word(word_start, word_end, piece, piece.casefold()))
            word_start = word_end
    return words


def split_words(text: str) -> list[str]:
    """Return the runs of letters and digits in a text. Chinese, Japanese and Thai go by character.

    It is much faster than `words_in`, and cuts at every punctuation mark.
    """
    pattern = _PLAIN_ASCII_WORD if text.isascii() else _PLAIN_WORD
    return pattern.findall(text)


def stands_in(part: str, text: str) -> bool:
    """Tell whether the text has the part as whole words. In a script without spaces, a word may end anywhere."""
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        if not _is_inside_word(text, start) and not _is_inside_word(text, end):
            return True
        start = text.find(part, start + 1)
    return False


def _is_inside_word(text: str, position: int) -> bool:
    return _TWO_SPACED_CHARACTERS.fullmatch(text, max(position - 1, 0), position + 1) is not None


def whole_words_pattern(phrases: Iterable[str]) -> regex.Pattern:
    """Return a pattern for any of the phrases, where no letter or digit touches it.

    It is stricter than `stands_in`, since a neighbour in a script without spaces also rules a match out.
    """
    return regex.compile(r"(?<!\w)\L<phrases>(?!\w)", phrases=phrases)


def whole_latin_words_pattern(phrase: str) -> regex.Pattern:
    """Return a pattern for the phrase in any letter case, where no Latin letter or digit touches it.

    It is looser than `stands_in`, since a neighbour in any other script, such as a Korean particle, is allowed.
    """
    return regex.compile(rf"(?i)(?<![{LATIN}\d]){regex.escape(phrase)}(?![{LATIN}\d])")
