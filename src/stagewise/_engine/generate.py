"""Free greedy generation for many prompts at once, with the tokens that transformers' `generate` gives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stagewise._engine.cached import LOOK_BACK, CachedForward
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Query, Tokens, shared_length
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, unheard


class Request(NamedTuple):
    """The reply may take `tokens`, and `lines` unless that is None. A right `draft` of it saves time."""

    prompt: Tokens
    tokens: int
    lines: int | None
    draft: Tokens = ()


class Generated(NamedTuple):
    text: str
    ended: bool  # by itself, and not at the limit on its tokens


def generate(lm: LanguageModel, requests: Sequence[Request], advance: Advance = unheard) -> list[Generated]:
    """One pass checks a whole draft, and only a reply that leaves its draft is decoded a token at a time."""
    done: dict[Request, Generated] = {}
    distinct = sorted(set(requests), key=lambda request: (*request[:2], request.draft))
    drafting = True
    with evaluating(lm.model):
        cached = CachedForward(lm.forward)
        for lot in _lots(distinct, 0.8 * LOOK_BACK * lm.forward.batch_tokens):
            cached.forget()
            replies = _Replies(lm, lot)
            if drafting:
                replies.check_drafts(cached)
            replies.decode(cached)
            drafting = replies.follow_drafts()
            done.update(zip(lot, replies.texts(), strict=True))
            advance(len(done) / len(distinct))
    return [done[request] for request in requests]


def follow(guess: Tokens, tops: Sequence[int]) -> Tokens:
    """Greedy output, from the top tokens along a guess: they hold up to the first one that differs from it."""
    return tuple(tops[: shared_length(guess, tuple(tops)) + 1])


def _lots(requests: list[Request], room: float) -> Iterator[list[Request]]:
    """As many at a time as the KV cache holds to their ends."""
    lot, used = list[Request](), 0
    for request in requests:
        size = len(request.prompt) + request.tokens + len(request.draft)
        if lot and used + size > room:
            yield lot
            lot, used = [], 0
        lot.append(request)
        used += size
    yield from [lot] if lot else ()


def _processors(lm: LanguageModel) -> Any:
    """What the model's generation config does to the logits, in `generate`'s order. Forced lengths are left out."""
    import transformers as t

    makers: dict[str, Callable[[Any], Any]] = {
        "sequence_bias": t.SequenceBiasLogitsProcessor,
        "repetition_penalty": lambda penalty: penalty != 1 and t.RepetitionPenaltyLogitsProcessor(float(penalty)),
        "no_repeat_ngram_size": t.NoRepeatNGramLogitsProcessor,
        "bad_words_ids": lambda words: t.NoBadWordsLogitsProcessor(words, sorted(lm.ends)),
        "suppress_tokens": lambda tokens: t.SuppressTokensLogitsProcessor(tokens, str(lm.forward.device)),
    }
    config = getattr(lm.model, "generation_config", None)
    made = (make(value) for name, make in makers.items() if (value := getattr(config, name, None)))
    return t.LogitsProcessorList(filter(None, made))


class _Replies:
    """The replies to some requests, as far as they have got."""

    def __init__(self, lm: LanguageModel, requests: list[Request]) -> None:
        self.lm, self.requests = lm, requests
        self.processors = _processors(lm)
        self.breaks_line = cache(lambda token: "\n" in lm.vocabulary.text([token]))
        self.tokens: list[Tokens] = [() for _ in requests]
        self.ended = [False] * len(requests)
        self.limits = [min(request.tokens, lm.forward.length - len(request.prompt)) for request in requests]

    def check_drafts(self, cached: CachedForward) -> None:
        waiting = self._waiting()
        drafts = [self._draft(i) for i in waiting]
        queries = [
            Query(self.requests[i].prompt + draft, len(draft) + 1) for i, draft in zip(waiting, drafts, strict=True)
        ]
        for batch, logits in cached.run(queries):
            texts = (
                queries[n].tokens[: len(queries[n].tokens) - back]
                for n in batch
                for back in reversed(range(queries[n].reads))
            )
            tops = iter(self._likeliest(logits, texts))
            for n in batch:
                for token in follow(drafts[n], list(islice(tops, queries[n].reads))):
                    if not self.ended[waiting[n]]:
                        self._add(waiting[n], token)

    def _draft(self, i: int) -> Tokens:
        """As much of it as one pass can check."""
        request, forward = self.requests[i], self.lm.forward
        draft = request.draft[: min(self.limits[i], forward.batch_reads) - 1]
        return draft[:room] if (room := forward.rope_switch - len(request.prompt)) >= 0 else draft

    def decode(self, cached: CachedForward) -> None:
        while waiting := self._waiting():
            texts = [self.requests[i].prompt + self.tokens[i] for i in waiting]
            for batch, logits in cached.extend(texts):
                for n, token in zip(batch, self._likeliest(logits, (texts[n] for n in batch)), strict=True):
                    self._add(waiting[n], token)

    def follow_drafts(self) -> bool:
        """Whether half of the drafts' tokens were right. With fewer, checking them costs more than it saves."""
        right = sum(shared_length(r.draft, tokens) for r, tokens in zip(self.requests, self.tokens, strict=True))
        return 2 * right >= sum(len(request.draft) for request in self.requests)

    def texts(self) -> list[Generated]:
        return [
            Generated("\n".join(self._lines(i)[: r.lines]).strip(), self.ended[i]) for i, r in enumerate(self.requests)
        ]

    def _waiting(self) -> list[int]:
        return [i for i, tokens in enumerate(self.tokens) if not self.ended[i] and len(tokens) < self.limits[i]]

    def _likeliest(self, logits: Tensor, texts: Iterable[Tokens]) -> list[int]:
        for row, text in zip(logits, texts, strict=True) if self.processors else ():
            row[:] = self.processors(torch.tensor([text], device=row.device), row[None])[0]
        best = logits.max(-1)
        if not best.values.isfinite().all():
            raise NotFinite
        return best.indices.tolist()

    def _add(self, i: int, token: int) -> None:
        most, is_end = self.requests[i].lines, token in self.lm.ends
        self.tokens[i] += () if is_end else (token,)
        self.ended[i] = is_end or (most is not None and self.breaks_line(token) and len(self._lines(i)) > most)

    def _lines(self, i: int) -> list[str]:
        vocabulary = self.lm.vocabulary
        return vocabulary.text([t for t in self.tokens[i] if t not in vocabulary.special]).lstrip().split("\n")
