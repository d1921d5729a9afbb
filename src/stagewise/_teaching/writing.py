"""Text that the base model writes, for teaching to practise on."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from stagewise._engine.cached import CachedForward
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens

LIKELIEST = 40  # tokens that each one is drawn from
LOT = 256
# Tokenizers number their tokens from the commonest on.
COMMON = 20_000


class Written(NamedTuple):
    """A continuation, and before each of its tokens the probability that the watched ones had."""

    tokens: Tokens
    expected: tuple[float, ...]


class Writer:
    """Samples text on one line, which never ends by itself. The caller turns gradients and dropout off."""

    def __init__(self, lm: LanguageModel, seed: int) -> None:
        self.lm, self.generator = lm, torch.Generator().manual_seed(seed)
        texts = lm.vocabulary.texts([[token] for token in range(lm.vocabulary.size)])
        barred = {n for n, text in enumerate(texts) if "\n" in text} | lm.vocabulary.special
        self._barred = torch.tensor(sorted(n for n in barred if n < len(texts)), dtype=torch.long)
        words = [n for n, text in enumerate(texts[:COMMON]) if n not in barred and text.strip()]
        # Most names that a model knows well are one capitalised token.
        self.names = [n for n in words if len(texts[n]) > 4 and texts[n][0] == " " and texts[n].istitle()] or words

    def __call__(self, starts: Sequence[Tokens], length: int, watched: Sequence[Tensor] = ()) -> list[Written]:
        """Each start's continuation, of `length` tokens where the model has room for them."""
        cached, written = CachedForward(self.lm.forward), [Written((), ())] * len(starts)
        for first in range(0, len(starts), LOT):
            cached.forget()
            for done in range(length):
                lot = range(first, min(first + LOT, len(starts)))
                lot_left = [i for i in lot if len(starts[i]) + done < self.lm.forward.length]
                for batch, logits in cached.extend([starts[i] + written[i].tokens for i in lot_left]):
                    expected = logits.softmax(-1) if watched else logits
                    for n, p, token in zip(batch, expected, self._draw(logits), strict=True):
                        i = lot_left[n]
                        mass = (p[watched[i]].sum().item(),) if watched else ()
                        written[i] = Written((*written[i].tokens, token), written[i].expected + mass)
        return written

    def _draw(self, logits: Tensor) -> list[int]:
        allowed = logits[:, : self.lm.vocabulary.size].index_fill(1, self._barred.to(logits.device), -torch.inf)
        best = allowed.topk(min(LIKELIEST, allowed.shape[1]))
        drawn = torch.multinomial(best.values.softmax(-1).cpu(), 1, generator=self.generator)
        return best.indices.cpu().gather(1, drawn)[:, 0].tolist()
