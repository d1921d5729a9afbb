"""Join the specific words of a sentence that has no pattern into facts: whole names, dates and amounts."""

from collections.abc import Iterator
from itertools import groupby

from stagewise._data.finding.patterns import Filler, Sentence, WordRange
from stagewise._text.names import PARTICLES
from stagewise._text.words import Word

# A longer run is cut into several facts.
MOST_WORDS = 8
# This many words with capitals, with nothing but small words between them, are the title of something.
TITLE_WORDS = 7
DAY_DIGITS = 2
YEAR_DIGITS = 4
LONGEST_ABBREVIATION = 2  # in letters, as "St" is

_TITLE_JOINERS = frozenset(["a", "and", "for", "in", "of", "on", "or", "the", "to", "with"])
_AFTER_TITLE = frozenset(",;\n")
_NAME_JOINERS = frozenset("·•・&–-") | PARTICLES
# What belongs to the number before it.
_UNITS = frozenset(["年", "月", "日", "%", "mm", "cm", "km", "mg", "kg", "ml", "ft", "mi", "lb", "oz", "mph"])


def names_and_numbers(sentence: Sentence) -> list[Filler]:
    """Return the facts of a sentence that has no pattern. A long title is none, nor is what the prompt has."""
    words = sentence.words
    in_titles = _places_in_titles(words)
    marked = []
    for place, is_specific in enumerate(sentence.is_specific):
        marked.append((is_specific and place not in in_titles) or _is_unit(words, place))

    facts = []
    for first, last in _runs(words, marked):
        if not all(sentence.is_copied[first : last + 1]):
            facts.append(Filler(first, last, slot=""))
    return facts


def _places_in_titles(words: list[Word]) -> set[int]:
    """Collect the places of the words in any long title, such as that of a law or a linked page."""
    in_titles: set[int] = set()
    for may_be_title, stretch in groupby(range(len(words)), lambda place: _may_be_in_title(words[place].text)):
        places = list(stretch)
        if may_be_title and sum(words[place].text.istitle() for place in places) >= TITLE_WORDS:
            in_titles.update(places)
    return in_titles


def _may_be_in_title(word: str) -> bool:
    return word in _TITLE_JOINERS or not (word.islower() or word in _AFTER_TITLE)


def _is_unit(words: list[Word], place: int) -> bool:
    return place > 0 and words[place].text in _UNITS and words[place - 1].text[-1].isdigit()


def _runs(words: list[Word], marked: list[bool]) -> Iterator[WordRange]:
    """Yield the runs of marked words, also across the small word in "Rio de Janeiro" or the comma in a date."""
    for places in _stretches(words, marked):
        for start in range(0, len(places), MOST_WORDS):
            piece = [place for place in places[start : start + MOST_WORDS] if marked[place]]
            if piece:
                yield piece[0], piece[-1]


def _stretches(words: list[Word], marked: list[bool]) -> list[list[int]]:
    """Group the places of the marked words that belong together, with those of the words that join them."""
    stretches: list[list[int]] = []
    is_open = False
    for place in range(len(words)):
        if not marked[place] and not _joins_marked_words(words, marked, place):
            is_open = False
            continue
        if not is_open or _starts_another_fact(words, marked, place):
            stretches.append([])
        stretches[-1].append(place)
        is_open = True
    return stretches


def _joins_marked_words(words: list[Word], marked: list[bool], place: int) -> bool:
    """Tell whether an unmarked word or punctuation mark lies inside a name or a date."""
    if _is_of_the_in_name(words, marked, place) or _is_of_the_in_name(words, marked, place - 1):
        return True
    if not (0 < place < len(words) - 1 and marked[place - 1] and marked[place + 1]):
        return False
    before = words[place - 1].text
    joiner = words[place].text
    after = words[place + 1].text
    if joiner == ",":  # as in "March 3, 1987"
        has_month = place > 1 and marked[place - 2]
        is_day = before.isdigit() and len(before) <= DAY_DIGITS
        return has_month and is_day and after.isdigit()
    if joiner == ".":
        return len(before) <= LONGEST_ABBREVIATION and before.istitle()
    return joiner in _NAME_JOINERS


def _is_of_the_in_name(words: list[Word], marked: list[bool], place: int) -> bool:
    """Tell whether "of the" starts at this place between two names, as in "Curse of the Daleks"."""
    if not 0 < place < len(words) - 2 or words[place].text != "of" or words[place + 1].text != "the":
        return False
    return all(marked[side] and words[side].text.istitle() for side in (place - 1, place + 2))


def _starts_another_fact(words: list[Word], marked: list[bool], place: int) -> bool:
    """Tell whether this word and the one before merely stand side by side, as in "four Danish" or "1891 Scottish"."""
    if not (marked[place - 1] and marked[place]):
        return False
    before = words[place - 1].text
    word = words[place].text
    if word.istitle():
        is_year = before.isdigit() and len(before) == YEAR_DIGITS
        return is_year or _is_lowercase_word(before)
    return before.istitle() and _is_lowercase_word(word)


def _is_lowercase_word(text: str) -> bool:
    return text.islower() and text.isalpha()
