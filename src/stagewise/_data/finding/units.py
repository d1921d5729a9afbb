"""Cut replies into the units by which their wordings are compared: words, punctuation marks and whole names."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

import regex

from stagewise._text.names import PARTICLES
from stagewise._text.words import SPACED_TOKEN

# English words that frame an answer and are not one.
FRAMING_WORDS = frozenset(files("stagewise._data.finding").joinpath("wording.txt").read_text(encoding="utf-8").split())

# The signs of a reply's two ends, of a name that could be copied from earlier text, and of any other name or number.
START = "^"
END = "$"
COPY = "<copy>"
NAME = "<name>"
# This many units stand before a reply's first word and after its last, so that every word has as many neighbours.
PADDING = 2

SMALL_NUMBER_DIGITS = 3
YEAR_DIGITS = 4
# So many tokens before a word are searched for one that is no quotation mark.
LOOK_BACK = 3

_QUOTES = frozenset('*_`"“”')
_BEFORE_SENTENCE = frozenset(".!?\n-")


class Unit(NamedTuple):
    """A word, a punctuation mark, or a whole name, with its place in a reply.

    `sign` stands for it in a slot's surroundings. It is the word without letter case, or one of the four signs above.
    """

    start: int
    end: int
    sign: str
    is_small_number: bool = False


def units_of(exchanges: Sequence[tuple[str, str]]) -> list[list[Unit]]:
    """Return the units of the reply in each (prompt, reply), with `PADDING` at both ends."""
    tokens_by_reply = [list(SPACED_TOKEN.finditer(reply)) for _, reply in exchanges]
    words = {token[0] for tokens in tokens_by_reply for token in tokens}
    lowercase_words = {word for word in words if word.islower()}

    units_by_reply = []
    for (prompt, reply), tokens in zip(exchanges, tokens_by_reply, strict=True):
        opening = [Unit(0, 0, START)] * PADDING
        closing = [Unit(len(reply), len(reply), END)] * PADDING
        units_by_reply.append(opening + _Reply(prompt, tokens, lowercase_words).units() + closing)
        tokens.clear()  # a large file's tokens take much memory
    return units_by_reply


class _Reply:
    """A reply's tokens, with what is needed to tell its names. `lowercase_words` are those of all the replies."""

    def __init__(self, prompt: str, tokens: list[regex.Match], lowercase_words: set[str]) -> None:
        self._tokens = tokens
        self._words = [token[0] for token in tokens]
        self._lowercase_words = lowercase_words
        # The prompt's words. Each name in the reply joins them, since once it is said it can be copied.
        self._copyable = set(SPACED_TOKEN.findall(prompt))
        self._named = [_may_be_name(word) and self._is_name(place) for place, word in enumerate(self._words)]

    def units(self) -> list[Unit]:
        """Join the words of each name, and drop the quotation marks. Call it only once."""
        units = []
        first = 0
        while first < len(self._words):
            word = self._words[first]
            if self._named[first]:
                last = self._end_of_name(first)
                sign = self._note_name(first, last)
            else:
                last = first
                sign = word.casefold()
            if sign == "an":
                sign = "a"
            if sign not in _QUOTES:
                is_small_number = last == first and word.isdigit() and len(word) <= SMALL_NUMBER_DIGITS
                units.append(Unit(self._tokens[first].start(), self._tokens[last].end(), sign, is_small_number))
            first = last + 1
        return units

    def _is_name(self, place: int) -> bool:
        """Tell whether a word that is not plain lower case is a name or a number."""
        word = self._words[place]
        folded = word.casefold()
        if word.istitle() and word.isalpha() and self._opens_sentence(place):
            if folded in FRAMING_WORDS:
                return False
            if word in self._copyable:
                return True
            return not self._is_label(place) and folded not in self._lowercase_words
        is_acronym = len(word) > 1 and word.isupper() and word != "OK"
        return folded not in FRAMING_WORDS or is_acronym or word == "May"

    def _opens_sentence(self, place: int) -> bool:
        for word in reversed(self._words[max(0, place - LOOK_BACK) : place]):
            if word not in _QUOTES:
                return word in _BEFORE_SENTENCE
        return True

    def _is_label(self, place: int) -> bool:
        """Tell whether a word stands before a colon, or before the name that was asked about.

        There a capital that opens a sentence says nothing.
        """
        if place + 1 == len(self._words):
            return False
        following = self._words[place + 1]
        return following == ":" or (following.istitle() and following in self._copyable)

    def _end_of_name(self, first: int) -> int:
        """Return the place of the last word of the name that starts at `first`."""
        words = self._words
        last = first
        while last + 1 < len(words) and not self._ends_subject(last):
            if self._named[last + 1]:
                last += 1
                continue
            resumes = last + 2 < len(words) and self._named[last + 2]
            if not resumes or not _continues_name(words[first : last + 1], words[last + 1], words[last + 2]):
                break
            last += 2
        return last

    def _ends_subject(self, place: int) -> bool:
        """Tell whether a copied word is followed by a new number or mark, which is no part of the subject's name."""
        word = self._words[place]
        following = self._words[place + 1]
        is_copied_word = word in self._copyable and word.isalpha()
        return is_copied_word and following not in self._copyable and not following.isalpha()

    def _note_name(self, first: int, last: int) -> str:
        """Return a name's sign, and note that from here on it can be copied."""
        name = [self._words[place] for place in range(first, last + 1) if self._named[place]]
        sign = COPY if self._copyable.issuperset(name) else NAME
        self._copyable.update(name)
        return sign


@lru_cache(2**16)
def _may_be_name(word: str) -> bool:
    """Tell whether a token is neither a punctuation mark nor a plain word in lower case."""
    if len(word) == 1 and not word.isalnum():
        return False
    return not word.islower() or any(character.isdigit() or character in "@." for character in word)


def _continues_name(name: list[str], between: str, after: str) -> bool:
    """Tell whether a name goes on across the token `between`, as in "Rio de Janeiro", "March 3, 1987" or "St. Ives"."""
    before = name[-1]
    if between == ",":
        is_year = len(after) == YEAR_DIGITS and after.isdigit()
        return len(name) > 1 and before[0].isdigit() and is_year
    if between == ".":
        is_initial = len(name) == 1 and len(before) == 1 and before.isupper()
        return is_initial or before in ("St", "Mt")
    return between in PARTICLES and before.isalpha() and after[0].isupper()
