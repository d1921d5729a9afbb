"""Find the facts in prose of any language: spans that a reader could not guess.

Where many sentences share a pattern, its gaps are the facts. Elsewhere they are names, numbers, dates and rare terms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, islice

import regex
import rjieba

from stagewise._data.language import Language, language_of
from stagewise._data.patterns import Sentence, in_patterns
from stagewise._data.spans import PARTICLES, Span
from stagewise._data.words import Word, is_caseless, is_unspaced, sentences_in, words_in

# Rare words are marked only while all the marks cover no more than this share of the words.
MOST_MARKED = 0.24
# On the Zipf scale: what is rare where capitals show the names, what is where they do not, and a function word.
RARE, RARE_CASELESS, FUNCTION_WORD = 2.8, 5.0, 6.0
MOST_WORDS = 8
_HAS_DIGIT = regex.compile(r"\d")
# jieba's tags for people, places, organisations, other names and numerals.
_NAMED = ("nr", "ns", "nt", "nz", "m")
# Code, addresses of links, HTML tags and the numbers of a list hold no facts.
_NOT_PROSE = regex.compile(
    r"(?m)^ *(```|~~~)(?s:.*?)(?:^ *\1|\Z)|(?<=\n\n|\A)(?: {4}(?! *(?:[-*+]|\d+\.) ).*\n?)+|<!--(?s:.*?)(?:-->|\Z)"
    r"|\]\([^)\n]*\)|\]\[[^]\n]*\]|^ *\[[^]\n]+\]: .*|\[\^?\d+\]|</?\w[^<>\n]{0,200}>|^ *\d{1,2}[.)] "
)
# Japanese endings and particles, and Korean verbs.
_GRAMMAR = regex.compile(r"\p{Hiragana}+|\p{Hangul}+[다요오]")
_GERMAN_PRONOUN = regex.compile(r"Sie|Ihnen|Ihr(?:e[mnrs]?)?")
_JOINERS, _UNITS = frozenset("·•・&–-"), frozenset("年月日%")


def find_in_prose(texts: Sequence[tuple[str, str]], subjects: bool) -> list[list[Span]]:
    """The facts in each (earlier text, text). A span's slot is empty unless it lies in a pattern.

    With `subjects` the texts are passages, which name their own subjects. Otherwise they are replies, in which nothing
    that the earlier text has is a fact.
    """
    parsed = [(n, words) for n, (_, text) in enumerate(texts) for words in _sentences(text)]
    every = [word for _, words in parsed for word in words if not word.is_mark]
    language = language_of(Counter(word.key for word in every if word.text[0].isalpha()))
    marker = _Marker(language, [words for _, words in parsed], is_caseless(" ".join(w.text for w in every[:20_000])))
    sentences = []
    for n, words in parsed:
        words, earlier = _with_names_joined(words, language), texts[n][0].casefold()
        copied = [False] * len(words) if subjects else _copied(words, earlier)
        usual = [bool(language.code) and language.zipf(w.key) > FUNCTION_WORD + 0.5 * (len(w.key) > 1) for w in words]
        sentences.append(Sentence(words, copied, marker.plain(words), usual))
    patterned = in_patterns(sentences, subjects)
    if language.code == "zh":
        sentences = [each if n in patterned else _with_chinese_names(each) for n, each in enumerate(sentences)]
    rare = marker.rare([sentence for n, sentence in enumerate(sentences) if n not in patterned])
    found: list[list[Span]] = [[] for _ in texts]
    for i, ((n, _), (words, copied, plainly, _)) in enumerate(zip(parsed, sentences, strict=True)):
        marked = [plain or word.key in rare for word, plain in zip(words, plainly, strict=True)]
        free = ((*run, "") for run in _runs(words, marked) if not all(copied[run[0] : run[1] + 1]))
        found[n] += [Span(words[first].start, words[last].end, slot) for first, last, slot in patterned.get(i, free)]
    return found


def _sentences(text: str) -> Iterator[list[Word]]:
    prose = _NOT_PROSE.sub(lambda match: regex.sub(r".", " ", match[0]), text)
    return (
        own for own in (words_in(prose, *place) for place in sentences_in(prose)) if not all(w.is_mark for w in own)
    )


def _with_names_joined(words: list[Word], language: Language) -> list[Word]:
    """A Chinese name that the dictionary lacks comes as single characters, which are put together again."""
    if language.code not in ("zh", "ja", ""):
        return words
    joined: list[Word] = []
    loose = False
    for word in words:
        single = "一" <= word.text <= "鿿" and len(word.text) == 1 and language.zipf(word.key) < FUNCTION_WORD
        if single and loose and joined[-1].end == word.start:
            text = joined[-1].text + word.text
            joined[-1] = Word(joined[-1].start, word.end, text, text)
        else:
            loose = single and not (joined and joined[-1].text[-1].isdigit())
            joined.append(word)
    return joined


def _with_chinese_names(sentence: Sentence) -> Sentence:
    tagged = rjieba.tag("".join(word.text for word in sentence.words))
    named = iter(
        [tag.startswith(_NAMED) and len(text) > 1 and text[0] not in "一许几多很" for text, tag in tagged for _ in text]
    )
    found = [2 * sum(islice(named, len(word.text))) > len(word.text) for word in sentence.words]
    return sentence._replace(plainly=[any(both) for both in zip(sentence.plainly, found, strict=True)])


def _copied(words: list[Word], prompt: str) -> list[bool]:
    said = {word.key for word in words_in(prompt)}
    return [w.key in said or (len(w.key) > 1 and bool(is_unspaced(w.key)) and w.key in prompt) for w in words]


def _opens(words: list[Word], n: int) -> bool:
    """Whether the word would have a capital even if it were no name."""
    return all(word.is_mark for word in words[max(n - 4, 0) : n]) or words[n - 1].text in ':|"“'


class _Marker:
    def __init__(self, language: Language, sentences: list[list[Word]], caseless: bool) -> None:
        self.language, self.caseless = language, caseless
        self.inside = Counter(
            w.text for words in sentences for n, w in enumerate(words) if w.text.islower() or not _opens(words, n)
        )

    def plain(self, words: list[Word]) -> list[bool]:
        """Numbers, and names that a capital shows."""
        return [not word.is_mark and (self._is_number(word) or self._is_name(words, n)) for n, word in enumerate(words)]

    def _is_number(self, word: Word) -> bool:
        return bool(_HAS_DIGIT.search(word.text)) or word.key.partition("-")[0] in self.language.numbers

    def _is_name(self, words: list[Word], n: int) -> bool:
        (_, _, text, key), zipf = words[n], self.language.zipf(words[n].key)
        if text == text.lower():
            return self.caseless and text.isascii()
        if not text.istitle():
            return True
        after = [word.text[0].isupper() for word in words[n + 1 : n + 2]]
        if _opens(words, n):
            lower = self.inside[text.lower()]
            unusual = not lower and max(zipf, self.language.zipf(key[:-1]) * (key[-1] == "s")) < 3.5
            return zipf < FUNCTION_WORD and (self.inside[text] > lower or unusual or (any(after) and zipf < 5.3))
        before = words[n - 1]
        beside = any(after) or (before.text[0].isupper() and (n > 1 or self._is_name(words, 0)))
        if self.language.code == "de":  # which gives every noun a capital, but most of them an article
            polite = any(_GERMAN_PRONOUN.fullmatch(word.text) for word in words[n - 1 : n + 2])
            return not polite and (beside or before.key in ("in", "aus", "nach"))
        return key != "i" and (zipf < 6.5 or (beside and before.text[-1].isalpha()))

    def rare(self, sentences: list[Sentence]) -> set[str]:
        """The rarest words of these sentences, as far as there is room for them."""

        def size(word: Word) -> int:
            return 0 if word.is_mark else len(word.text) if is_unspaced(word.text) else 1

        room, sizes, limits = 0.0, Counter[str](), {}
        for words, _, plainly, _ in sentences:
            for word, plain in zip(words, plainly, strict=True):
                room += size(word) * (MOST_MARKED - plain)
                if not (plain or word.is_mark or _GRAMMAR.fullmatch(word.text)):
                    sizes[word.key] += size(word)
                    noun = self.language.code == "de" and word.text.istitle()
                    limits[word.key] = RARE_CASELESS if self.caseless or noun else RARE

        def usualness(key: str) -> float:
            zipf = self.language.zipf
            # A word that the list lacks may be a usual one, with a particle before or after it.
            stems = [key[1:], key[:-1], key[:-2]] if self.caseless and not (zipf(key) or is_unspaced(key)) else []
            return (
                max(zipf(key), min(map(zipf, key.split("-"))), *(zipf(s) for s in stems if len(s.encode()) > 5))
                - limits[key]
            )

        chosen = set()
        for key in sorted(sizes, key=lambda key: (usualness(key), -len(key), key)):
            if usualness(key) >= 0 or (room := room - sizes[key]) < 0:
                break
            chosen.add(key)
        return chosen


def _runs(words: list[Word], marked: list[bool]) -> Iterator[tuple[int, int]]:
    """Marked words that lie together, also across the small word in "Rio de Janeiro" or the comma in a date."""

    def joins(n: int) -> bool:
        if not (0 < n < len(words) - 1 and marked[n - 1] and marked[n + 1]):
            return False
        before, word, after = (w.text for w in words[n - 1 : n + 2])
        if word == ",":
            return n > 1 and marked[n - 2] and before.isdigit() and len(before) < 3 and after.isdigit()
        if word == ".":
            return len(before) <= 2 and before.istitle()
        return word in _JOINERS or word in PARTICLES

    def joins_title(n: int) -> bool:
        """As in "Curse of the Daleks"."""
        return (
            0 < n < len(words) - 2
            and (words[n].text, words[n + 1].text) == ("of", "the")
            and all(marked[i] and words[i].text.istitle() for i in (n - 1, n + 2))
        )

    def parts(n: int) -> bool:
        """Whether two facts merely stand side by side, as in "four Danish" or "1891 Scottish"."""
        before, word = words[n - 1].text, words[n].text
        small = [text.islower() and text.isalpha() for text in (before, word)]
        apart = (
            (before.isdigit() and len(before) == 4 and word.istitle())
            or (small[0] and word.istitle())
            or (before.istitle() and small[1])
        )
        return marked[n - 1] and marked[n] and apart

    def is_unit(n: int) -> bool:
        return n > 0 and words[n].text in _UNITS and words[n - 1].text[-1].isdigit()

    marked = [own or is_unit(n) for n, own in enumerate(marked)]
    inside = [own or joins(n) or joins_title(n) or joins_title(n - 1) for n, own in enumerate(marked)]
    cuts = list(accumulate(n > 0 and parts(n) for n in range(len(words))))
    for (is_run, _), run in groupby(range(len(words)), lambda n: (inside[n], cuts[n])):
        places = list(run)
        for start in range(0, len(places), MOST_WORDS) if is_run else ():
            own = [n for n in places[start : start + MOST_WORDS] if marked[n]]
            yield from [(own[0], own[-1])] if own else []
