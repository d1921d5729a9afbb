"""A KV cache for packed rows, so that one more token costs one token."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stagewise._engine.forward import REFUSALS, ROW_WIDTH, TRIAL_READS, Forward, Pass
from stagewise._engine.model_cache import ModelCache, model_cache_works
from stagewise._engine.packing import Query, Tokens, shared_length
from stagewise._models.ranks import is_sharded

# The tokens that are remembered, and that one pass may look back on, as a multiple of its limit on new ones.
LOOK_BACK = 4
MOST_PER_ROW = 16  # sequences that are extended in one row


class _KVStore:
    """Each layer's keys and values, a token to a slot.

    Attributes:
        used: How many slots are taken. A pass writes its tokens after them, and its caller then counts them.
        past: [rows, tokens], the slots that each row of the next pass sees, with those of its new tokens. If it is
            None, the pass sees only its new tokens.
    """

    def __init__(self) -> None:
        self.used = 0
        self.past: Tensor | None = None
        self._buffers: dict[tuple[int, str], Tensor] = {}  # [slots, heads, head size], by layer and "keys" or "values"

    def cache(self) -> Any:
        """Return a cache of transformers that reads and writes this store."""
        from transformers import DynamicCache

        def update(keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
            return self._update((layer, "keys"), keys), self._update((layer, "values"), values)

        cache = DynamicCache()
        cache.update = update
        return cache

    def _update(self, name: tuple[int, str], states: Tensor) -> Tensor:
        """Store new keys or values, and return all that attention is to see. Both are [rows, heads, tokens, size]."""
        by_token = states.transpose(1, 2)
        end = self.used + by_token.shape[:2].numel()
        buffer = self._buffer(name, end, like=by_token)
        buffer[self.used : end].view(by_token.shape).copy_(by_token)
        if self.past is None:
            return states
        seen = buffer.index_select(0, self.past.flatten().to(buffer.device))
        return seen.unflatten(0, self.past.shape).transpose(1, 2)

    def _buffer(self, name: tuple[int, str], slots: int, like: Tensor) -> Tensor:
        """Return a buffer with at least this many slots. One that must grow gets half as many more."""
        buffer = self._buffers.get(name)
        if buffer is not None and len(buffer) >= slots:
            return buffer
        larger = like.new_empty(slots + slots // 2, *like.shape[2:])
        if buffer is not None:
            larger[: self.used] = buffer[: self.used]
        self._buffers[name] = larger
        return larger


class CachedForward:
    """Runs queries as `Forward` does, and remembers their tokens. The weights must not change meanwhile.

    Past a limit it forgets everything, and what is needed again is run again.
    """

    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self._store = _KVStore()
        self._slots: dict[Tokens, np.ndarray] = {}  # for each sequence that can be extended, its tokens' slots
        self._least_room = 0
        self._model_cache = ModelCache(forward)
        if forward.remembers is None:
            _check_cache(forward)

    def forget(self) -> None:
        """Empty the cache. Its memory is kept, to be used again."""
        self._forget_slots()
        self._model_cache.forget()

    def run(self, queries: Sequence[Query], shared_reads: bool = False) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches as `Forward.plan` divides them. Each position that is read can be extended afterwards."""
        for batch, packed in self.forward.plan(queries, shared_reads):
            if packed and self.forward.remembers:
                result = self._run_and_remember(queries, batch)
            else:
                result = self.forward.run(queries, batch, packed)
            yield batch, result.by_read()

    def extend(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches: some sequences' indices, and the logits after each of those sequences.

        A sequence is cheap if it was read before without its last token.
        """
        # Forgetting must leave room to go on, or every token would start afresh.
        self._least_room = 2 * max(map(len, sequences), default=0)
        self._make_room()
        cached, uncached, unpackable = self._by_way_of_running(sequences)
        for batch, per_row in self._step_batches(sequences, cached):
            yield batch, self._step([sequences[index] for index in batch], per_row)
        for batch, logits in self._model_cache.extend([sequences[index] for index in unpackable]):
            yield [unpackable[index] for index in batch], logits
        queries = [Query(sequences[index], reads=1) for index in uncached]
        for batch, logits in self.run(queries, shared_reads=True):
            yield [uncached[index] for index in batch], logits

    def _by_way_of_running(self, sequences: Sequence[Tokens]) -> tuple[list[int], list[int], list[int]]:
        """Return the indices of the sequences that our cache extends, that are run whole, and that the model's does."""
        forward = self.forward
        cached = []
        uncached = []
        unpackable = []
        for index, tokens in enumerate(sequences):
            is_packable = forward.remembers and len(tokens) <= forward.window
            if is_packable and tokens[:-1] in self._slots:
                cached.append(index)
            elif is_packable or len(tokens) > forward.rope_switch or not self._has_model_cache():
                uncached.append(index)
            else:
                unpackable.append(index)
        return cached, uncached, unpackable

    def _has_model_cache(self) -> bool:
        """Tell whether the model's own cache works. Its trial would put the ranks of a sharded model out of step."""
        if self.forward.has_own_cache is None:
            self.forward.has_own_cache = not is_sharded(self.forward.model) and model_cache_works(self.forward)
        return self.forward.has_own_cache

    @property
    def _capacity(self) -> int:
        """The tokens that are remembered, and that one pass may look back on."""
        return LOOK_BACK * self.forward.batch_tokens

    def _make_room(self) -> None:
        if self._store.used > max(self._capacity, self._least_room):
            self._forget_slots()

    def _forget_slots(self) -> None:
        self._store.used = 0
        self._slots.clear()

    def _run_and_remember(self, queries: Sequence[Query], batch: list[int]) -> Pass:
        """Make a packed pass, and note the slots of each prefix that it reads."""
        self._make_room()
        store = self._store
        store.past = None
        result = self.forward.run(queries, batch, packed=True, cache=store.cache())
        width = max(len(row.tokens) for row in result.rows)
        for row in result.rows:
            for index, path in row.paths.items():
                query = queries[index]
                slots = store.used + np.array(path)
                for length in query.read_lengths():
                    self._slots[query.tokens[:length]] = slots[:length]
            store.used += width
        return result

    def _step_batches(self, sequences: Sequence[Tokens], indices: list[int]) -> Iterator[tuple[list[int], int]]:
        """Divide these sequences into batches for `_step`, and yield each with the number that share a row.

        Sequences in one row read the keys and values of a common prefix once. Each also attends, in vain, to the
        others' own tokens, so a row has only as many as keep those to about `ROW_WIDTH`.
        """
        if not indices:
            return
        order = sorted(indices, key=lambda index: sequences[index])
        in_order = [sequences[index] for index in order]
        own_tokens = sum(len(tokens) - shared_length(before, tokens) for before, tokens in pairwise([(), *in_order]))
        mean_own_tokens = math.ceil(own_tokens / len(order))
        per_row = min(max(ROW_WIDTH // mean_own_tokens, 1), MOST_PER_ROW)

        row_length = max(map(len, in_order)) + per_row * mean_own_tokens
        most_rows = max(self._capacity // row_length, 1)
        batch_size = min(most_rows * per_row, self.forward.batch_reads)
        for start in range(0, len(order), batch_size):
            yield order[start : start + batch_size], per_row

    def _step(self, sequences: list[Tokens], most_per_row: int) -> Tensor:
        """Run only the last token of each sequence, and return the logits after it."""
        store = self._store
        device = self.forward.device
        row_count = math.ceil(len(sequences) / most_per_row)
        per_row = math.ceil(len(sequences) / row_count)
        padded = sequences + [sequences[-1]] * (row_count * per_row - len(sequences))

        paths = []
        for new_slot, tokens in enumerate(padded, start=store.used):
            self._slots[tokens] = np.append(self._slots[tokens[:-1]], new_slot)
            paths.append(self._slots[tokens])
        past, visible = _seen_slots(paths, per_row)
        store.past = torch.as_tensor(past, device=device)

        last_tokens = torch.tensor([tokens[-1] for tokens in padded], device=device)
        positions = torch.tensor([len(tokens) - 1 for tokens in padded], device=device)
        inputs = {
            "input_ids": last_tokens.view(row_count, per_row),
            "position_ids": positions.view(row_count, per_row),
            "attention_mask": self.forward.mask(torch.as_tensor(visible, device=device)),
        }
        logits = self.forward.logits(inputs, store.cache())
        store.used += len(padded)
        return logits.flatten(0, 1)[: len(sequences)].float()


def _seen_slots(paths: list[np.ndarray], per_row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the slots that each row reads, as [rows, slots], and which of them each of its sequences sees.

    `paths` has the slots of each sequence. A row's slots are in order, so those of its new tokens come last.
    """
    rows = [paths[start : start + per_row] for start in range(0, len(paths), per_row)]
    slots_by_row = [np.unique(np.concatenate(row)) for row in rows]
    width = max(len(slots) for slots in slots_by_row)
    past = np.zeros((len(rows), width), dtype=np.int64)
    visible = np.zeros((len(rows), per_row, width), dtype=bool)
    for number, (row, slots) in enumerate(zip(rows, slots_by_row, strict=True)):
        padding = width - len(slots)
        past[number, padding:] = slots
        for place, path in enumerate(row):
            visible[number, place, padding + np.searchsorted(slots, path)] = True
    return past, visible


def _check_cache(forward: Forward) -> None:
    """Find out whether the cache works with this model, and record that in `forward.remembers`."""
    if not forward.packs:
        forward.remembers = False
        return
    forward.remembers = True  # The trial itself must use the cache.
    forward.remembers = _cache_keeps_logits(forward)


def _cache_keeps_logits(forward: Forward) -> bool:
    """Tell whether a last token that is run from the cache gets the logits that it gets without one."""
    queries = forward.trial_queries()
    expected: dict[int, Tensor] = {}
    for batch, logits in forward(queries):
        last_reads = logits[TRIAL_READS - 1 :: TRIAL_READS]
        expected.update(zip(batch, last_reads, strict=True))

    cached = CachedForward(forward)
    try:
        list(cached.run([Query(query.tokens[:-1], reads=1) for query in queries]))
        for batch, logits in cached.extend([query.tokens for query in queries]):
            if not forward.agrees(logits, torch.stack([expected[index] for index in batch])):
                return False
    except REFUSALS:
        return False
    return True
