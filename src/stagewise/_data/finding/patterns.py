"""Find facts as what varies between like sentences. This needs no capitals, spaces or list of words.

A *pattern* is a set of fixed words that many sentences share. Its *gaps* are the runs of other words in each of them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from stagewise._data.finding.templates import BLANK
from stagewise._data.selection import evenly_spaced
from stagewise._text.words import Word

# A pattern needs this many sentences. Its fixed words are in `NEARLY_ALL` of them, and are this share of their words.
LEAST_SENTENCES = 6
NEARLY_ALL = 0.9
FIXED_SHARE = 0.25
# The most words in a fact, and in nearly all of a pattern's gaps.
MOST_WORDS = 5
# A pattern's fixed words are found from at most this many of its sentences.
SAMPLE_SIZE = 60
# The first gaps of a pattern's sentences are one-off, as subjects are, if this share of them differ.
ONE_OFF_SHARE = 0.8
# A common word in the gaps is wording if it goes with this many different words.
LEAST_PARTNERS = 3
LONGEST_COUNTER = 9  # in digits

_AFTER_GREETING = frozenset(",，、،!！")

WordRange = tuple[int, int]  # the places of the first and the last of some words that follow one another


class Sentence(NamedTuple):
    """A sentence's words and punctuation marks, with three flags for each."""

    words: list[Word]
    is_copied: list[bool]  # from the prompt
    is_specific: list[bool]  # it is plainly a name or a number
    is_common: list[bool]  # too much so to be a fact


class Filler(NamedTuple):
    """The places of a fact's first and last word in its sentence, and the name of its slot if it has one."""

    first: int
    last: int
    slot: str


def find_in_patterns(sentences: Sequence[Sentence], names_subjects: bool) -> dict[int, list[Filler]]:
    """Return the facts of each sentence that has a pattern, by its place.

    With `names_subjects`, a sentence may name what it is about, and that is no fact.
    """
    places_by_key = _places_by_key(sentences)
    commonest_first = sorted(places_by_key, key=lambda key: (-len(places_by_key[key]), key))
    facts_by_place: dict[int, list[Filler]] = {}
    for key in commonest_first:
        places = [place for place in places_by_key[key] if place not in facts_by_place]
        if len(places) < LEAST_SENTENCES:
            continue
        fixed = _fixed_words([sentences[place] for place in evenly_spaced(places, SAMPLE_SIZE)])
        if fixed:
            facts = _facts_in_pattern([sentences[place] for place in places], fixed, names_subjects)
            facts_by_place.update(zip(places, facts, strict=True))
    return facts_by_place


def _places_by_key(sentences: Sequence[Sentence]) -> dict[str, list[int]]:
    """List the sentences that have each word. A name or a number that is copied from the prompt does not count."""
    places = defaultdict(list)
    for place, sentence in enumerate(sentences):
        keys = set()
        for word, is_copied, is_specific in zip(sentence.words, sentence.is_copied, sentence.is_specific, strict=True):
            if not word.is_mark and not (is_copied and is_specific):
                keys.add(word.key)
        for key in keys:
            places[key].append(place)
    return places


def _fixed_words(sentences: list[Sentence]) -> set[str]:
    """Return the words that nearly all the sentences have, or none unless they are one frame with short gaps."""
    sentences_by_key: Counter[str] = Counter()
    word_count = 0
    for sentence in sentences:
        keys = [word.key for word in sentence.words if not word.is_mark]
        sentences_by_key.update(set(keys))
        word_count += len(keys)
    fixed = {key for key, count in sentences_by_key.items() if count >= NEARLY_ALL * len(sentences)}

    gap_lengths = [last - first + 1 for sentence in sentences for first, last in _gaps(sentence, fixed)]
    short_gaps = sum(length <= MOST_WORDS for length in gap_lengths)
    if short_gaps < NEARLY_ALL * len(gap_lengths) or sum(gap_lengths) > (1 - FIXED_SHARE) * word_count:
        return set()
    if _is_free_prose(sentences, sentences_by_key):
        return set()
    return fixed


