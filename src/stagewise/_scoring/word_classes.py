"""Partition a vocabulary into word classes, and fit the unigram and bigram baselines. No language is assumed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
from scipy.sparse import csr_array

from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._text.shapes import FRAGMENT
from stagewise._text.words import UNSPACED

# Every class but these holds one token.
LOWER, CAPITAL, DIGIT, OTHER, PIECE = POOLED = range(5)
MOST_COMMON = 256
DISCOUNT = 0.75
_STARTS = regex.compile(rf"(?V1)\s|{UNSPACED}|[\p{{P}}&&\p{{ea=W}}]|[\p{{P}}&&\p{{ea=F}}]")
# How byte-level tokenizers and SentencePiece spell the first byte of a character from an unspaced script.
_FIRST_BYTE = regex.compile(r"[ã-é]|à[¸¹]|<0xE[3-9]>")


@dataclass(frozen=True)
class WordClasses:
    """The class `of` each token, and whether it `starts` a word. No class has tokens of both sorts."""

    of: np.ndarray
    starts: np.ndarray


def word_classes(vocabulary: Vocabulary, size: int, before: np.ndarray, after: np.ndarray) -> WordClasses:
    """For a model with `size` logits, from each pair of neighbouring tokens in a corpus."""
    texts = vocabulary.texts([[token] for token in range(vocabulary.size)])
    names = vocabulary.tokenizer.convert_ids_to_tokens(range(vocabulary.size))
    of, starts, alone = np.full(size, PIECE), np.zeros(size, bool), np.zeros(size, bool)
    for token, (text, name) in enumerate(zip(texts, names, strict=True)):
        starts[token] = bool(_STARTS.match(text) or (text.startswith(FRAGMENT) and _FIRST_BYTE.match(name or "")))
        alone[token] = token in vocabulary.special or not any(c.isalnum() or c == FRAGMENT for c in text)
        if starts[token]:
            first = text.strip()[:1]
            of[token] = (
                LOWER if first.islower() else CAPITAL if first.isupper() else DIGIT if first.isdigit() else OTHER
            )
    # A common word is a token that seldom goes on into a further piece.
    uses, goes_on = np.bincount(before, minlength=size), np.bincount(before, (~starts & ~alone)[after], size)
    words = uses * (starts & ~alone)
    whole = words * (goes_on < uses / 2)
    order = np.argsort(-whole, kind="stable")[:MOST_COMMON]
    # They are those that make up half of all words, and any that are nearly as frequent as the last of them.
    last = order[min(np.searchsorted(whole[order].cumsum(), words.sum() / 2), len(order) - 1)]
    alone[order[whole[order] > whole[last] / 2]] = True
    of[alone] = len(POOLED) + np.arange(alone.sum())
    return WordClasses(of, starts)


def neighbours(texts: Sequence[Tokens]) -> tuple[np.ndarray, np.ndarray]:
    """Each token but a text's last, and the token after it."""
    before, after = (
        np.concatenate([np.array(text[part], int) for text in texts]) for part in (slice(-1), slice(1, None))
    )
    return before, after


class Baselines:
    """A unigram model, and a bigram model that is interpolated with it by absolute discounting."""

    def __init__(self, classes: WordClasses, before: np.ndarray, after: np.ndarray) -> None:
        size, self.classes = len(classes.of), classes
        uses = np.bincount(after, minlength=size)
        # Tokens that were never seen share as much probability as those that were seen once (Good-Turing).
        uses = np.where(uses, uses, max((uses == 1).sum(), 1) / max((uses == 0).sum(), 1))
        self.unigram, self.pairs = uses / uses.sum(), csr_array((np.ones(len(before)), (before, after)), (size, size))
        totals = self.pairs.sum(1)
        self.left_over = np.where(totals, DISCOUNT * np.diff(self.pairs.indptr) / totals.clip(min=1), 1)
        self.pairs.data = (self.pairs.data - DISCOUNT) / np.repeat(totals, np.diff(self.pairs.indptr))

    def log_probabilities(self, before: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
        """For each model, [3, tokens]: of the token, of its class, and that a word starts or goes on as it does."""
        size, unigram, bigram = len(self.unigram), [], []
        for part in (np.arange(size), self.classes.of, self.classes.starts.astype(int)):
            pooled = self.pairs @ csr_array((np.ones(size), (np.arange(size), part)))
            unigram.append(np.bincount(part, self.unigram)[part[after]])
            bigram.append(pooled[before, part[after]] + self.left_over[before] * unigram[-1])
        return {"unigram": np.log(unigram), "bigram": np.log(bigram)}
