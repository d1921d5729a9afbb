"""Free greedy generation for many prompts at once, with the tokens that transformers' `generate` gives."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import torch

from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, unheard
from stagewise._scoring.cached import LOOK_BACK, CachedForward
from stagewise._scoring.forward import NotFinite
from stagewise._scoring.language_model import LanguageModel
from stagewise._scoring.packing import Tokens


class Request(NamedTuple):
    """The reply may take `tokens`, and `lines` unless that is None."""

    prompt: Tokens
    tokens: int
    lines: int | None


class Generated(NamedTuple):
    text: str
    ended: bool  # by itself, and not at the limit on its tokens


def generate(lm: LanguageModel, requests: Sequence[Request], advance: Advance = unheard) -> list[Generated]:
    done: dict[Request, Generated] = {}
    distinct = sorted(set(requests), key=lambda request: request[:2])
    with evaluating(lm.model):
        cached = CachedForward(lm.forward)
        for lot in _lots(distinct, 0.8 * LOOK_BACK * lm.forward.batch_tokens):
            cached.forget()
            done.update(zip(lot, _decode(lm, cached, lot), strict=True))
            advance(len(done) / len(distinct))
    return [done[request] for request in requests]


def _lots(requests: list[Request], room: float) -> Iterator[list[Request]]:
    """As many at a time as the KV cache holds to their ends."""
    lot, used = list[Request](), 0
    for request in requests:
        size = len(request.prompt) + request.tokens
        if lot and used + size > room:
            yield lot
            lot, used = [], 0
        lot.append(request)
        used += size
    yield from [lot] if lot else ()


def _decode(lm: LanguageModel, cached: CachedForward, requests: list[Request]) -> list[Generated]:
    settings, vocabulary = getattr(lm.model, "generation_config", None), lm.vocabulary
    penalty = getattr(settings, "repetition_penalty", None) or 1
    breaks_line = cache(lambda token: "\n" in vocabulary.text([token]))
    replies: list[Tokens] = [() for _ in requests]
    ended = [False] * len(requests)
    limits = [min(request.tokens, lm.forward.length - len(request.prompt)) for request in requests]

    def lines(i: int) -> list[str]:
        return vocabulary.text([t for t in replies[i] if t not in vocabulary.special]).lstrip().split("\n")

    while waiting := [i for i, reply in enumerate(replies) if not ended[i] and len(reply) < limits[i]]:
        texts = [requests[i].prompt + replies[i] for i in waiting]
        for batch, logits in cached.extend(texts):
            for row, n in zip(logits, batch, strict=True) if penalty != 1 else ():
                seen = torch.tensor(sorted(set(texts[n])), device=row.device)
                row[seen] = torch.where(row[seen] < 0, row[seen] * penalty, row[seen] / penalty)
            best = logits.max(-1)
            if not best.values.isfinite().all():
                raise NotFinite
            for n, token in zip(batch, best.indices.tolist(), strict=True):
                i, most = waiting[n], requests[waiting[n]].lines
                replies[i] += () if token in lm.ends else (token,)
                ended[i] = token in lm.ends or (most is not None and breaks_line(token) and len(lines(i)) > most)
    return [Generated("\n".join(lines(i)[: r.lines]).strip(), ended[i]) for i, r in enumerate(requests)]
