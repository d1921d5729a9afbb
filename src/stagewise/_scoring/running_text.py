"""The split on running text: form = -log P(class of y), and content = -log P(y | its class)."""

import numpy as np
import polars as pl
import torch

from stagewise._data.running_text import TextSample
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Query, Tokens
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, unheard
from stagewise._scoring.word_classes import POOLED, Baselines, neighbours, word_classes
from stagewise._text.shapes import FRAGMENT


def windows(tokens: Tokens, length: int) -> list[Tokens]:
    """Parts that a model takes at once. Each starts with the last token of the one before, so that all are scored."""
    return [tokens[n : n + length] for n in range(0, len(tokens) - 1, length - 1)]


class TextScorer:
    """Scores the held-out passages. `items` has each one's `text` and `tokens`, and its losses under the baselines."""

    def __init__(self, lm: LanguageModel, sample: TextSample) -> None:
        self.lm, texts = lm, [sample.text[n] for n in sample.held]
        encoded = [(text, tokens) for text, tokens in zip(texts, lm.vocabulary.whole(texts), strict=True) if tokens[1:]]
        counted = neighbours(lm.vocabulary.whole(sample.counted()))
        if not encoded or not len(counted[0]):
            raise InputError(f"The tokenizer finds no running text in {sample.text.source}. Check the file.")
        self.passages = [tokens for _, tokens in encoded]
        if max(*map(max, self.passages), *map(np.max, counted)) >= lm.forward.vocabulary:
            raise InputError("The tokenizer gives tokens that the model lacks. Use the model's own tokenizer.")
        self.classes = word_classes(lm.vocabulary, lm.forward.vocabulary, *counted)
        before, self.targets = neighbours(self.passages)
        self.item = np.repeat(np.arange(len(encoded)), [len(tokens) - 1 for tokens in self.passages])
        self.items = pl.DataFrame(
            {"item": range(len(encoded)), "text": [t for t, _ in encoded], "tokens": np.bincount(self.item)}
        )
        for name, terms in Baselines(self.classes, *counted).log_probabilities(before, self.targets).items():
            self.items = self.items.hstack(self.by_passage(terms).drop("item").rename(f"{name}_{{}}".format))
        words = self.classes.starts[self.targets].mean()
        self.notes = [f"The baselines and the common words come from {len(counted[0]):,} other tokens of the text."]
        if words < 0.15:
            self.notes.append(f"Few tokens start a word ({words:.0%}), so most of the loss counts as spelling.")

    def __call__(self, advance: Advance = unheard) -> np.ndarray:
        """The log-probabilities of each token, as the baselines give them."""
        parts = [part for tokens in self.passages for part in windows(tokens, self.lm.forward.length)]
        own = parts[self.lm.ranks.share(len(parts))]
        return np.hstack(self.lm.on_each_rank(lambda: self._own(own, advance)))

    def _own(self, parts: list[Tokens], advance: Advance) -> np.ndarray:
        forward, found = self.lm.forward, dict[int, np.ndarray]()
        of, starts = (torch.from_numpy(a).to(forward.device) for a in (self.classes.of, self.classes.starts))
        # A product with these columns sums the probability of each pooled class, of going on, and of starting a word.
        members = torch.stack([*(of == n for n in POOLED), ~starts, starts], 1).float()
        queries = [Query(part[:-1], len(part) - 1) for part in parts]
        with evaluating(forward.model):
            for batch, logits in forward(queries):
                y = torch.tensor([token for i in batch for token in parts[i][1:]], device=logits.device)
                # One pass of exp, in place, serves the token's loss and every class's.
                rows = torch.arange(len(y), device=y.device)
                token = logits.sub_(logits.amax(-1, keepdim=True))[rows, y]
                sums = logits.exp_() @ members
                whole = sums[:, -2:].sum(1).log()
                token, sums = token - whole, sums.log() - whole[:, None]
                # A sum can underflow, and is never less than one of its terms.
                own = torch.where(of[y] < len(POOLED), sums[rows, of[y].clamp(max=len(POOLED))].maximum(token), token)
                terms = (
                    torch.stack([token, own, sums[rows, len(POOLED) + starts[y]].maximum(own)]).cpu().double().numpy()
                )
                if not np.isfinite(terms).all():
                    raise NotFinite
                found.update(
                    zip(
                        batch,
                        np.split(terms, np.cumsum([queries[i].reads for i in batch[:-1]], dtype=int), 1),
                        strict=True,
                    )
                )
                advance(len(found) / len(parts))
        return np.hstack([np.zeros((3, 0)), *(found[n] for n in range(len(parts)))])

    def by_passage(self, terms: np.ndarray) -> pl.DataFrame:
        """Sums over each passage. The `word_` losses leave out spelling: where a word ends, and its later pieces."""
        (token, own, boundary), starts = terms, self.classes.starts[self.targets]
        losses = {"form_loss": -own, "content_loss": own - token}
        losses |= {"word_form_loss": starts * (boundary - own), "word_content_loss": starts * (own - token)}
        return pl.DataFrame({"item": np.unique(self.item), **{n: np.bincount(self.item, v) for n, v in losses.items()}})

    def by_token(self, terms: np.ndarray) -> pl.DataFrame:
        """The passage of the median length, with any tokens that are parts of one character put together."""
        item = int(np.argsort(self.items["tokens"].to_numpy(), kind="stable")[len(self.items) // 2])
        tokens, (token, own, _) = self.passages[item], terms[:, self.item == item]
        rows, start = [], 0
        for end in range(1, len(tokens) + 1):
            text = self.lm.vocabulary.text(tokens[start:end])
            if not text.endswith(FRAGMENT) or end - start > 3:
                scored = slice(max(start - 1, 0), end - 1)
                rows.append((text, -own[scored].sum(), (own - token)[scored].sum()))
                start = end
        return pl.DataFrame(rows, ["text", "form_loss", "content_loss"], orient="row")
