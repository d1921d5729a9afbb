"""Find the facts in prose of any language: spans that a reader could not guess.

Where many sentences share a pattern, its gaps are the facts. Elsewhere they are names, numbers and dates.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import regex
import rjieba

from stagewise._data.finding.name_runs import names_and_numbers
from stagewise._data.finding.patterns import Sentence, find_in_patterns
from stagewise._data.finding.spans import Span
from stagewise._data.finding.specific_words import FUNCTION_WORD, VERY_COMMON, SpecificWords
from stagewise._text.language import Language, language_of
from stagewise._text.scripts import is_caseless, is_common_han_character, is_unspaced
from stagewise._text.sentences import sentences_in
from stagewise._text.words import Word, words_in

# This many words show whether the texts are in a script without capitals.
SAMPLE_WORDS = 20_000

# The languages that may have Chinese names. One that is not known has an empty code.
_MAY_HAVE_HAN = ("zh", "ja", "")
# jieba's tags for people, places, organisations, other names and numerals.
_SPECIFIC_TAGS = ("nr", "ns", "nt", "nz", "m")
# Words that open with these are vague amounts, such as "some" and "many".
_VAGUE_AMOUNTS = "一许几多很"
# What holds no facts.
_NOT_PROSE = regex.compile(
    r"(?m)^ *(```|~~~)(?s:.*?)(?:^ *\1|\Z)"  # fenced code
    r"|(?<=\n\n|\A)(?: {4}(?! *(?:[-*+]|\d+\.) ).*\n?)+"  # indented code
    r"|<!--(?s:.*?)(?:-->|\Z)"  # an HTML comment
    r"|\]\([^)\n]*\)|\]\[[^]\n]*\]|^ *\[[^]\n]+\]: .*"  # a link's address, or a reference to one
    r"|\[\^?\d+\]"  # a footnote's number
    r"|</?\w[^<>\n]{0,200}>"  # an HTML tag
    r"|^ *\d{1,2}[.)] "  # the number of an item in a list
    r"|\x1b\[[\d;]*m"  # a terminal's colour code
)
_ANY_BUT_LINE_BREAK = regex.compile(r".")


def find_in_prose(texts: Sequence[tuple[str, str]], are_passages: bool) -> list[list[Span]]:
    """Return the facts in the text of each (earlier text, text). A span's slot is empty unless it lies in a pattern.

    Passages name their own subjects. Other texts are replies, in which nothing that the earlier text has is a fact.
    """
    text_numbers = []
    words_by_sentence = []
    for number, (_, text) in enumerate(texts):
        for words in _words_by_sentence(text):
            text_numbers.append(number)
            words_by_sentence.append(words)

    reader = _SentenceReader(words_by_sentence)
    sentences = []
    for number, words in zip(text_numbers, words_by_sentence, strict=True):
        earlier_text, _ = texts[number]
        sentences.append(reader.read(words, "" if are_passages else earlier_text))
    facts_in_patterns = find_in_patterns(sentences, names_subjects=are_passages)

    spans_by_text: list[list[Span]] = [[] for _ in texts]
    for place, sentence in enumerate(sentences):
        if place in facts_in_patterns:
            facts = facts_in_patterns[place]
        elif reader.language.code == "zh":
            facts = names_and_numbers(_with_chinese_names(sentence))
        else:
            facts = names_and_numbers(sentence)
        for first, last, slot in facts:
            span = Span(sentence.words[first].start, sentence.words[last].end, slot)
            spans_by_text[text_numbers[place]].append(span)
    return spans_by_text


def _words_by_sentence(text: str) -> Iterator[list[Word]]:
    """Yield the words of each sentence of the text's prose. The rest is blanked, so that each word keeps its place."""
    prose = _NOT_PROSE.sub(lambda match: _ANY_BUT_LINE_BREAK.sub(" ", match[0]), text)
    for start, end in sentences_in(prose):
        words = words_in(prose, start, end)
        if not all(word.is_mark for word in words):
            yield words


class _SentenceReader:
    """Flags the words of a sentence, by what all the sentences together show of their language."""

    def __init__(self, words_by_sentence: list[list[Word]]) -> None:
        all_words = [word for words in words_by_sentence for word in words if not word.is_mark]
        uses = Counter(word.key for word in all_words if word.text[0].isalpha())
        sample = " ".join(word.text for word in all_words[:SAMPLE_WORDS])
        self.language = language_of(uses)
        self._specific_words = SpecificWords(self.language, words_by_sentence, is_caseless(sample))

    def read(self, words: list[Word], earlier_text: str) -> Sentence:
        """Return the sentence with its flags. A word that the earlier text has counts as copied."""
        if self.language.code in _MAY_HAVE_HAN:
            words = _with_han_names_joined(words, self.language)
        return Sentence(
            words=words,
            is_copied=_copied_flags(words, earlier_text.casefold()),
            is_specific=self._specific_words.flags(words),
            is_common=[self._is_common(word) for word in words],
        )

    def _is_common(self, word: Word) -> bool:
        if not self.language.code:
            return False
        limit = VERY_COMMON if len(word.key) > 1 else FUNCTION_WORD
        return self.language.zipf(word.key) > limit


def _copied_flags(words: list[Word], earlier_text: str) -> list[bool]:
    """Tell which words the earlier text has. It comes without letter case."""
    if not earlier_text:
        return [False] * len(words)
    earlier_keys = {word.key for word in words_in(earlier_text)}
    flags = []
    for word in words:
        # Without spaces, the two texts may have been cut into words at different places.
        is_part_of_earlier = len(word.key) > 1 and word.key in earlier_text and is_unspaced(word.key)
        flags.append(word.key in earlier_keys or is_part_of_earlier)
    return flags


def _with_han_names_joined(words: list[Word], language: Language) -> list[Word]:
    """Put a Chinese name together again that came as single characters, because the dictionary lacks it."""
    joined: list[Word] = []
    name_is_open = False
    for word in words:
        is_lone_character = is_common_han_character(word.text) and language.zipf(word.key) < FUNCTION_WORD
        if is_lone_character and name_is_open and joined[-1].end == word.start:
            name = joined[-1].text + word.text
            joined[-1] = Word(joined[-1].start, word.end, name, name)
            continue
        # A character after a number is its unit, and starts no name.
        follows_number = bool(joined) and joined[-1].text[-1].isdigit()
        name_is_open = is_lone_character and not follows_number
        joined.append(word)
    return joined


def _with_chinese_names(sentence: Sentence) -> Sentence:
    """Also flag as specific each word of which more than half lies in a name or a numeral that jieba finds."""
    character_is_specific: list[bool] = []
    for text, tag in rjieba.tag("".join(word.text for word in sentence.words)):
        is_name_or_numeral = tag.startswith(_SPECIFIC_TAGS) and len(text) > 1 and text[0] not in _VAGUE_AMOUNTS
        character_is_specific.extend(is_name_or_numeral for _ in text)

    flags = []
    start = 0
    for word, is_specific in zip(sentence.words, sentence.is_specific, strict=True):
        end = start + len(word.text)
        specific_characters = sum(character_is_specific[start:end])
        flags.append(is_specific or 2 * specific_characters > len(word.text))
        start = end
    return sentence._replace(is_specific=flags)