def _is_free_prose(sentences: list[Sentence], sentences_by_key: Counter[str]) -> bool:
    """Tell whether the sentences are free prose, which can share a word or two, but whose other words seldom recur."""
    one_off_words = 0
    for sentence in sentences:
        for word, is_specific in zip(sentence.words, sentence.is_specific, strict=True):
            if sentences_by_key[word.key] == 1 and word.text.islower() and not is_specific:
                one_off_words += 1
    return one_off_words > len(sentences) / 2


def _gaps(sentence: Sentence, fixed: set[str]) -> list[WordRange]:
    """Return the runs of words that are neither fixed nor copied. A punctuation mark ends a run."""
    varies = [
        not (is_copied or word.key in fixed or word.is_mark)
        for word, is_copied in zip(sentence.words, sentence.is_copied, strict=True)
    ]
    return _true_ranges(varies)


def _true_ranges(flags: Sequence[bool], first_place: int = 0) -> list[WordRange]:
    """Return each run of true flags. The flags are numbered from `first_place`."""
    runs = []
    start = None
    for place, flag in enumerate([*flags, False], first_place):
        if flag and start is None:
            start = place
        elif not flag and start is not None:
            runs.append((start, place - 1))
            start = None
    return runs


def _keys(sentence: Sentence, run: WordRange) -> tuple[str, ...]:
    first, last = run
    return tuple(word.key for word in sentence.words[first : last + 1])


def _facts_in_pattern(sentences: list[Sentence], fixed: set[str], names_subjects: bool) -> list[list[Filler]]:
    """Return the facts of each sentence of one pattern."""
    gaps_by_sentence = _gaps_with_facts(sentences, fixed, names_subjects)
    pattern = _Pattern(fixed, sentences, gaps_by_sentence)
    facts_by_sentence = []
    for sentence, gaps in zip(sentences, gaps_by_sentence, strict=True):
        facts_by_sentence.append(list(pattern.facts_in(sentence, gaps)))
    if not names_subjects:
        return facts_by_sentence

    counters = _counter_slots(sentences, facts_by_sentence)
    for facts in facts_by_sentence:
        facts[:] = [fact for fact in facts if fact.slot not in counters]
    return facts_by_sentence


def _gaps_with_facts(sentences: list[Sentence], fixed: set[str], names_subjects: bool) -> list[list[WordRange]]:
    """Return each sentence's gaps, without a greeting or a subject."""
    all_gaps = [_gaps(sentence, fixed) for sentence in sentences]
    first_gaps = [_keys(sentence, gaps[0]) for sentence, gaps in zip(sentences, all_gaps, strict=True) if gaps]
    first_is_one_off = len(set(first_gaps)) >= ONE_OFF_SHARE * len(first_gaps)

    kept = []
    for sentence, gaps in zip(sentences, all_gaps, strict=True):
        if gaps and _is_greeting(sentence, gaps[0]):
            kept.append(gaps[1:])
        elif gaps and names_subjects:
            kept.append(_without_subject(sentence, gaps, fixed, first_is_one_off))
        else:
            kept.append(gaps)
    return kept


def _is_first_word(sentence: Sentence, place: int) -> bool:
    return all(word.is_mark for word in sentence.words[:place])


def _is_greeting(sentence: Sentence, gap: WordRange) -> bool:
    """Tell whether a gap is an opening such as "Of course,"."""
    first, last = gap
    if sentence.is_specific[last] or not _is_first_word(sentence, first):
        return False
    return last + 1 < len(sentence.words) and sentence.words[last + 1].text in _AFTER_GREETING


