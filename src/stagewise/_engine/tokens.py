"""Tokenize prompts with their answers, as training would, and find where the answer begins."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stagewise._engine.control_tokens import GUARD, ControlTokens, unguarded
from stagewise._engine.packing import Tokens, shared_length
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer
from stagewise._text.shapes import outline

# Pairs are tokenized this many at a time, which bounds the memory.
LOT = 10_000


class EncodedPair(NamedTuple):
    """The tokens of a context and of the answer after it.

    The `lead` is the text that the answer's tokens take from before the answer: usually one space.
    """

    context: Tokens
    answer: Tokens
    lead: str


class Outlines(NamedTuple):
    """The `distinct` outlines of a vocabulary's tokens, and for each token the index of its outline among them."""

    distinct: list[str]
    by_token: np.ndarray


class _Boundary(NamedTuple):
    """The ids of a context with its answer, and where the context ends, in tokens and in characters."""

    ids: list[int]
    context_tokens: int
    context_characters: int


class Vocabulary:
    """A tokenizer, asked the few things that scoring needs. The tokenizer itself is never changed.

    Attributes:
        size: The number of tokens that both the tokenizer and the model have.
        special: The special tokens, with those that the tokenizer has no role for, such as `<|channel|>`.
        opening: The tokens that the tokenizer puts before every text.
    """

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.tokenizer = tokenizer
        self.size = min(size, len(tokenizer))
        added_special = [token for token, added in tokenizer.added_tokens_decoder.items() if added.special]
        self.special = frozenset([*tokenizer.all_special_ids, *added_special])
        self.controls = ControlTokens(tokenizer)
        self._anchor = self._ids(["a"])[0]  # a text to decode other tokens after
        self.opening = self._find_opening()

    def encode(self, pairs: Sequence[tuple[str, str]], templated: Sequence[bool] = ()) -> Iterator[EncodedPair]:
        """Yield the tokens of each pair of a text and the answer after it.

        The two are encoded together, and a token that spans the boundary belongs to the answer. Text from a chat
        template is `templated`, and has its special tokens already. By default, no pair is.
        """
        remaining_templated = iter(templated)
        for start in range(0, len(pairs), LOT):
            lot = pairs[start : start + LOT]
            for (before, _answer), boundary in zip(lot, self._boundaries(lot), strict=True):
                is_templated = next(remaining_templated, False)
                tokens = self._with_opening(boundary.ids, is_templated)
                added = len(tokens) - len(boundary.ids)
                answer_start = added + boundary.context_tokens
                lead = unguarded(before[boundary.context_characters :])
                yield EncodedPair(tokens[:answer_start], tokens[answer_start:], lead)

    def whole(self, texts: list[str], templated: bool = False) -> list[Tokens]:
        """Return each text's tokens, after those that the tokenizer puts before a text that is not `templated`."""
        return [self._with_opening(ids, templated) for ids in self._ids(texts)]

    def start(self) -> Tokens:
        """Return what to put before a text so that its first token can be scored.

        That is nothing if the tokenizer puts a token there itself.
        """
        if self.opening:
            return ()
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return (token,)
        raise InputError("The tokenizer has no token to start a text with, so a first word cannot be scored.")

    def texts(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        """Return what each sequence adds to a text. Decoded alone, it could lose its first space."""
        anchored = [[*self._anchor, *tokens] for tokens in sequences]
        anchor, *decoded = self.tokenizer.batch_decode([self._anchor, *anchored], clean_up_tokenization_spaces=False)
        return [text[len(anchor) :] for text in decoded]

    def text(self, tokens: Sequence[int]) -> str:
        """Return what these tokens add to a text, without any that the vocabulary lacks."""
        known = [token for token in tokens if 0 <= token < self.size]
        return self.texts([known])[0]

    @cached_property
    def outlines(self) -> Outlines:
        """The outlines of the tokens. Special tokens have the empty one."""
        sequences = [[] if token in self.special else [token] for token in range(self.size)]
        index_by_outline: dict[str, int] = {}
        by_token = []
        for text in self.texts(sequences):
            index = index_by_outline.setdefault(outline(text), len(index_by_outline))
            by_token.append(index)
        return Outlines(list(index_by_outline), np.array(by_token))

    def _find_opening(self) -> Tokens:
        """Read the opening from a text's ids, because `add_bos_token` can say False while one is added."""
        ids = self.tokenizer("a")["input_ids"]
        for start in range(len(ids)):
            if ids[start : start + len(self._anchor)] == self._anchor:
                return tuple(ids[:start])
        return ()

    def _ids(self, texts: list[str]) -> list[list[int]]:
        """Return each text's ids, with nothing added. Guarded control tokens are spelled as text."""
        if not texts:
            return []
        ids_by_text = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        for place, text in enumerate(texts):
            if GUARD in text:
                ids_by_text[place] = self.controls.encode(text).ids
        return ids_by_text

    def _with_opening(self, ids: list[int], templated: bool) -> Tokens:
        """Put the opening before these ids, unless they have it already or come from a chat template."""
        tokens = tuple(ids)
        if templated or tokens[: len(self.opening)] == self.opening:
            return tokens
        return self.opening + tokens

    def _boundaries(self, pairs: Sequence[tuple[str, str]]) -> Iterator[_Boundary]:
        """Tokenize each pair as one text, and find where its context ends. Spaces at that end go to the answer."""
        texts = [before + answer for before, answer in pairs]
        prompts = [before.rstrip(" ") for before, _ in pairs]
        if self.tokenizer.is_fast:
            return self._boundaries_by_offsets(texts, prompts)
        return self._boundaries_by_shared_tokens(texts, prompts)

    def _boundaries_by_offsets(self, texts: list[str], prompts: list[str]) -> Iterator[_Boundary]:
        encoded = self.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        rows = zip(texts, prompts, encoded["input_ids"], encoded["offset_mapping"], strict=True)
        for text, prompt, ids, spans in rows:
            if GUARD in text:
                as_text = self.controls.encode(text)
                yield _boundary_at(len(prompt), as_text.ids, as_text.offsets)
            else:
                yield _boundary_at(len(prompt), ids, spans)

    def _boundaries_by_shared_tokens(self, texts: list[str], prompts: list[str]) -> Iterator[_Boundary]:
        """Compare each text's tokens with its prompt's, for a slow tokenizer, which gives no offsets."""
        for ids, prompt_ids, prompt in zip(self._ids(texts), self._ids(prompts), prompts, strict=True):
            yield _Boundary(ids, shared_length(ids, prompt_ids), len(prompt))


def _boundary_at(prompt_length: int, ids: list[int], spans: list[tuple[int, int]]) -> _Boundary:
    """Return the boundary before the first token whose span of characters reaches past the prompt."""
    context_characters = 0
    for place, (_, end) in enumerate(spans):
        if end > prompt_length:
            return _Boundary(ids, place, context_characters)
        context_characters = end
    return _Boundary(ids, len(ids), context_characters)
