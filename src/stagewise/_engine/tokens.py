"""Tokenize prompts with their answers, as training would, and find where the answer begins."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from stagewise._engine.control_tokens import GUARD, ControlTokens, unguarded
from stagewise._engine.packing import Tokens, shared_length
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer
from stagewise._text.shapes import outline


class Vocabulary:
    """A tokenizer, asked the few things that scoring needs. The tokenizer itself is never changed."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.tokenizer = tokenizer
        self.size = min(size, len(tokenizer))
        self.special = frozenset(tokenizer.all_special_ids)
        self.controls = ControlTokens(tokenizer)
        self._anchor = self._ids(["a"])[0]
        whole = tokenizer("a")["input_ids"]
        first = next((n for n in range(len(whole)) if whole[n : n + len(self._anchor)] == self._anchor), 0)
        # Read from the ids, because `add_bos_token` can say False while one is added.
        self.opening: Tokens = tuple(whole[:first])

    def _ids(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        ids_by_text = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        for place, text in enumerate(texts):
            if GUARD in text:
                ids_by_text[place] = self.controls.encode(text).ids
        return ids_by_text

    def encode(
        self, pairs: Sequence[tuple[str, str]], templated: Sequence[bool] = ()
    ) -> Iterator[tuple[Tokens, Tokens, str]]:
        """For each (text before, answer): the context's tokens, the answer's, and the answer's *lead*.

        The two are encoded together. A token that spans the boundary belongs to the answer, and the lead
        is the text that the answer's tokens take from before it: usually one space. Text from a chat
        template is `templated`, and has its special tokens already.
        """
        remaining, complete = iter(pairs), iter(templated)
        while chunk := list(islice(remaining, 10_000)):
            for (before, _), (ids, n, end) in zip(chunk, self._boundaries(chunk), strict=True):
                tokens = self._opened(ids, next(complete, False))
                n += len(tokens) - len(ids)
                yield tokens[:n], tokens[n:], unguarded(before[end:])

    def whole(self, texts: list[str], templated: bool = False) -> list[Tokens]:
        """Each text's tokens, after those that the tokenizer puts before a text."""
        return [self._opened(ids, templated) for ids in self._ids(texts)]

    def _opened(self, ids: list[int], templated: bool) -> Tokens:
        return tuple(ids) if templated or tuple(ids[: len(self.opening)]) == self.opening else (*self.opening, *ids)

    def start(self) -> Tokens:
        """What goes before a text whose first token is to be scored, if the tokenizer puts nothing there itself."""
        tokens = [t for t in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id) if t is not None]
        if not (tokens or self.opening):
            raise InputError("The tokenizer has no token to start a text with, so a first word cannot be scored.")
        return () if self.opening else (tokens[0],)

    def _boundaries(self, pairs: list[tuple[str, str]]) -> Iterator[tuple[list[int], int, int]]:
        """Each pair's ids, how many of them are context, and the character at which the context ends."""
        texts = [before + answer for before, answer in pairs]
        prompts = [before.rstrip(" ") for before, _ in pairs]
        if not self.tokenizer.is_fast:  # these give no offsets
            for ids, alone, prompt in zip(self._ids(texts), self._ids(prompts), prompts, strict=True):
                yield ids, shared_length(tuple(ids), tuple(alone)), len(prompt)
            return
        encoded = self.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        for text, prompt, ids, spans in zip(
            texts, prompts, encoded["input_ids"], encoded["offset_mapping"], strict=True
        ):
            if GUARD in text:
                as_text = self.controls.encode(text)
                ids = as_text.ids
                spans = as_text.offsets
            n = next((n for n, (_, end) in enumerate(spans) if end > len(prompt)), len(ids))
            yield ids, n, spans[n - 1][1] if n else 0

    def texts(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        """What each sequence adds to a text. Decoded alone, it could lose its first space."""
        anchored = [self._anchor, *([*self._anchor, *tokens] for tokens in sequences)]
        anchor, *decoded = self.tokenizer.batch_decode(anchored, clean_up_tokenization_spaces=False)
        return [text[len(anchor) :] for text in decoded]

    def text(self, tokens: Sequence[int]) -> str:
        return self.texts([[t for t in tokens if 0 <= t < self.size]])[0]

    @cached_property
    def outlines(self) -> tuple[list[str], np.ndarray]:
        """The distinct outlines of tokens, and which one each token has. Special tokens have the empty one."""
        texts = self.texts([[] if token in self.special else [token] for token in range(self.size)])
        numbers: dict[str, int] = {}
        each = [numbers.setdefault(outline(text), len(numbers)) for text in texts]
        return list(numbers), np.array(each)
