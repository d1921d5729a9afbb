"""A KV cache for packed rows, so that one more token costs one token."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stagewise._engine.forward import REFUSALS, Forward, Pass
from stagewise._engine.packing import Query, Tokens

# The tokens that are remembered, and that one pass may look back on, as a multiple of its limit on new ones.
LOOK_BACK = 4


class _KVStore:
    """Each layer's keys and values, a token to a slot. A model sees the slots in `past`, and then its new tokens."""

    def __init__(self) -> None:
        self.used = 0
        self.past: Tensor | None = None
        self._layers: dict[tuple[int, int], Tensor] = {}

    def _keep(self, place: tuple[int, int], new: Tensor) -> Tensor:
        tokens = new.transpose(1, 2)
        end, slots = self.used + tokens.shape[:2].numel(), self._layers.get(place)
        if slots is None or len(slots) < end:
            kept, slots = slots, new.new_empty(end + end // 2, *tokens.shape[2:])
            if kept is not None:
                slots[: self.used] = kept[: self.used]
            self._layers[place] = slots
        slots[self.used : end].view(tokens.shape).copy_(tokens)
        if self.past is None:
            return new
        return slots.index_select(0, self.past.flatten().to(slots.device)).unflatten(0, self.past.shape).transpose(1, 2)

    def cache(self) -> Any:
        from transformers import DynamicCache

        def update(keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
            return self._keep((layer, 0), keys), self._keep((layer, 1), values)

        cache = DynamicCache()
        cache.update = update
        return cache


class CachedForward:
    """Runs queries as `Forward` does, and remembers their tokens. The weights must not change meanwhile.

    Past a limit it forgets everything, and what is needed again is run again.
    """

    def __init__(self, forward: Forward) -> None:
        self.forward, self._store = forward, _KVStore()
        self._slots: dict[Tokens, np.ndarray] = {}
        if forward.remembers is None:
            forward.remembers = forward.packs
            forward.remembers = forward.packs and CachedForward(forward)._works()

    def _works(self) -> bool:
        queries = self.forward.trial_queries()
        expected = {
            i: row for batch, logits in self.forward(queries) for i, row in zip(batch, logits[1::2], strict=True)
        }
        try:
            list(self.run([Query(query.tokens[:-1], 1) for query in queries]))
            return all(
                self.forward.agrees(logits, torch.stack([expected[i] for i in batch]))
                for batch, logits in self.extend([query.tokens for query in queries])
            )
        except REFUSALS:
            return False

    def forget(self) -> None:
        self._store.used = 0
        self._slots.clear()

    def run(self, queries: Sequence[Query]) -> Iterator[tuple[list[int], Tensor]]:
        """As `Forward`. Each position that is read can be extended afterwards."""
        for batch, packed in self.forward.plan(queries):
            remembered = packed and self.forward.remembers
            done = self._remember(queries, batch) if remembered else self.forward.run(queries, batch, packed)
            yield batch, done.by_read()

    def _make_room(self) -> None:
        if self._store.used > LOOK_BACK * self.forward.batch_tokens:
            self.forget()

    def _remember(self, queries: Sequence[Query], batch: list[int]) -> Pass:
        self._make_room()
        store = self._store
        store.past = None
        done = self.forward.run(queries, batch, True, cache=store.cache())
        width = max(len(row.tokens) for row in done.rows)
        for row in done.rows:
            for i, path in row.paths.items():
                slots, (tokens, reads) = store.used + np.array(path), queries[i]
                self._slots.update({tokens[:n]: slots[:n] for n in range(len(tokens) - reads + 1, len(tokens) + 1)})
            store.used += width
        return done

    def extend(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """The logits after each sequence, which is cheap where the one without its last token was read before."""
        self._make_room()
        ready = [tokens[:-1] in self._slots and len(tokens) <= self.forward.window for tokens in sequences]
        batches: list[list[int]] = [[]]
        for i in sorted((i for i, kept in enumerate(ready) if kept), key=lambda i: len(sequences[i])):
            n = len(batches[-1]) + 1
            if n > self.forward.batch_reads or n * len(sequences[i]) > LOOK_BACK * self.forward.batch_tokens:
                batches.append([])
            batches[-1].append(i)
        for batch in filter(None, batches):
            yield batch, self._step([sequences[i] for i in batch])
        rest = [i for i, kept in enumerate(ready) if not kept]
        for batch, logits in self.run([Query(sequences[i], 1) for i in rest]):
            yield [rest[i] for i in batch], logits

    def _step(self, sequences: list[Tokens]) -> Tensor:
        """One token a row, each after its own earlier ones."""
        store, forward = self._store, self.forward
        lengths = np.array([len(tokens) for tokens in sequences])
        past = np.repeat(store.used + np.arange(len(sequences))[:, None], lengths.max(), axis=1)
        for row, tokens in zip(past, sequences, strict=True):
            row[: len(tokens) - 1] = self._slots[tokens[:-1]]
            self._slots[tokens] = row[: len(tokens)]
        store.past, visible, positions, last = (
            torch.as_tensor(values, device=forward.device)
            for values in (past, np.arange(lengths.max()) < lengths[:, None], lengths - 1, [s[-1] for s in sequences])
        )
        inputs = {"input_ids": last[:, None], "position_ids": positions[:, None]}
        logits = forward.logits(inputs | {"attention_mask": forward.mask(visible[:, None])}, store.cache())
        store.used += len(sequences)
        return logits[:, 0].float()
