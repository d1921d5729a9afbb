"""Tell which words of a sentence are plainly names or numbers, by their capitals, digits and rarity."""

from collections import Counter
from collections.abc import Sequence

import regex

from stagewise._text.language import Language
from stagewise._text.words import Word

# These four are on the Zipf scale. A word above the first is a function word.
FUNCTION_WORD = 6.0
# Above this, a word is too common to be a fact, or to be a name on the strength of its capital alone.
VERY_COMMON = 6.5
# A word that opens a sentence is a name if it is below the first, or below the second and before another capital.
RARE = 3.5
UNCOMMON = 5.3
# A word opens its sentence if so many tokens before it are all punctuation marks.
LOOK_BACK = 4

_NUMBER_OR_ADDRESS = regex.compile(r"\d|\w@\w")
_BEFORE_CAPITAL = frozenset(':|"“\n')
_GERMAN_POLITE_PRONOUN = regex.compile(r"Sie|Ihnen|Ihr(?:e[mnrs]?)?")
_BEFORE_GERMAN_PLACE = frozenset(["in", "aus", "nach"])


class SpecificWords:
    """Tells names and numbers from other words, given all the sentences of a text.

    In a text that `is_caseless`, a word in ASCII is a name even without a capital.
    """

    def __init__(self, language: Language, sentences: Sequence[list[Word]], is_caseless: bool) -> None:
        self._language = language
        self._is_caseless = is_caseless
        # The uses of each spelling, but for those whose capital their place in the sentence explains.
        self._spellings: Counter[str] = Counter()
        for words in sentences:
            for place, word in enumerate(words):
                if word.text.islower() or not _needs_capital(words, place):
                    self._spellings[word.text] += 1

    def flags(self, words: list[Word]) -> list[bool]:
        """Tell which words are numbers, email addresses, or names that a capital shows."""
        return [
            not word.is_mark and (self._is_value(word) or self._is_name(words, place))
            for place, word in enumerate(words)
        ]

    def _is_value(self, word: Word) -> bool:
        """Tell whether a word is a number, a month or an email address. "twenty-one" is known by its first part."""
        first_part, _, _ = word.key.partition("-")
        return bool(_NUMBER_OR_ADDRESS.search(word.text)) or first_part in self._language.numbers

    def _is_name(self, words: list[Word], place: int) -> bool:
        text = words[place].text
        if text == text.lower():
            return self._is_caseless and text.isascii()
        has_inner_capitals = not text.istitle() and text != text.capitalize()
        if has_inner_capitals:
            return True
        if _needs_capital(words, place):
            return self._is_opening_name(words, place)
        return self._is_inner_name(words, place)

    def _is_opening_name(self, words: list[Word], place: int) -> bool:
        """Tell whether a word that would have a capital anyway is a name."""
        word = words[place]
        zipf = self._language.zipf(word.key)
        if zipf >= FUNCTION_WORD:
            return False
        lowercase_uses = self._spellings[word.text.lower()]
        if self._spellings[word.text] > lowercase_uses:
            return True
        singular_zipf = self._language.zipf(word.key.removesuffix("s"))
        if not lowercase_uses and max(zipf, singular_zipf) < RARE:
            return True
        return _is_before_capital(words, place) and zipf < UNCOMMON

    def _is_inner_name(self, words: list[Word], place: int) -> bool:
        """Tell whether a word with a capital inside its sentence is a name."""
        word = words[place]
        before = words[place - 1]
        if self._language.code == "de":  # which gives every noun a capital, but most of them an article
            if any(_GERMAN_POLITE_PRONOUN.fullmatch(near.text) for near in words[place - 1 : place + 2]):
                return False
            return self._is_beside_name(words, place) or before.key in _BEFORE_GERMAN_PLACE
        if word.key == "i":  # as in "World War I"
            ends_clause = place + 1 == len(words) or words[place + 1].is_mark
            return before.text.istitle() and not _needs_capital(words, place - 1) and ends_clause
        if self._language.zipf(word.key) < VERY_COMMON:
            return True
        return self._is_beside_name(words, place) and before.text[-1].isalpha()

    def _is_beside_name(self, words: list[Word], place: int) -> bool:
        """Tell whether a neighbour has a capital. That of the sentence's first word counts only if it is a name."""
        if _is_before_capital(words, place):
            return True
        if not words[place - 1].text[0].isupper():
            return False
        return place > 1 or self._is_name(words, 0)


def _needs_capital(words: list[Word], place: int) -> bool:
    """Tell whether the word would have a capital even if it were no name."""
    if all(word.is_mark for word in words[max(place - LOOK_BACK, 0) : place]):
        return True
    return words[place - 1].text in _BEFORE_CAPITAL


def _is_before_capital(words: list[Word], place: int) -> bool:
    return place + 1 < len(words) and words[place + 1].text[0].isupper()
