"""The log-probabilities of whole texts."""

from collections.abc import Sequence

import numpy as np
import torch

from stagewise._engine.forward import Forward, NotFinite
from stagewise._engine.packing import Query, Tokens
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, unheard


def log_probabilities(forward: Forward, texts: Sequence[Tokens], advance: Advance = unheard) -> np.ndarray:
    """The sum over each text's tokens but the first. Equal texts get equal sums."""
    distinct = list(dict.fromkeys(texts))
    queries = [Query(text[:-1], len(text) - 1) for text in distinct]
    sums: dict[Tokens, float] = {}
    with evaluating(forward.model):
        for batch, packed in forward.plan(queries, shared_reads=True):
            _, logits, each = forward.run(queries, batch, packed)
            targets = torch.tensor([token for i in batch for token in distinct[i][1:]], device=logits.device)
            terms = logits.log_softmax(-1)[each, targets].cpu().double().numpy()
            if not np.isfinite(terms).all():
                raise NotFinite
            starts = np.cumsum([0, *(queries[i].reads for i in batch[:-1])])
            sums.update(zip((distinct[i] for i in batch), np.add.reduceat(terms, starts), strict=True))
            advance(len(sums) / len(distinct))
    return np.array([sums[text] for text in texts])
