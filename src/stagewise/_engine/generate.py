"""Free greedy generation for many prompts at once, with the tokens that transformers' `generate` gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stagewise._engine.cached import LOOK_BACK, CachedForward
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Query, Tokens, shared_length
from stagewise._engine.reply_reader import ReplyReader
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, ignore_progress
from stagewise._text.thoughts import THINK, THINKING_TOKENS

# The requests that are decoded together may fill this share of the KV cache.
CACHE_SHARE = 0.8


class Request(NamedTuple):
    """A prompt to reply to.

    Attributes:
        prompt: The prompt's tokens.
        tokens: The most tokens that the reply's answer may take. A thought before it gets `THINKING_TOKENS`.
        lines: The most lines that it may take, or None for any number.
        draft: A guess at the reply. A right one saves time, and a wrong one does not change the reply.
    """

    prompt: Tokens
    tokens: int
    lines: int | None
    draft: Tokens = ()


class Generated(NamedTuple):
    """A reply's final answer, and whether it `ended` by itself and not at the limit on its tokens.

    If the model never came to an answer, the text is its thought, after "<think>".
    """

    text: str
    ended: bool


def generate(lm: LanguageModel, requests: Sequence[Request], advance: Advance = ignore_progress) -> list[Generated]:
    """Return the greedy reply to each request.

    One pass checks a whole draft, and only a reply that leaves its draft is decoded a token at a time.
    """
    distinct = sorted(set(requests), key=lambda request: (request.prompt, request.tokens, request.draft))
    replies: dict[Request, Generated] = {}
    use_drafts = True
    with evaluating(lm.model):
        cached = CachedForward(lm.forward)
        reader = ReplyReader(lm.vocabulary)
        capacity = CACHE_SHARE * LOOK_BACK * lm.forward.batch_tokens
        for lot in _lots(distinct, capacity):
            cached.forget()
            decoder = _Decoder(lm, cached, reader, lot)
            if use_drafts:
                decoder.check_drafts()
            decoder.decode()
            use_drafts = decoder.drafts_were_useful()
            replies.update(zip(lot, decoder.results(), strict=True))
            advance(len(replies) / len(distinct))
    return [replies[request] for request in requests]


def greedy_along(guess: Tokens, top_tokens: Sequence[int]) -> Tokens:
    """Return as much of the greedy output as the top tokens along a guess show.

    They hold up to the first one that differs from the guess, and with it.
    """
    agreed = shared_length(guess, top_tokens)
    return tuple(top_tokens[: agreed + 1])


def _lots(requests: list[Request], capacity: float) -> Iterator[list[Request]]:
    """Yield as many requests at a time as a KV cache of this capacity holds to their ends. They come sorted."""
    lot: list[Request] = []
    used = 0
    for request in requests:
        size = _cached_tokens(request, lot)
        if lot and used + size > capacity:
            yield lot
            lot = []
            used = 0
            size = _cached_tokens(request, lot)
        lot.append(request)
        used += size
    if lot:
        yield lot


def _cached_tokens(request: Request, lot: list[Request]) -> int:
    """Return about how many tokens a request adds to the cache. A prefix of the whole lot is kept once in each row."""
    common = shared_length(lot[0].prompt, request.prompt) if lot else 0
    own_tokens = len(request.prompt) - common + len(request.draft)
    return own_tokens + min(common, own_tokens // 2) + request.tokens


def _logits_processors(lm: LanguageModel) -> Any:
    """Return what the model's generation config does to the logits, in the order of transformers' `generate`.

    Forced lengths are left out.
    """
    import transformers

    config: Any = getattr(lm.model, "generation_config", None)
    processors = transformers.LogitsProcessorList()
    if getattr(config, "sequence_bias", None):
        processors.append(transformers.SequenceBiasLogitsProcessor(config.sequence_bias))
    if getattr(config, "repetition_penalty", None) and config.repetition_penalty != 1:
        processors.append(transformers.RepetitionPenaltyLogitsProcessor(float(config.repetition_penalty)))
    if getattr(config, "no_repeat_ngram_size", None):
        processors.append(transformers.NoRepeatNGramLogitsProcessor(config.no_repeat_ngram_size))
    if getattr(config, "bad_words_ids", None):
        processors.append(transformers.NoBadWordsLogitsProcessor(config.bad_words_ids, sorted(lm.ends)))
    if getattr(config, "suppress_tokens", None):
        processors.append(transformers.SuppressTokensLogitsProcessor(config.suppress_tokens, str(lm.forward.device)))
    return processors


def _read_prefixes(queries: Iterable[Query]) -> Iterator[Tokens]:
    """Yield the tokens before each row of the logits that these queries read."""
    for query in queries:
        for length in query.read_lengths():
            yield query.tokens[:length]


@dataclass(slots=True)
class _Reply:
    """The reply to a request, as far as it has got. `limit` is the most tokens that the request and the model allow."""

    request: Request
    limit: int
    tokens: Tokens = ()
    ended: bool = False


class _Decoder:
    """Decodes the replies to requests that fit into the KV cache together."""

    def __init__(self, lm: LanguageModel, cached: CachedForward, reader: ReplyReader, requests: list[Request]) -> None:
        self._lm = lm
        self._cached = cached
        self._reader = reader
        self._processors = _logits_processors(lm)
        self._breaks_line = cache(lambda token: "\n" in lm.vocabulary.text([token]))
        self._replies = []
        for request in requests:
            room = lm.forward.length - len(request.prompt)
            self._replies.append(_Reply(request, limit=min(request.tokens, room)))

    def check_drafts(self) -> None:
        """Start each reply with the part of its draft that the model agrees with, and the token after that."""
        replies = self._unfinished()
        drafts = [self._checkable_draft(reply) for reply in replies]
        queries = [
            Query(reply.request.prompt + draft, reads=len(draft) + 1)
            for reply, draft in zip(replies, drafts, strict=True)
        ]
        for batch, logits in self._cached.run(queries, shared_reads=True):
            prefixes = _read_prefixes(queries[index] for index in batch)
            top_tokens = iter(self._likeliest(logits, prefixes))
            for index in batch:
                reply = replies[index]
                along_draft = list(islice(top_tokens, queries[index].reads))
                for token in greedy_along(drafts[index], along_draft):
                    if not reply.ended:
                        self._add_token(reply, token)

    def decode(self) -> None:
        """Add a token at a time to each reply, until it ends or reaches its limit."""
        replies = self._next_replies()
        while replies:
            sequences = [reply.request.prompt + reply.tokens for reply in replies]
            for batch, logits in self._cached.extend(sequences):
                tokens = self._likeliest(logits, (sequences[index] for index in batch))
                for index, token in zip(batch, tokens, strict=True):
                    self._add_token(replies[index], token)
            replies = self._next_replies()

    def drafts_were_useful(self) -> bool:
        """Tell whether half of the drafts' tokens were right. With fewer, checking them costs more than it saves."""
        right = sum(shared_length(reply.request.draft, reply.tokens) for reply in self._replies)
        drafted = sum(len(reply.request.draft) for reply in self._replies)
        return 2 * right >= drafted

    def results(self) -> list[Generated]:
        """Return each reply as text, without any lines past its limit."""
        results = []
        for reply in self._replies:
            if self._reader.part(reply.request.prompt, reply.tokens).is_thinking:
                text = THINK + self._reader.plain_text(reply.tokens).strip().removeprefix(THINK)
            else:
                text = "\n".join(self._lines(reply)[: reply.request.lines])
            results.append(Generated(text.strip(), reply.ended))
        return results

    def _unfinished(self) -> list[_Reply]:
        return [reply for reply in self._replies if not reply.ended and len(reply.tokens) < reply.limit]

    def _next_replies(self) -> list[_Reply]:
        """Return the replies that get a token now. Where thoughts have outgrown the cache, the later ones wait."""
        room = LOOK_BACK * self._lm.forward.batch_tokens / 2
        replies: list[_Reply] = []
        for reply in self._unfinished():
            if reply.limit > reply.request.tokens:
                room -= len(reply.request.prompt) + len(reply.tokens)
            if room >= 0 or not replies:
                replies.append(reply)
        return replies

    def _checkable_draft(self, reply: _Reply) -> Tokens:
        """Return as much of the reply's draft as one pass can check."""
        forward = self._lm.forward
        reads = min(reply.limit, forward.batch_reads)
        draft = reply.request.draft[: reads - 1]
        # A draft that crossed the switch would change the position encoding of the tokens before it.
        room_before_switch = forward.rope_switch - len(reply.request.prompt)
        if room_before_switch >= 0:
            return draft[:room_before_switch]
        return draft

    def _likeliest(self, logits: Tensor, prefixes: Iterable[Tokens]) -> list[int]:
        """Return the likeliest token of each row. Only the logits processors read the tokens before the rows."""
        if self._processors:
            self._process(logits, list(prefixes))
        best = logits.max(-1)
        if not best.values.isfinite().all():
            raise NotFinite
        return best.indices.tolist()

    def _process(self, logits: Tensor, prefixes: list[Tokens]) -> None:
        """Apply the logits processors in place, at once to all rows whose prefixes have the same length."""
        rows_by_length = defaultdict(list)
        for row, prefix in enumerate(prefixes):
            rows_by_length[len(prefix)].append(row)
        for rows in rows_by_length.values():
            input_ids = torch.tensor([prefixes[row] for row in rows], device=logits.device)
            logits[rows] = self._processors(input_ids, logits[rows])

    def _add_token(self, reply: _Reply, token: int) -> None:
        """Add a token to a reply. An end token ends it, and so does a line too many."""
        if token in self._lm.ends:
            reply.ended = True
            return
        reply.tokens += (token,)
        max_lines = reply.request.lines
        if max_lines is not None and self._breaks_line(token):
            reply.ended = len(self._lines(reply)) > max_lines
        if len(reply.tokens) == reply.limit and not reply.ended:
            self._make_room_for_thought(reply)

    def _make_room_for_thought(self, reply: _Reply) -> None:
        """Raise a reply's limit by the tokens that it has spent before its answer, if it has thought."""
        request = reply.request
        thought_tokens = self._reader.thought_length(request.prompt, reply.tokens)
        room = self._lm.forward.length - len(request.prompt)
        reply.limit = min(request.tokens + min(thought_tokens, THINKING_TOKENS), room)

    def _lines(self, reply: _Reply) -> list[str]:
        """Return the lines of a reply's answer, without any white space that it starts with."""
        return self._reader.part(reply.request.prompt, reply.tokens).answer.lstrip().split("\n")
