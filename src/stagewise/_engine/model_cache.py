"""Decoding on the model's own cache, for what packed rows cannot hold: recurrent layers, and text past a window."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from stagewise._engine.forward import REFUSALS, Forward
from stagewise._engine.packing import Query, Tokens, batches

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass
class _Lot:
    """Sequences that were started together, and padded on the left to one length.

    Attributes:
        rows: Each sequence's row in the cache.
        mask: [rows, tokens], which is 0 at the padding.
        cache: The model's cache, or None before the first pass.
    """

    rows: dict[Tokens, int]
    mask: Tensor
    cache: Any = None


class ModelCache:
    """Extends sequences by a token at a time. It remembers only those of the last call."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._lots: list[_Lot] = []
        self._parameters = inspect.signature(type(forward.unwrapped_model).forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._parameters), _CACHE_NAMES[1])

    def forget(self) -> None:
        """Empty the cache."""
        self._lots = []

    def extend(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches: some sequences' indices, and the logits after each of those sequences."""
        lot_by_sequence = {tokens: number for number, lot in enumerate(self._lots) for tokens in lot.rows}
        indices_by_lot = defaultdict(list)
        for index, tokens in enumerate(sequences):
            indices_by_lot[lot_by_sequence.get(tokens[:-1])].append(index)
        new = sorted(indices_by_lot.pop(None, []), key=lambda index: len(sequences[index]))

        self._lots = [self._lots[number] for number in indices_by_lot if number is not None]
        for lot, indices in zip(self._lots, indices_by_lot.values(), strict=True):
            yield indices, self._step(lot, [sequences[index] for index in indices])
        queries = [Query(tokens, reads=1) for tokens in sequences]
        for indices in batches(queries, new, self._forward.batch_tokens, self._forward.batch_reads):
            yield indices, self._start([sequences[index] for index in indices])

    def _start(self, sequences: list[Tokens]) -> Tensor:
        """Run whole sequences as a new lot, and return the logits after each."""
        width = max(map(len, sequences))
        device = self._forward.device
        input_ids = torch.tensor([(0,) * (width - len(tokens)) + tokens for tokens in sequences], device=device)
        lengths = torch.tensor([len(tokens) for tokens in sequences], device=device)
        mask = torch.arange(width, device=device) >= width - lengths[:, None]
        lot = _Lot({tokens: row for row, tokens in enumerate(sequences)}, mask.long())
        self._lots.append(lot)
        return self._run(lot, input_ids)

    def _step(self, lot: _Lot, sequences: list[Tokens]) -> Tensor:
        """Run the last token of each sequence, after dropping the lot's rows that none of them continues."""
        device = self._forward.device
        parent_rows = [lot.rows[tokens[:-1]] for tokens in sequences]
        if parent_rows != list(range(len(lot.mask))):
            kept_rows = torch.tensor(parent_rows, device=device)
            lot.cache.reorder_cache(kept_rows)
            lot.mask = lot.mask[kept_rows]
        lot.rows = {tokens: row for row, tokens in enumerate(sequences)}
        lot.mask = torch.nn.functional.pad(lot.mask, (0, 1), value=1)
        return self._run(lot, torch.tensor([tokens[-1:] for tokens in sequences], device=device))

    def _run(self, lot: _Lot, input_ids: Tensor) -> Tensor:
        """Run these tokens after those in the lot's cache, and return the logits after the last of them."""
        new_tokens = input_ids.shape[1]
        # A model with no attention takes the mask of its new tokens alone.
        mask = lot.mask[:, -new_tokens:] if self._cache_name == "cache_params" else lot.mask
        inputs = {"input_ids": input_ids, "attention_mask": mask, "use_cache": True, self._cache_name: lot.cache}
        if "position_ids" in self._parameters:
            inputs["position_ids"] = (lot.mask.cumsum(1) - 1).clamp(min=0)[:, -new_tokens:]
        if "logits_to_keep" in self._parameters:
            inputs["logits_to_keep"] = 1
        output = self._forward.call(inputs)
        caches = [getattr(output, name, None) for name in _CACHE_NAMES]
        lot.cache = next((cache for cache in caches if cache is not None), None)
        return output.logits[:, -1].to(self._forward.device).float()


def model_cache_works(forward: Forward) -> bool:
    """Tell whether padded sequences, of which one stops early, get the logits that they get with no cache."""
    first, second, third = (query.tokens for query in forward.trial_queries())
    rounds = [[first[:-2], second[:-3], third[:-2]], [third[:-1], second[:-2]], [third, second[:-1]]]
    cache = ModelCache(forward)
    try:
        for sequences in rounds:
            for indices, logits in cache.extend(sequences):
                expected = torch.stack([forward.plain_logits(sequences[index])[-1] for index in indices])
                if not forward.agrees(logits, expected):
                    return False
    except REFUSALS:
        return False
    return True
