"""Cut a text into sentences, and those into the words, names and values by which two texts are compared."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import regex
import Stemmer
import wordfreq
from anyascii import anyascii

from stagewise._grading.values import Value, values_in, with_digits
from stagewise._text.scripts import has_han, is_latin, is_unspaced
from stagewise._text.sentences import sentences_across_initials
from stagewise._text.words import WORD_PART, words_in

# A capital at the start of a sentence marks a name only if the word is rarer than this, on the Zipf scale.
RARE = 3.0
# In characters. Two such sentences and a question fit into the 512 tokens of an entailment model.
LONGEST_SENTENCE = 600

_FILLERS = """
    a an the of in on at to for from by with as and or but if then so than that this these those there here it its
    is are was were be been being am do does did have has had will would can could may might shall should must
    i me my we us our you your he him his she her they them their who whom whose what which when where why how
    s t d m re ve ll also just about into up out please
    的 了 是 在 和 与 为 由 有 我 你 他 她 它 我们 这 那 吗 呢 吧 也 都 就 把 被 能 可以 会 内 之内 以内
"""
_NEGATIONS = "not no never none nor neither cannot nobody nothing without 不 没 没有 不是 不能 未 无"
FILLERS = frozenset(_FILLERS.split())
NEGATIONS = frozenset(_NEGATIONS.split())

_CONTRACTION = regex.compile(r"(?i)\b(?:(ca)n|(wo)n|(\w+)n)['’]t\b")
_MARKUP = regex.compile(r"[*_`\p{Cf}]|(?<=[\d.,])[⁰¹²³⁴-⁹]+")
_ADDRESS = regex.compile(r"(?a)((?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\b(?:https?://|www\.)[\w./%?=&#-]*\w)")
_TITLES = frozenset(["mr", "mrs", "ms", "dr", "prof", "sir"])
_LIST_NUMBER = regex.compile(r"(?m)^ *\d\d?[.)] +(?=\S)")


class Term(NamedTuple):
    """A word, a value or a punctuation mark. `key` is a word's stem, without letter case or accents."""

    text: str
    key: str
    is_name: bool = False
    value: Value | None = None

    @property
    def is_mark(self) -> bool:
        return self.key in ",;:/&()，；、-" and self.value is None

    @property
    def is_negation(self) -> bool:
        return not self.is_name and (self.text.casefold() in NEGATIONS or self.text.startswith(("不", "没")))

    @property
    def is_content(self) -> bool:
        if self.is_mark or self.is_negation:
            return False
        return self.is_name or self.text.casefold() not in FILLERS

    @property
    def is_specific(self) -> bool:
        """Whether it is a name or a value, which no other word can stand for."""
        return self.is_name or self.value is not None

    @property
    def rarity(self) -> float:
        """How much it tells, from about 1 for a common word to 7.5 for one that is in no dictionary."""
        return max(7.5 - wordfreq.zipf_frequency(self.text, "en", "small"), 0.5)

    def is_form_of(self, other: "Term") -> bool:
        """Return whether one may be the other's initial, short form or adjective, as Rob is for Robert."""
        shorter, longer = sorted((self.text.casefold(), other.text.casefold()), key=len)
        if not (self.is_name and other.is_name and shorter.isascii()):
            return False
        is_short_form = longer.startswith(shorter[:3]) and len(shorter) <= 5 and len(longer) > len(shorter) + 1
        return is_short_form or self.is_adjective_of(other) or other.is_adjective_of(self)

    def is_adjective_of(self, name: "Term") -> bool:
        """Return whether it is made from the name as Indian is from India, and Chinese from China."""
        root = name.text.rstrip("aeoy")
        return len(root) >= 4 and self.text in (root + ending for ending in ("an", "ian", "ese", "ish"))

    def is_in(self, terms: Iterable["Term"]) -> bool:
        if self.value is None:
            return any(term.key == self.key for term in terms)
        return any(term.value is not None and term.value.equals(self.value) for term in terms)

    def could_replace(self, other: "Term") -> bool:
        """Return whether both are names, or values of one sort."""
        if self.value is not None and other.value is not None:
            return self.value.is_comparable(other.value)
        return self.is_name and other.is_name


class Sentence(NamedTuple):
    """A sentence of a question, an answer or a reply, with the terms that it is cut into."""

    text: str
    terms: tuple[Term, ...]

    @property
    def content(self) -> list[Term]:
        return [term for term in self.terms if term.is_content]

    @property
    def keys(self) -> tuple[str, ...]:
        """What is left of it without case, accents, punctuation and articles."""
        words = [term for term in self.terms if not term.is_mark]
        kept = [term.key for term in words if term.is_name or term.key not in ("a", "an", "the")]
        return tuple(kept or [term.key for term in words])

    @property
    def negations(self) -> int:
        return sum(term.is_negation for term in self.terms)


