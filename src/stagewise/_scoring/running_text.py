"""The split on running text: form = -log P(class of y), and content = -log P(y | its class).

The *terms* of a text are an array of [3, tokens]. Its rows are the log-probability of each token, that of its class,
and that of the boundary before it: that a word starts there, or goes on, as it does.
"""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from stagewise._data.running_text import TextSample
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import finite_array, next_tokens
from stagewise._engine.packing import Query, Tokens
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, ignore_progress
from stagewise._scoring.word_classes import POOLED, Baselines, Bigrams, WordClasses, bigrams_of, word_classes
from stagewise._text.shapes import FRAGMENT

# If a smaller share of the tokens than this start a word, the user is told.
FEW_WORDS = 0.15
# UTF-8 spells a character in at most this many bytes, so in at most this many tokens.
CHARACTER_TOKENS = 4


def windows(tokens: Tokens, length: int) -> list[Tokens]:
    """Cut a text into parts of at most `length` tokens.

    Each starts with the last token of the one before, so that all are scored.
    """
    return [tokens[start : start + length] for start in range(0, len(tokens) - 1, length - 1)]


class TextScorer:
    """Scores the held-out passages of a sample.

    Attributes:
        passages: The tokens of each passage that has a token to predict.
        classes: The word classes, which are found in the rest of the text.
        items: Each passage's `text`, its number of `tokens`, and its losses under the baselines.
        notes: What the user should know about the measures.
    """

    def __init__(self, lm: LanguageModel, sample: TextSample) -> None:
        self.lm = lm
        held_out = [sample.text[index] for index in sample.held]
        texts = []
        self.passages: list[Tokens] = []
        for text, tokens in zip(held_out, lm.vocabulary.whole(held_out), strict=True):
            if len(tokens) > 1:
                texts.append(text)
                self.passages.append(tokens)

        corpus = bigrams_of(lm.vocabulary.whole(sample.counted()))
        self._check_tokens(corpus, sample.text.source)
        self.classes = word_classes(lm.vocabulary, lm.forward.vocabulary_size, corpus)

        # These two have an entry for each token that is predicted.
        scored = bigrams_of(self.passages)
        self._starts_word = self.classes.starts_word[scored.after]
        self._item = np.repeat(np.arange(len(texts)), [len(tokens) - 1 for tokens in self.passages])

        self.items = pl.DataFrame({"item": range(len(texts)), "text": texts, "tokens": np.bincount(self._item)})
        for name, terms in Baselines(self.classes, corpus).log_probabilities(scored).items():
            losses = self.by_passage(terms).drop("item")
            self.items = self.items.hstack(losses.select(pl.all().name.prefix(f"{name}_")))

        self.notes = [f"The baselines and the common words come from {len(corpus.before):,} other tokens of the text."]
        word_share = self._starts_word.mean()
        if word_share < FEW_WORDS:
            self.notes.append(f"Few tokens start a word ({word_share:.0%}), so most of the loss counts as spelling.")

    def __call__(self, advance: Advance = ignore_progress) -> np.ndarray:
        """Return the model's terms on all the passages, laid out as the baselines give theirs."""
        parts = []
        for tokens in self.passages:
            parts += windows(tokens, self.lm.forward.length)
        share = parts[self.lm.ranks.share(len(parts))]
        return np.hstack(self.lm.on_each_rank(lambda: self._score_parts(share, advance)))

    def by_passage(self, terms: np.ndarray) -> pl.DataFrame:
        """Return the losses, summed over each passage.

        The `word_` losses leave out spelling: where a word ends, and its later pieces.
        """
        log_p_token, log_p_class, log_p_boundary = terms
        content = log_p_class - log_p_token
        losses = {
            "form_loss": -log_p_class,
            "content_loss": content,
            "word_form_loss": np.where(self._starts_word, log_p_boundary - log_p_class, 0),
            "word_content_loss": np.where(self._starts_word, content, 0),
        }
        sums = {name: np.bincount(self._item, weights=loss) for name, loss in losses.items()}
        return pl.DataFrame({"item": np.unique(self._item), **sums})

    def by_token(self, terms: np.ndarray) -> pl.DataFrame:
        """Return the losses on each token of the passage of the median length.

        Tokens that are parts of one character are put together.
        """
        by_length = np.argsort(self.items["tokens"].to_numpy(), kind="stable")
        item = int(by_length[len(by_length) // 2])
        tokens = self.passages[item]
        log_p_token, log_p_class, _ = terms[:, self._item == item]
        content = log_p_class - log_p_token

        rows = []
        start = 0
        for end in range(1, len(tokens) + 1):
            text = self.lm.vocabulary.text(tokens[start:end])
            if text.endswith(FRAGMENT) and end - start < CHARACTER_TOKENS:
                continue
            scored = slice(max(start - 1, 0), end - 1)  # The first token has no terms.
            rows.append((text, -log_p_class[scored].sum(), content[scored].sum()))
            start = end
        return pl.DataFrame(rows, ["text", "form_loss", "content_loss"], orient="row")

    def _check_tokens(self, corpus: Bigrams, source: str) -> None:
        """Refuse a text in which there is nothing to score or to count, or a token that the model lacks."""
        if not self.passages or len(corpus.before) == 0:
            raise InputError(f"The tokenizer finds no running text in {source}. Check the file.")
        largest_in_passages = max(max(tokens) for tokens in self.passages)
        largest_token = max(largest_in_passages, corpus.before.max(), corpus.after.max())
        if largest_token >= self.lm.forward.vocabulary_size:
            raise InputError("The tokenizer gives tokens that the model lacks. Use the model's own tokenizer.")

    def _score_parts(self, parts: list[Tokens], advance: Advance) -> np.ndarray:
        """Return the model's terms on these parts of passages, in order."""
        forward = self.lm.forward
        class_sums = _ClassSums(self.classes, forward.device)
        queries = [Query(part[:-1], reads=len(part) - 1) for part in parts]
        terms_by_part: dict[int, np.ndarray] = {}
        with evaluating(forward.model):
            for batch, logits in forward(queries):
                targets = next_tokens([parts[index] for index in batch], logits.device)
                terms = finite_array(class_sums.terms(logits, targets))
                start = 0
                for index in batch:
                    end = start + queries[index].reads
                    terms_by_part[index] = terms[:, start:end]
                    start = end
                advance(len(terms_by_part) / len(parts))
        no_terms = np.zeros((3, 0))  # A rank may have no parts.
        return np.hstack([no_terms, *(terms_by_part[index] for index in range(len(parts)))])


class _ClassSums:
    """Sums a model's probabilities over word classes, on the model's device."""

    def __init__(self, classes: WordClasses, device: torch.device) -> None:
        self._classes = torch.from_numpy(classes.by_token).to(device)
        self._starts_word = torch.from_numpy(classes.starts_word).to(device)
        # A product with these columns sums the probability of each pooled class, of going on, and of starting a word.
        pooled = [self._classes == pooled_class for pooled_class in POOLED]
        self._members = torch.stack([*pooled, ~self._starts_word, self._starts_word], dim=1).float()

    def terms(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the terms of the targets. The logits are overwritten."""
        # One pass of exp, in place, serves the token's loss and every class's.
        rows = torch.arange(len(targets), device=targets.device)
        logits.sub_(logits.amax(-1, keepdim=True))
        target_logits = logits[rows, targets]
        sums = logits.exp_() @ self._members
        log_total = sums[:, len(POOLED) :].sum(1).log()  # Every token either goes on or starts a word.
        log_p_token = target_logits - log_total
        log_p_columns = sums.log() - log_total[:, None]

        # A sum can underflow, and is never less than one of its terms.
        target_classes = self._classes[targets]
        log_p_pooled = log_p_columns[rows, target_classes.clamp(max=len(POOLED))].maximum(log_p_token)
        log_p_class = torch.where(target_classes < len(POOLED), log_p_pooled, log_p_token)
        boundary_columns = len(POOLED) + self._starts_word[targets]
        log_p_boundary = log_p_columns[rows, boundary_columns].maximum(log_p_class)
        return torch.stack([log_p_token, log_p_class, log_p_boundary])
