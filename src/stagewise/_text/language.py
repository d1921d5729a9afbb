"""How common each word is in a text's language, and which of its words are numbers and months."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import wordfreq
from icu4py.messageformat import MessageFormat

from stagewise._text.scripts import opens_with_thai_consonant
from stagewise._text.words import words_in

# A text is in a language if more than `LEAST_SHARE` of its words are among that language's `COMMONEST`.
COMMONEST = 300
LEAST_SHARE = 0.1
# Of the text's different words, only this many of the most used are looked up.
WORDS_LOOKED_UP = 2000

_NUMBERS = (*range(2, 21), *range(30, 100, 10))
_POWERS_OF_TEN = (100, 10**3, 10**6, 10**9)
_ORDINALS = range(3, 21)
_SOFT_HYPHEN = "\xad"
_ZERO_WIDTH_SPACE = "\u200b"


class Language(NamedTuple):
    """What is known of the words of a text's language."""

    code: str  # such as "en", or empty if the language is not known
    shares: Mapping[str, float]  # each word's share of running text
    numbers: frozenset[str]  # the words for numbers and months

    def zipf(self, key: str) -> float:
        """Return the log10 of a word's uses in a billion words: 7 for "the", 4 for "harbour", and 0 if unknown."""
        return math.log10(self.shares.get(key, 1e-9)) + 9


def language_of(uses: Counter[str]) -> Language:
    """Return a text's language, from how often it uses each word.

    Where wordfreq has no list, as for Thai, the text itself stands in for one.
    """
    most_used = uses.most_common(WORDS_LOOKED_UP)
    covered_uses = {}
    for code, commonest in _commonest_words().items():
        covered_uses[code] = sum(count for word, count in most_used if word in commonest)
    best_code = max(covered_uses, key=covered_uses.__getitem__)
    if covered_uses[best_code] > LEAST_SHARE * uses.total():
        return Language(best_code, wordfreq.get_frequency_dict(best_code), _number_words(best_code))

    # A word that is used once counts as rare, and one that is used ten times as common.
    shares = {word: count * count / 1e6 for word, count in uses.items()}
    thai_uses = sum(count for word, count in most_used if opens_with_thai_consonant(word))
    is_thai = thai_uses > uses.total() / 3
    return Language("", shares, _number_words("th") if is_thai else frozenset())


@cache
def _commonest_words() -> dict[str, frozenset[str]]:
    """Return the commonest words of each language. English comes first, so that it wins a tie."""
    word_lists = wordfreq.available_languages("small")
    commonest = {}
    for code in sorted(word_lists, key=lambda code: (code != "en", code)):
        words_by_frequency = chain.from_iterable(wordfreq.read_cBpack(word_lists[code]))
        commonest[code] = frozenset(islice(words_by_frequency, COMMONEST))
    return commonest


@cache
def _number_words(code: str) -> frozenset[str]:
    """Return a language's words for numbers and months, without "one", which is an article in many languages."""
    words = [_spelled_out(number, "{n,spellout}", code) for number in _NUMBERS]
    for power in _POWERS_OF_TEN:
        phrase = _spelled_out(power, "{n,spellout}", code)  # such as "one hundred"
        words.append(words_in(phrase)[-1].key)
    if code == "en":
        # English months are found by their capitals, which "may" and "march" lack.
        words += [_spelled_out(number, "{n,spellout,%spellout-ordinal}", code) for number in _ORDINALS]
    else:
        words += [_spelled_out(datetime(2000, month, 15), "{n,date,MMMM}", code) for month in range(1, 13)]
    return frozenset(words)


def _spelled_out(value: int | datetime, icu_pattern: str, code: str) -> str:
    text = MessageFormat(icu_pattern, code).format({"n": value})
    return text.replace(_SOFT_HYPHEN, "").replace(_ZERO_WIDTH_SPACE, "").casefold()
