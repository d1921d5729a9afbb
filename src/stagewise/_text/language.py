"""How usual each word is in a text's language, and which of its words are numbers and months."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from itertools import chain
from typing import NamedTuple

import wordfreq
from icu4py.messageformat import MessageFormat

from stagewise._text.words import words_in

# A text is in a language if this share of its words are among that language's commonest.
COMMONEST, LEAST_SHARE = 300, 0.1
_NUMBERS = (*range(2, 21), *range(30, 100, 10))
_POWERS = (100, 10**3, 10**6, 10**9)


class Language(NamedTuple):
    code: str
    shares: Mapping[str, float]
    numbers: frozenset[str]

    def zipf(self, key: str) -> float:
        """The log10 of a word's uses in a billion words: 7 for "the", 4 for "harbour", and 0 if it is unknown."""
        return math.log10(self.shares.get(key, 1e-9)) + 9


@cache
def _commonest() -> dict[str, frozenset[str]]:
    def top(code: str) -> frozenset[str]:
        words = chain.from_iterable(wordfreq.read_cBpack(wordfreq.available_languages("small")[code]))
        return frozenset(word for word, _ in zip(words, range(COMMONEST), strict=False))

    return {code: top(code) for code in sorted(wordfreq.available_languages("small"), key=lambda c: (c != "en", c))}


@cache
def _numbers(code: str) -> frozenset[str]:
    """Without "one", which is an article in many languages."""

    def said(pattern: str, value: int | datetime) -> str:
        return MessageFormat(pattern, code).format({"n": value}).replace("\xad", "").replace("\u200b", "").casefold()

    spelled = [said("{n,spellout}", n) for n in _NUMBERS]
    spelled += [words_in(said("{n,spellout}", n))[-1].key for n in _POWERS]
    spelled += [said("{n,spellout,%spellout-ordinal}", n) for n in range(3, 21) if code == "en"]
    months = [said("{n,date,MMMM}", datetime(2000, month, 15)) for month in range(1, 13)]
    # English months are found by their capitals, which "may" and "march" lack.
    return frozenset(spelled + (months if code != "en" else []))


def language_of(uses: Counter[str]) -> Language:
    """From the uses of a text's words. Where wordfreq has no list, as for Thai, the text itself stands in."""
    usual = uses.most_common(2000)
    covered = {code: sum(n for word, n in usual if word in top) for code, top in _commonest().items()}
    if covered[code := max(covered, key=covered.__getitem__)] > LEAST_SHARE * uses.total():
        return Language(code, wordfreq.get_frequency_dict(code), _numbers(code))
    thai = sum(n for word, n in usual if "ก" <= word[0] <= "ฮ") > uses.total() / 3
    # A word that is used once counts as rare, and one that is used ten times as usual.
    return Language("", {word: n * n / 1e6 for word, n in uses.items()}, _numbers("th") if thai else frozenset())