def _without_subject(
    sentence: Sentence, gaps: list[WordRange], fixed: set[str], first_is_one_off: bool
) -> list[WordRange]:
    """Return a sentence's gaps without the first, if that is its subject.

    A subject is not a fact: a model that recalls the next one has only learned the order of the sentences.
    """
    first, last = gaps[0]
    keys = _keys(sentence, gaps[0])
    opens_sentence = _is_first_word(sentence, first)
    is_number = keys[0][0].isdigit()
    if len(gaps) > 1:
        is_subject = opens_sentence or (first_is_one_off and not is_number)
        return _gaps(sentence, fixed | set(keys)) if is_subject else gaps

    if not opens_sentence:
        return gaps
    if first_is_one_off and first < last and not sentence.is_specific[last]:
        # Where the verb comes last, the answer stands right after the subject.
        return [(last, last)]
    return gaps if is_number else []


class _Pattern:
    """A pattern's fixed words, with counts of the words in its gaps, by which it tells facts from further wording."""

    def __init__(self, fixed: set[str], sentences: list[Sentence], gaps_by_sentence: list[list[WordRange]]) -> None:
        gap_keys = []
        for sentence, gaps in zip(sentences, gaps_by_sentence, strict=True):
            gap_keys += [_keys(sentence, gap) for gap in gaps]
        distinct_pairs = set(chain.from_iterable(map(pairwise, gap_keys)))
        self._fixed = fixed
        self._uses = Counter(chain.from_iterable(gap_keys))
        # How many different words come after each word, and how many before it.
        self._successors = Counter(left for left, _ in distinct_pairs)
        self._predecessors = Counter(right for _, right in distinct_pairs)

    def facts_in(self, sentence: Sentence, gaps: list[WordRange]) -> Iterator[Filler]:
        """Yield the facts in these gaps of one of the pattern's sentences."""
        for gap in gaps:
            for first, last in self._fact_ranges(sentence, gap):
                yield Filler(first, last, self._slot(sentence, first, last))

    def _fact_ranges(self, sentence: Sentence, gap: WordRange) -> list[WordRange]:
        """Return a gap's names and numbers.

        If it has none, trim the template's words from both ends, and return the rest if that is short and specific.
        """
        first, last = gap
        names_and_numbers = _true_ranges(sentence.is_specific[first : last + 1], first)
        if names_and_numbers:
            return names_and_numbers

        opening = [place for place in range(first, last) if self._is_wording(sentence.words[place], self._successors)]
        if opening:
            first = opening[-1] + 1
        after_first = range(first + 1, last + 1)
        closing = [place for place in after_first if self._is_wording(sentence.words[place], self._predecessors)]
        if closing:
            last = closing[0] - 1
        if last - first + 1 > MOST_WORDS or all(sentence.is_common[first : last + 1]):
            return []
        return [(first, last)]

    def _is_wording(self, word: Word, partners: Counter[str]) -> bool:
        """Tell whether a word is common and goes with many others, as does the wording of a pattern within this one."""
        return self._uses[word.key] >= LEAST_SENTENCES and partners[word.key] >= LEAST_PARTNERS

    def _slot(self, sentence: Sentence, first: int, last: int) -> str:
        """Name a fact's slot by the two words before it and the one after, as far as those recur."""
        before = self._recurring_keys(sentence.words[max(first - 2, 0) : first])
        after = self._recurring_keys(sentence.words[last + 1 : last + 2])
        return " ".join([*before, BLANK, *after])

    def _recurring_keys(self, words: list[Word]) -> list[str]:
        return [word.key for word in words if word.key in self._fixed or self._uses[word.key] >= LEAST_SENTENCES]


def _counter_slots(sentences: list[Sentence], facts_by_sentence: list[list[Filler]]) -> set[str]:
    """Return the slots whose number goes up by one from sentence to sentence, which a model gets by counting."""
    numbers_by_slot = defaultdict(list)
    for sentence, facts in zip(sentences, facts_by_sentence, strict=True):
        for fact in facts:
            text = sentence.words[fact.last].text
            is_number = text.isdecimal() and len(text) <= LONGEST_COUNTER
            numbers_by_slot[fact.slot].append(int(text) if is_number else 0)

    counters = set()
    for slot, numbers in numbers_by_slot.items():
        steps_of_one = sum(later == earlier + 1 for earlier, later in pairwise(numbers))
        if steps_of_one > len(numbers) / 2:
            counters.add(slot)
    return counters
