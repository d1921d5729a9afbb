"""Find the facts in prose of any language: spans that a reader could not guess.

Where many sentences share a pattern, its gaps are the facts. Elsewhere they are names, numbers and dates.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, islice

import regex
import rjieba

from stagewise._data.finding.patterns import Filler, Sentence, in_patterns
from stagewise._data.finding.spans import PARTICLES, Span
from stagewise._text.language import Language, language_of
from stagewise._text.scripts import is_caseless
from stagewise._text.words import Word, is_unspaced, sentences_in, words_in

# On the Zipf scale, a word above this is a function word.
FUNCTION_WORD = 6.0
MOST_WORDS = 8
# This many words with capitals, with nothing but small words between them, are the title of something.
TITLE_WORDS = 7
_NUMBER_OR_ADDRESS = regex.compile(r"\d|\w@\w")
# jieba's tags for people, places, organisations, other names and numerals.
_NAMED = ("nr", "ns", "nt", "nz", "m")
# Code, addresses of links, HTML tags, a terminal's colour codes and the numbers of a list hold no facts.
_NOT_PROSE = regex.compile(
    r"(?m)^ *(```|~~~)(?s:.*?)(?:^ *\1|\Z)|(?<=\n\n|\A)(?: {4}(?! *(?:[-*+]|\d+\.) ).*\n?)+|<!--(?s:.*?)(?:-->|\Z)"
    r"|\]\([^)\n]*\)|\]\[[^]\n]*\]|^ *\[[^]\n]+\]: .*|\[\^?\d+\]|</?\w[^<>\n]{0,200}>|^ *\d{1,2}[.)] "
    r"|\x1b\[[\d;]*m"
)
_GERMAN_PRONOUN = regex.compile(r"Sie|Ihnen|Ihr(?:e[mnrs]?)?")
_TITLE_JOINERS = frozenset(["a", "and", "for", "in", "of", "on", "or", "the", "to", "with"])
_JOINERS = frozenset("·•・&–-")
# What belongs to the number before it.
_UNITS = frozenset(["年", "月", "日", "%", "mm", "cm", "km", "mg", "kg", "ml", "ft", "mi", "lb", "oz", "mph"])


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
        for place in set(range(len(sentences))) - set(patterned):
            sentences[place] = _with_chinese_names(sentences[place])
    spans_by_text: list[list[Span]] = [[] for _ in texts]
    for place, ((text_number, _), sentence) in enumerate(zip(parsed, sentences, strict=True)):
        fillers = patterned[place] if place in patterned else _names_and_numbers(sentence)
        for first, last, slot in fillers:
            spans_by_text[text_number].append(Span(sentence.words[first].start, sentence.words[last].end, slot))
    return spans_by_text


def _names_and_numbers(sentence: Sentence) -> list[Filler]:
    """Find the facts of a sentence that has no pattern."""
    in_titles = _in_titles(sentence.words)
    marked = [plain and place not in in_titles for place, plain in enumerate(sentence.plainly)]
    runs = _runs(sentence.words, marked)
    return [Filler(first, last, "") for first, last in runs if not all(sentence.copied[first : last + 1])]


def _in_titles(words: list[Word]) -> set[int]:
    """Collect the places of the words in any long title, such as that of a law or a linked page."""

    def goes_on(place: int) -> bool:
        word = words[place].text
        return word in _TITLE_JOINERS or not (word.islower() or word in ",;\n")

    in_titles: set[int] = set()
    for is_stretch, stretch in groupby(range(len(words)), goes_on):
        places = list(stretch)
        if is_stretch and sum(words[place].text.istitle() for place in places) >= TITLE_WORDS:
            in_titles.update(places)
    return in_titles


def _sentences(text: str) -> Iterator[list[Word]]:
    prose = _NOT_PROSE.sub(lambda match: regex.sub(r".", " ", match[0]), text)
    for start, end in sentences_in(prose):
        words = words_in(prose, start, end)
        if not all(word.is_mark for word in words):
            yield words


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
    in_names = [2 * sum(islice(named, len(word.text))) > len(word.text) for word in sentence.words]
    return sentence._replace(plainly=[any(both) for both in zip(sentence.plainly, in_names, strict=True)])


def _copied(words: list[Word], prompt: str) -> list[bool]:
    said = {word.key for word in words_in(prompt)}
    return [w.key in said or (len(w.key) > 1 and bool(is_unspaced(w.key)) and w.key in prompt) for w in words]


def _opens(words: list[Word], n: int) -> bool:
    """Whether the word would have a capital even if it were no name."""
    return all(word.is_mark for word in words[max(n - 4, 0) : n]) or words[n - 1].text in ':|"“\n'


class _Marker:
    def __init__(self, language: Language, sentences: list[list[Word]], caseless: bool) -> None:
        self.language, self.caseless = language, caseless
        self.inside = Counter(
            w.text for words in sentences for n, w in enumerate(words) if w.text.islower() or not _opens(words, n)
        )

    def plain(self, words: list[Word]) -> list[bool]:
        """Tell which words are numbers, email addresses, or names that a capital shows."""
        return [not word.is_mark and (self._is_value(word) or self._is_name(words, n)) for n, word in enumerate(words)]

    def _is_value(self, word: Word) -> bool:
        return bool(_NUMBER_OR_ADDRESS.search(word.text)) or word.key.partition("-")[0] in self.language.numbers

    def _is_name(self, words: list[Word], n: int) -> bool:
        (_, _, text, key), zipf = words[n], self.language.zipf(words[n].key)
        if text == text.lower():
            return self.caseless and text.isascii()
        if not text.istitle() and text != text.capitalize():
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
        if key == "i":  # as in "World War I"
            return before.text.istitle() and not _opens(words, n - 1) and all(w.is_mark for w in words[n + 1 : n + 2])
        return zipf < 6.5 or (beside and before.text[-1].isalpha())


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

    marked = [is_marked or is_unit(n) for n, is_marked in enumerate(marked)]
    inside = [marked[n] or joins(n) or joins_title(n) or joins_title(n - 1) for n in range(len(words))]
    cuts = list(accumulate(n > 0 and parts(n) for n in range(len(words))))
    for (is_run, _), run in groupby(range(len(words)), lambda n: (inside[n], cuts[n])):
        places = list(run)
        for start in range(0, len(places), MOST_WORDS) if is_run else ():
            part = [n for n in places[start : start + MOST_WORDS] if marked[n]]
            if part:
                yield part[0], part[-1]
