"""The log-probabilities of whole texts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stagewise._engine.forward import Forward, NotFinite
from stagewise._engine.packing import Query, Tokens
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, ignore_progress


def log_probabilities(forward: Forward, texts: Sequence[Tokens], advance: Advance = ignore_progress) -> np.ndarray:
    """Return each text's log-probability, summed over all its tokens but the first. Equal texts get equal sums."""
    distinct = list(dict.fromkeys(texts))
    queries = [Query(text[:-1], reads=len(text) - 1) for text in distinct]
    sums: dict[Tokens, float] = {}
    with evaluating(forward.model):
        for batch, packed in forward.plan(queries, shared_reads=True):
            result = forward.run(queries, batch, packed)
            batch_texts = [distinct[index] for index in batch]
            targets = next_tokens(batch_texts, result.logits.device)
            terms = finite_array(result.logits.log_softmax(-1)[result.read_positions, targets])

            reads = [queries[index].reads for index in batch]
            starts = np.cumsum([0, *reads[:-1]])
            sums.update(zip(batch_texts, np.add.reduceat(terms, starts), strict=True))
            advance(len(sums) / len(distinct))
    return np.array([sums[text] for text in texts])


def next_tokens(texts: Sequence[Tokens], device: torch.device) -> Tensor:
    """Return the tokens that a model is to predict in these texts, in one row: all but the first of each."""
    return torch.tensor([token for text in texts for token in text[1:]], device=device)


def finite_array(terms: Tensor) -> np.ndarray:
    """Return log-probabilities or losses as an array of float64. Raise `NotFinite` if any is NaN or infinite."""
    array = terms.cpu().double().numpy()
    if not np.isfinite(array).all():
        raise NotFinite
    return array
