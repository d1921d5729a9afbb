"""Whether a free reply states a fact, and no rival answer of its kind. docs/method.md gives the rules."""

import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import regex

from stagewise._data.corpus import Fact

# The reply has the fact; the fact and a rival; only a rival; or no answer of the kind.
RECALLED, HEDGED, OTHER, NONE = "recalled", "hedged", "other", "none"
Words = tuple[str, ...]

_NUMBER = r"(?:(?<![\w)])-)?(?:\d{1,3}(?: \d{3})+(?!\d)|\d+)(?:[.,:]\d+)*"
# Scripts that are written without spaces go by character.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]"
_WORD = regex.compile(rf"(?V1){_NUMBER}|{_UNSPACED}|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+")
_WORD_OR_MARK = regex.compile(rf"(?V1){_UNSPACED}|[\w--{_UNSPACED}]+|\S")
_GROUPED = r"\d{1,3}(?:[, ]\d{3})+|\d{1,3}(?:\.\d{3}){2,}|\d{1,3}\.\d{3}(?=,)"
_DECIMAL = regex.compile(rf"(-?)({_GROUPED}|\d+)(?:[.,](\d+))?")
_MEANINGFUL = regex.compile(r"[\p{S}#%]")
_SENTENCE_END = regex.compile(r"(?<=\w{3}\W?[.!?])\s|(?<=\d[.!?])\s|(?<=[。！？])")
_THOUGHT = regex.compile(r"(?s)^.*</think>|<think>.*")  # a template may have opened it
_SPELLED = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"
)
_DIGITS = dict(zip(_SPELLED.split(), map(str, [*range(20), *range(20, 100, 10)]), strict=True))
_VALUE = rf"(?P<number>{_NUMBER}|\b(?:{'|'.join(_DIGITS)})\b)"
_UNIT = r"(?:second|minute|hour|day|week|month|year|lb|oz|mile|[kmc]?m|[km]?g|m?l|[kmgt]b)s?\b|[ap]\.?m\b"
_AMOUNT = regex.compile(rf"(?i)(?P<sign>\p{{Sc}}) ?{_VALUE}|{_VALUE} ?(?:(?P<sign>[\p{{Sc}}%])|(?P<unit>{_UNIT}))")


def _number(text: str) -> str:
    """1,200.50, 1 200,5 and 1200.5 are one number. Zeros that open a code, as in 007, are kept."""
    if not (match := _DECIMAL.fullmatch(text)):
        return text
    whole, fraction = regex.sub(r"\D", "", match[2]), (match[3] or "").rstrip("0")
    return match[1] + (str(int(whole)) if len(whole) <= 2 else whole) + (f".{fraction}" if fraction else "")


def plain_words(text: str) -> list[tuple[str, str]]:
    """Each word without its letter case or number format, and as it is written. Punctuation is dropped."""
    words: list[tuple[str, str]] = []
    for written in _WORD.findall(unicodedata.normalize("NFKC", text).replace("−", "-")):
        word = _number(written) if written[-1].isdecimal() else _DIGITS.get(written.casefold(), written.casefold())
        tens = words and words[-1][1].casefold().endswith("ty") and words[-1][0].isdecimal()
        if tens and written.isalpha() and len(word) == 1 and word.isdecimal():  # twenty-one
            word = words.pop()[0][0] + word
        words.append((word, written))
    return words


def _without_other_units(reply: str, true: str) -> str:
    """€850 does not state $850, nor "two days" two years. A number that comes with no unit is let be."""

    def unit(amount: regex.Match) -> str:
        return amount["sign"] or (amount["unit"] or "").casefold().replace(".", "").removesuffix("s")

    def number(amount: regex.Match) -> str:
        return plain_words(amount["number"])[0][0]

    right = {(number(amount), unit(amount)) for amount in _AMOUNT.finditer(true)}
    if not (numbers := {own for own, _ in right}):
        return reply
    return _AMOUNT.sub(lambda a: "…" if number(a) in numbers and (number(a), unit(a)) not in right else a[0], reply)


class _Mention(NamedTuple):
    answer: Words
    echoed: bool  # the prompt has it beside the same word


class Grader:
    """Grades the replies to one kind's facts."""

    def __init__(self, answers: Iterable[str]) -> None:
        answers, self._exact = list(answers), False
        marks = {(self._key(answer), "".join(_MEANINGFUL.findall(answer))) for answer in answers}
        keys = {key for key, _ in marks}
        # Answers such as C, C++ and C#, or $5 and €5, differ only in what is usually forgiven.
        self._exact = () in keys or len(keys) < len(marks)
        self._spellings = {self._key(answer): answer for answer in answers}
        self._lengths = sorted(set(map(len, self._spellings)), reverse=True)

    def _words(self, text: str) -> list[tuple[str, str]]:
        return [(word, word) for word in _WORD_OR_MARK.findall(text)] if self._exact else plain_words(text)

    def _key(self, text: str) -> Words:
        return tuple(word for word, _ in self._words(text))

    def _mentions(self, text: str, fact: Fact) -> list[Words]:
        """The answers in a text, in order and longest first. Those that only repeat the prompt yield to any other."""
        found, spelled = [], self._words(text)
        words, prompt, subject = tuple(word for word, _ in spelled), self._key(fact.prompt), self._key(fact.subject)
        pairs, at = set(pairwise(prompt)), 0
        while at < len(words):
            key = next((words[at : at + n] for n in self._lengths if words[at : at + n] in self._spellings), ())
            if len(subject) > len(key) and words[at : at + len(subject)] == subject:
                at += len(subject)
                continue
            end, written = at + max(len(key), 1), self._spellings.get(key, "")
            # "A" and "In" are answers only as they are written, or as the first or last word.
            ordinary = len(written) <= 2 and written.isascii() and written.isalpha() and spelled[at][1] != written
            if key and not (ordinary and 0 < at < len(words) - 1):
                found.append(_Mention(key, bool(pairs & {words[max(at - 1, 0) : at + 1], words[end - 1 : end + 1]})))
            at = end
        return [m.answer for m in found if not m.echoed] or [m.answer for m in found]

    def __call__(self, fact: Fact, reply: str, ended: bool = True) -> str:
        """A reply that has not `ended` by itself is read up to the first sentence with an answer in it."""
        reply, right = _THOUGHT.sub("", reply), set(map(self._key, fact.answers))
        lead, tail = (fact.reply or ("", ""))[:2]
        reply = _without_other_units(reply, " ".join(lead[-3:] + answer + tail[:12] for answer in fact.answers))
        before, after = (self._mentions(part, fact) for part in (lead, tail))
        if not ended and not before:
            reply = next((part for part in _SENTENCE_END.split(reply) if self._mentions(part, fact)), reply)
        said = self._mentions(reply, fact)
        # Where the true reply has several answers of the kind, as in "born in X and works in Y", each has its place.
        if (before or after) and len(said) == len(before) + 1 + len(after):
            return RECALLED if said[len(before)] in right else OTHER
        rivals = set(said) - right - {*before, *after}
        if right.intersection(said):
            return HEDGED if rivals else RECALLED
        return OTHER if rivals else NONE