def absent(terms: Iterable[Term], others: Sequence[Term]) -> list[Term]:
    """Return the terms that are not among the others, each once."""
    keys = {term.key for term in others}
    values = [term for term in others if term.value is not None]
    distinct = {term.key: term for term in terms}.values()
    return [term for term in distinct if term.key not in keys and not (term.value and term.is_in(values))]


def mentions(text: str, phrase: str) -> bool:
    """Return whether the text holds every word and value of the phrase, whatever it says of them."""
    terms = terms_of(sentences_of(phrase))
    needed = [term for term in terms if term.is_content] or terms
    return bool(needed) and not absent(needed, terms_of(sentences_of(text)))


def terms_of(sentences: Iterable[Sentence]) -> list[Term]:
    """Return the terms of all the sentences, in order."""
    return [term for sentence in sentences for term in sentence.terms]


@lru_cache(maxsize=20_000)
def sentences_of(text: str, opens_with_name: bool = False) -> tuple[Sentence, ...]:
    """Split a text into sentences. With `opens_with_name`, a capital at its very start marks a name too."""
    sentences: list[Sentence] = []
    for sentence in _split(text):
        terms = tuple(_terms(sentence, opens_with_name and not sentences))
        if terms:
            sentences.append(Sentence(sentence, terms))
    return tuple(sentences)


def _split(text: str) -> Iterator[str]:
    """Return each sentence, and a very long one in pieces.

    An initial ends no sentence, and a list's numbers are dropped.
    """
    text = _LIST_NUMBER.sub("- ", text)
    for start, end in sentences_across_initials(text):
        yield from textwrap.wrap(text[start:end].strip(), LONGEST_SENTENCE, break_on_hyphens=False)


def _terms(sentence: str, opens_with_name: bool) -> Iterator[Term]:
    """Return the terms of a sentence. An address for e-mail or the web is one name."""
    for n, part in enumerate(_ADDRESS.split(sentence)):
        if n % 2:
            key = regex.sub(r"^(?:https?://)?(?:www\.)?", "", part.casefold())
            yield Term(part, key, is_name=True)
        else:
            yield from _words_and_values(part, opens_with_name or n > 0)


def _words_and_values(sentence: str, opens_with_name: bool) -> Iterator[Term]:
    plain = unicodedata.normalize("NFKC", _MARKUP.sub(" ", sentence))
    plain = with_digits(_CONTRACTION.sub(_spelled_out, plain))
    opening = regex.match(r"\W*", plain).end()
    doubtful_capital = -1 if opens_with_name else opening
    read_to = 0
    for start, end, values in values_in(plain):
        yield from _words(plain, read_to, start, doubtful_capital)
        for value in values:
            yield Term(plain[start:end], value.key, value=value)
        read_to = end
    yield from _words(plain, read_to, len(plain), doubtful_capital)


def _spelled_out(contraction: regex.Match) -> str:
    if contraction[1]:
        return "can not"
    if contraction[2]:
        return "will not"
    return f"{contraction[3]} not"


def _words(text: str, start: int, end: int, doubtful_capital: int) -> Iterator[Term]:
    for match in WORD_PART.finditer(text, start, end):
        word = match[0]
        if has_han(word):
            yield from _chinese_words(word)
        elif is_unspaced(word):
            yield from (Term(part.text, part.key) for part in words_in(word))
        elif word.casefold() == "cannot":
            yield from (Term("can", "can"), Term("not", "not"))
        else:
            yield Term(word, _stem(word), _is_name(word, match.start() == doubtful_capital))


def _chinese_words(text: str) -> Iterator[Term]:
    import rjieba

    for word, part_of_speech in rjieba.tag(text):
        yield Term(word, word, is_name=part_of_speech.startswith(("nr", "ns", "nt")))


def _is_name(word: str, opens_sentence: bool) -> bool:
    if not word[0].isupper() or word == "I" or (word.istitle() and word.casefold() in _TITLES):
        return False
    if word.isupper() and not opens_sentence:
        return word.casefold() not in NEGATIONS
    if word.casefold() in FILLERS or word.casefold() in NEGATIONS:
        return False
    return not opens_sentence or wordfreq.zipf_frequency(word, "en", "small") < RARE


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if not is_latin(word):
        return word.casefold()
    return _stemmer().stemWord(anyascii(word).casefold())


@cache
def _stemmer() -> Stemmer.Stemmer:
    return Stemmer.Stemmer("english")
