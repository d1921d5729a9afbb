"""Text that the base model writes, for teaching to practise on."""

import random
from collections.abc import Container, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from stagewise._engine.cached import CachedForward
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens
from stagewise._progress import Advance, ignore_progress
from stagewise._text.sentences import QUESTION_MARKS

TOP_K = 40  # each token is drawn from this many of the likeliest
# Texts are continued together, and share a cache: one for each so many tokens that a pass may have.
PASS_TOKENS_PER_TEXT = 8
# Tokenizers number their tokens from the commonest on, so those before this one are common.
COMMON_TOKENS = 20_000
SNIPPET_TOKENS = 20
SHORTEST_NAME = 4  # characters


class Continuation(NamedTuple):
    """Sampled tokens, and before each of them the total probability that the watched tokens had."""

    tokens: Tokens
    watched_mass: tuple[float, ...]


class Sampler:
    """A sampler of text on one line, which never ends by itself.

    Use it with gradients and dropout turned off.

    Attributes:
        names: Common tokens that look like names, or all common words if the vocabulary has no such token.
        question_ends: The tokens that hold a question mark.
    """

    def __init__(self, lm: LanguageModel, seed: int) -> None:
        self.lm = lm
        self.generator = torch.Generator().manual_seed(seed)
        texts = lm.vocabulary.texts([[token] for token in range(lm.vocabulary.size)])

        line_breaks = {token for token, text in enumerate(texts) if "\n" in text}
        banned = line_breaks | lm.vocabulary.special
        self._banned = torch.tensor(sorted(token for token in banned if token < len(texts)), dtype=torch.long)

        words = [token for token, text in enumerate(texts[:COMMON_TOKENS]) if token not in banned and text.strip()]
        names = [token for token in words if _looks_like_name(texts[token])]
        self.names = names or words
        self.question_ends = {token for token, text in enumerate(texts) if any(mark in text for mark in QUESTION_MARKS)}

    def __call__(
        self,
        starts: Sequence[Tokens],
        length: int,
        watched: Sequence[Tensor] = (),
        until: Container[int] = (),
        advance: Advance = ignore_progress,
    ) -> list[Continuation]:
        """Return each start's continuation, of `length` tokens where the model has room for them.

        Args:
            starts: The texts to continue.
            length: The most tokens of a continuation.
            watched: For each start, the tokens whose total probability is recorded.
            until: The tokens after which a continuation stops early.
            advance: Is told the share that is done.
        """
        forward = CachedForward(self.lm.forward)
        chunk_size = max(self.lm.forward.batch_tokens // PASS_TOKENS_PER_TEXT, 1)
        continuations = []
        for first in range(0, len(starts), chunk_size):
            chunk = slice(first, first + chunk_size)
            forward.forget()
            continuations += self._continue(forward, starts[chunk], length, watched[chunk], until)
            advance(len(continuations) / len(starts))
        return continuations

    def snippets(self, count: int, rng: random.Random, second_words: Sequence[str] = ("",)) -> list[Tokens]:
        """Return short pieces of ordinary text. Each starts with a name, and the `second_words` take turns after it."""
        vocabulary = self.lm.vocabulary
        following = [tokens[len(vocabulary.opening) :] for tokens in vocabulary.whole(list(second_words))]
        starts = [
            (*vocabulary.opening, rng.choice(self.names), *following[number % len(following)])
            for number in range(count)
        ]
        continuations = self(starts, SNIPPET_TOKENS - 1)
        texts = [start + continuation.tokens for start, continuation in zip(starts, continuations, strict=True)]
        return [text[: len(vocabulary.opening) + SNIPPET_TOKENS] for text in texts]

    def _continue(
        self,
        forward: CachedForward,
        starts: Sequence[Tokens],
        length: int,
        watched: Sequence[Tensor],
        until: Container[int],
    ) -> list[Continuation]:
        """Return the continuations of one chunk of starts, which grow by a token at a time."""
        tokens: list[Tokens] = [() for _ in starts]
        masses: list[tuple[float, ...]] = [() for _ in starts]
        growing = list(range(len(starts)))
        for written in range(length):
            growing = [index for index in growing if len(starts[index]) + written < self.lm.forward.length]
            for batch, logits in forward.extend([starts[index] + tokens[index] for index in growing]):
                indices = [growing[place] for place in batch]
                if watched:
                    batch_masses = _masses(logits, [watched[index] for index in indices])
                    for index, mass in zip(indices, batch_masses, strict=True):
                        masses[index] += (mass,)
                for index, token in zip(indices, self._sample(logits), strict=True):
                    tokens[index] += (token,)
            growing = [index for index in growing if tokens[index][-1] not in until]
        return [Continuation(*parts) for parts in zip(tokens, masses, strict=True)]

    def _sample(self, logits: Tensor) -> list[int]:
        """Draw one token for each row, from the likeliest that are not banned."""
        allowed = logits[:, : self.lm.vocabulary.size].index_fill(1, self._banned.to(logits.device), -torch.inf)
        likeliest = allowed.topk(min(TOP_K, allowed.shape[1]))
        ranks = torch.multinomial(likeliest.values.softmax(-1).cpu(), 1, generator=self.generator)
        return likeliest.indices.cpu().gather(1, ranks)[:, 0].tolist()


def _masses(logits: Tensor, watched: Sequence[Tensor]) -> list[float]:
    """Return the total probability of each row's watched tokens. The device is waited for once."""
    rows = zip(logits.softmax(-1), watched, strict=True)
    return torch.stack([probabilities[tokens].sum() for probabilities, tokens in rows]).tolist()


def _looks_like_name(text: str) -> bool:
    """Return whether a token's text is a capitalised word, as most names are that a model knows well."""
    return text.startswith(" ") and len(text[1:]) >= SHORTEST_NAME and text.istitle()
