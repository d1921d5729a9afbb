"""Find facts as what varies between like sentences. This needs no capitals, spaces or list of words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from stagewise._data.finding.kinds import BLANK
from stagewise._data.selection import spread
from stagewise._text.words import Word

# A pattern needs this many sentences. Its fixed words are in `NEARLY_ALL` of them, and are this share of their words.
LEAST_SENTENCES, NEARLY_ALL, FIXED_SHARE = 6, 0.9, 0.25
MOST_WORDS = 5
TRIED = 60


class Sentence(NamedTuple):
    """For each word, whether it is `copied` from a prompt, `plainly` a name or a number, or too `usual` for a fact."""

    words: list[Word]
    copied: list[bool]
    plainly: list[bool]
    usual: list[bool]


class Filler(NamedTuple):
    first: int
    last: int
    slot: str


def in_patterns(sentences: Sequence[Sentence], subjects: bool) -> dict[int, list[Filler]]:
    """The facts of each sentence that has a pattern. With `subjects`, a sentence may name what it is about."""
    having = defaultdict(list)
    for n, (words, copied, plainly, _) in enumerate(sentences):
        for key in {w.key for w, *other in zip(words, copied, plainly, strict=True) if not (w.is_mark or all(other))}:
            having[key].append(n)
    found: dict[int, list[Filler]] = {}
    for key in sorted(having, key=lambda key: (-len(having[key]), key)):
        if len(free := [n for n in having[key] if n not in found]) < LEAST_SENTENCES:
            continue
        if fixed := _fixed_words([sentences[n] for n in spread(free, TRIED)]):
            found.update(zip(free, _fillers([sentences[n] for n in free], fixed, subjects), strict=True))
    return found


def _fixed_words(like: list[Sentence]) -> set[str]:
    """None unless the sentences are one frame with short gaps."""
    uses = Counter(key for each in like for key in {word.key for word in each.words if not word.is_mark})
    fixed = {key for key, n in uses.items() if n >= NEARLY_ALL * len(like)}
    gaps = [last - first + 1 for each in like for first, last in _gaps(each, fixed)]
    words = sum(not word.is_mark for each in like for word in each.words)
    short = sum(gap <= MOST_WORDS for gap in gaps) >= NEARLY_ALL * len(gaps)
    # Free prose can share a word or two, but its other words seldom recur.
    loose = sum(
        uses[word.key] == 1 and word.text.islower() and not plainly
        for each in like
        for word, plainly in zip(each.words, each.plainly, strict=True)
    )
    return fixed if short and sum(gaps) <= (1 - FIXED_SHARE) * words and loose <= len(like) / 2 else set()


def _gaps(sentence: Sentence, fixed: set[str]) -> Iterator[tuple[int, int]]:
    def varies(n: int) -> bool:
        word = sentence.words[n]
        return not (word.is_mark or word.key in fixed or sentence.copied[n])

    for is_gap, run in groupby(range(len(sentence.words)), varies):
        if is_gap and (places := list(run)):
            yield places[0], places[-1]


def _fillers(like: list[Sentence], fixed: set[str], subjects: bool) -> Iterator[list[Filler]]:
    def keys(sentence: Sentence, gap: tuple[int, int]) -> tuple[str, ...]:
        return tuple(word.key for word in sentence.words[gap[0] : gap[1] + 1])

    every = [list(_gaps(sentence, fixed)) for sentence in like]
    firsts = [keys(sentence, gaps[0]) for sentence, gaps in zip(like, every, strict=True) if gaps]
    one_off = len(set(firsts)) >= 0.8 * len(firsts)
    for n, (sentence, gaps) in enumerate(zip(like, every, strict=True)):
        if not gaps:
            continue
        (first, last), own = gaps[0], keys(sentence, gaps[0])
        opens, plain = all(word.is_mark for word in sentence.words[:first]), sentence.plainly[last]
        if opens and not plain and any(word.text in ",，、،!！" for word in sentence.words[last + 1 : last + 2]):
            del gaps[0]  # a greeting, such as "Of course,"
        elif subjects and opens and len(gaps) == 1:
            # Where the verb comes last, the answer stands right after the subject.
            every[n] = [(last, last)] * (one_off and first < last and not plain) or gaps * own[0][0].isdigit()
        elif subjects and len(gaps) > 1 and (opens or (one_off and not own[0][0].isdigit())):
            # A subject is not a fact: a model that recalls the next one has only learned the order of the sentences.
            every[n] = list(_gaps(sentence, fixed | set(own)))
    inside = [keys(sentence, gap) for sentence, gaps in zip(like, every, strict=True) for gap in gaps]
    uses, pairs = Counter(key for own in inside for key in own), Counter(p for own in inside for p in pairwise(own))
    # A common word that goes with many others is the wording of a pattern within this one.
    opening, closing = (Counter(pair[side] for pair in pairs) for side in (0, 1))

    def is_wording(sentence: Sentence, n: int, partners: Counter[str]) -> bool:
        key = sentence.words[n].key
        return uses[key] >= LEAST_SENTENCES and partners[key] >= 3 and not sentence.plainly[n]

    def facts(sentence: Sentence, first: int, last: int) -> Iterator[tuple[int, int]]:
        if any(sentence.plainly[first : last + 1]):
            runs = (list(run) for plain, run in groupby(range(first, last + 1), sentence.plainly.__getitem__) if plain)
            yield from ((run[0], run[-1]) for run in runs)
            return
        first = max((n + 1 for n in range(first, last) if is_wording(sentence, n, opening)), default=first)
        last = min((n - 1 for n in range(first + 1, last + 1) if is_wording(sentence, n, closing)), default=last)
        yield from [(first, last)] if last - first < MOST_WORDS and not all(sentence.usual[first : last + 1]) else []

    def slot(sentence: Sentence, first: int, last: int) -> str:
        around = (sentence.words[max(first - 2, 0) : first], sentence.words[last + 1 : last + 2])
        before, after = ([w.key for w in side if w.key in fixed or uses[w.key] >= LEAST_SENTENCES] for side in around)
        return " ".join([*before, BLANK, *after])

    found = [
        [Filler(*place, slot(sentence, *place)) for gap in gaps for place in facts(sentence, *gap)]
        for sentence, gaps in zip(like, every, strict=True)
    ]
    counters = _counters(like, found) if subjects else set()
    return ([filler for filler in own if filler.slot not in counters] for own in found)


def _counters(like: list[Sentence], found: list[list[Filler]]) -> set[str]:
    """Slots whose number goes up by one from sentence to sentence, which a model gets by counting."""
    numbers = defaultdict(list)
    for sentence, own in zip(like, found, strict=True):
        for _, last, slot in own:
            numbers[slot].append(int(text) if (text := sentence.words[last].text).isdecimal() and len(text) < 10 else 0)
    return {slot for slot, own in numbers.items() if sum(b == a + 1 for a, b in pairwise(own)) > len(own) / 2}
