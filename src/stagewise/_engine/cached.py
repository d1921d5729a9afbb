"""A KV cache for packed rows, so that one more token costs one token."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stagewise._engine.forward import REFUSALS, TRIAL_READS, Forward, Pass
from stagewise._engine.packing import Query, Tokens

# The tokens that are remembered, and that one pass may look back on, as a multiple of its limit on new ones.
LOOK_BACK = 4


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
        if forward.remembers is None:
            _check_cache(forward)

    def forget(self) -> None:
        """Empty the cache. Its memory is kept, to be used again."""
        self._store.used = 0
        self._slots.clear()

    def run(self, queries: Sequence[Query]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches as `Forward` does. Each position that is read can be extended afterwards."""
        for batch, packed in self.forward.plan(queries):
            if packed and self.forward.remembers:
                result = self._run_and_remember(queries, batch)
            else:
                result = self.forward.run(queries, batch, packed)
            yield batch, result.by_read()

    def extend(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches: some sequences' indices, and the logits after each of those sequences.

        A sequence is cheap if it was read before without its last token.
        """
        self._make_room()
        cached = []
        uncached = []
        for index, tokens in enumerate(sequences):
            if tokens[:-1] in self._slots and len(tokens) <= self.forward.window:
                cached.append(index)
            else:
                uncached.append(index)

        for batch in self._step_batches(sequences, cached):
            yield batch, self._step([sequences[index] for index in batch])
        queries = [Query(sequences[index], reads=1) for index in uncached]
        for batch, logits in self.run(queries):
            yield [uncached[index] for index in batch], logits

    @property
    def _capacity(self) -> int:
        """The tokens that are remembered, and that one pass may look back on."""
        return LOOK_BACK * self.forward.batch_tokens

    def _make_room(self) -> None:
        if self._store.used > self._capacity:
            self.forget()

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

    def _step_batches(self, sequences: Sequence[Tokens], indices: list[int]) -> list[list[int]]:
        """Divide these sequences into batches of like length, each of which one `_step` can take."""
        capacity = self._capacity
        batches: list[list[int]] = [[]]
        for index in sorted(indices, key=lambda index: len(sequences[index])):
            rows = len(batches[-1]) + 1
            if rows > self.forward.batch_reads or rows * len(sequences[index]) > capacity:
                batches.append([])
            batches[-1].append(index)
        return [batch for batch in batches if batch]

    def _step(self, sequences: list[Tokens]) -> Tensor:
        """Run only the last token of each sequence, one to a row, and return the logits after it."""
        store = self._store
        device = self.forward.device
        lengths = np.array([len(tokens) for tokens in sequences])
        longest = lengths.max()

        # A row has the slots of its earlier tokens, and then its new token's slot, which also serves as padding.
        new_slots = store.used + np.arange(len(sequences))
        past = np.repeat(new_slots[:, None], longest, axis=1)
        for slots, tokens in zip(past, sequences, strict=True):
            slots[: len(tokens) - 1] = self._slots[tokens[:-1]]
            self._slots[tokens] = slots[: len(tokens)]
        store.past = torch.as_tensor(past, device=device)

        visible = torch.as_tensor(np.arange(longest) < lengths[:, None], device=device)
        positions = torch.as_tensor(lengths - 1, device=device)
        last_tokens = torch.as_tensor([tokens[-1] for tokens in sequences], device=device)
        inputs = {
            "input_ids": last_tokens[:, None],
            "position_ids": positions[:, None],
            "attention_mask": self.forward.mask(visible[:, None]),
        }
        logits = self.forward.logits(inputs, store.cache())
        store.used += len(sequences)
        return logits[:, 0].float()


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
