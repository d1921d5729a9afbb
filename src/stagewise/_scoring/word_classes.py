"""Partition a vocabulary into word classes, and fit the unigram and bigram baselines. No language is assumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex
from scipy.sparse import csr_array

from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._text.scripts import UNSPACED
from stagewise._text.shapes import FRAGMENT

# Every class but these holds one token. Four hold words by their first character, and one holds their later pieces.
POOLED = range(5)
LOWER, CAPITAL, DIGIT, OTHER, PIECE = POOLED
# At most this many common words get a class of their own.
MOST_COMMON = 256
# What the bigram model takes from each count, to give to the unigram model.
DISCOUNT = 0.75

_WIDE_PUNCTUATION = r"[\p{P}&&\p{ea=W}]|[\p{P}&&\p{ea=F}]"
_WORD_START = regex.compile(rf"(?V1)\s|{UNSPACED}|{_WIDE_PUNCTUATION}")
# How byte-level tokenizers and SentencePiece spell the first byte of a character from an unspaced script.
_FIRST_BYTE = regex.compile(r"[ã-é]|à[¸¹]|<0xE[3-9]>")


@dataclass(frozen=True)
class WordClasses:
    """The class of each token, and whether it starts a word. No class has tokens of both sorts."""

    by_token: np.ndarray
    starts_word: np.ndarray


class Bigrams(NamedTuple):
    """The pairs of neighbouring tokens in some texts: each token but a text's last, and the token after it."""

    before: np.ndarray
    after: np.ndarray


def bigrams_of(texts: Sequence[Tokens]) -> Bigrams:
    """Return every pair of neighbouring tokens in these texts, in order."""
    before = np.concatenate([np.array(text[:-1], int) for text in texts])
    after = np.concatenate([np.array(text[1:], int) for text in texts])
    return Bigrams(before, after)


def word_classes(vocabulary: Vocabulary, size: int, corpus: Bigrams) -> WordClasses:
    """Return the classes for a model with `size` logits. Punctuation and the corpus's common words get one each."""
    texts = vocabulary.texts([[token] for token in range(vocabulary.size)])
    names = vocabulary.tokenizer.convert_ids_to_tokens(range(vocabulary.size))
    classes = np.full(size, PIECE)
    starts_word = np.zeros(size, bool)
    stands_alone = np.zeros(size, bool)
    for token, (text, name) in enumerate(zip(texts, names, strict=True)):
        stands_alone[token] = token in vocabulary.special or not _is_part_of_word(text)
        if _starts_word(text, name):
            starts_word[token] = True
            classes[token] = _class_by_first_character(text)

    stands_alone[_common_words(corpus, starts_word, stands_alone)] = True
    classes[stands_alone] = len(POOLED) + np.arange(stands_alone.sum())
    return WordClasses(classes, starts_word)


def _is_part_of_word(text: str) -> bool:
    return any(character.isalnum() or character == FRAGMENT for character in text)


def _starts_word(text: str, name: str | None) -> bool:
    """Tell whether a token starts a word. Its `name` in the vocabulary decides if it is only part of a character."""
    if _WORD_START.match(text):
        return True
    return text.startswith(FRAGMENT) and _FIRST_BYTE.match(name or "") is not None


def _class_by_first_character(text: str) -> int:
    first = text.strip()[:1]
    if first.islower():
        return LOWER
    if first.isupper():
        return CAPITAL
    if first.isdigit():
        return DIGIT
    return OTHER


def _common_words(corpus: Bigrams, starts_word: np.ndarray, stands_alone: np.ndarray) -> np.ndarray:
    """Return the tokens that are the corpus's common words.

    A token is a whole word if it seldom goes on into a further piece. The common ones are those that make up half of
    all words, and any that are nearly as frequent as the last of them.
    """
    size = len(starts_word)
    is_piece = ~starts_word & ~stands_alone
    uses = np.bincount(corpus.before, minlength=size)
    uses_before_piece = np.bincount(corpus.before, weights=is_piece[corpus.after], minlength=size)
    word_uses = np.where(starts_word & ~stands_alone, uses, 0)
    whole_word_uses = np.where(uses_before_piece < uses / 2, word_uses, 0)

    commonest = np.argsort(-whole_word_uses, kind="stable")[:MOST_COMMON]
    commonest_uses = whole_word_uses[commonest]
    place_of_half = np.searchsorted(commonest_uses.cumsum(), word_uses.sum() / 2)
    last_uses = commonest_uses[min(place_of_half, len(commonest) - 1)]
    return commonest[commonest_uses > last_uses / 2]


class Baselines:
    """A unigram model, and a bigram model that is interpolated with it by absolute discounting."""

    def __init__(self, classes: WordClasses, corpus: Bigrams) -> None:
        self._classes = classes
        size = len(classes.by_token)
        self._unigram = _unigram_probabilities(np.bincount(corpus.after, minlength=size))

        ones = np.ones(len(corpus.before))
        counts = csr_array((ones, (corpus.before, corpus.after)), shape=(size, size))
        totals = counts.sum(1)
        distinct_followers = np.diff(counts.indptr)
        # After each token, the unigram model has the probability that the discounts leave over.
        self._unigram_weights = np.where(totals, DISCOUNT * distinct_followers / totals.clip(min=1), 1)
        self._discounted = counts
        self._discounted.data = (counts.data - DISCOUNT) / np.repeat(totals, distinct_followers)

    def log_probabilities(self, text: Bigrams) -> dict[str, np.ndarray]:
        """Return each model's log-probabilities as [3, tokens], by its name.

        They are those of the token, of its class, and that a word starts or goes on as it does.
        """
        size = len(self._unigram)
        tokens = np.arange(size)
        unigram = []
        bigram = []
        for part_by_token in (tokens, self._classes.by_token, self._classes.starts_word.astype(int)):
            true_parts = part_by_token[text.after]
            from_unigram = np.bincount(part_by_token, weights=self._unigram)[true_parts]
            membership = csr_array((np.ones(size), (tokens, part_by_token)))
            from_counts = (self._discounted @ membership)[text.before, true_parts]
            unigram.append(from_unigram)
            bigram.append(from_counts + self._unigram_weights[text.before] * from_unigram)
        return {"unigram": np.log(unigram), "bigram": np.log(bigram)}


def _unigram_probabilities(uses: np.ndarray) -> np.ndarray:
    """Return each token's probability. Those never seen share as much as those seen once have (Good-Turing)."""
    seen_once = max((uses == 1).sum(), 1)
    never_seen = max((uses == 0).sum(), 1)
    smoothed = np.where(uses, uses, seen_once / never_seen)
    return smoothed / smoothed.sum()
