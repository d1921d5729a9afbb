"""Choose each batch by the losses that training has computed anyway."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stagewise._errors import InputError, require_count, require_seed

# An example whose loss is under this, in nats, is learned.
LEARNED_LOSS = 0.3
# Visits are judged in blocks of this many. One that does not bring the mean loss down to this share has stalled.
BLOCK, STALLED = 12, 0.8
JITTER = 0.2


class FocusSampler:
    """Batches of indices that favour the examples not yet learned. It can be a DataLoader's `batch_sampler`.

    After each batch, give `update` its examples' losses: each one's sum over its answer's tokens, in nats.

    After one pass, an example's turn comes by the steps that it has waited times `(loss + 0.3)²`, so a learned one is
    still revisited. One that stalls while most are learned is given up: it then counts as learned, until it is.
    """

    def __init__(self, size: int, batch_size: int, *, seed: int = 0) -> None:
        require_count("size", size, 1)
        require_count("batch_size", batch_size, 1)
        require_seed(seed)
        self._size, self._batch_size, self._seed = size, min(batch_size, size), seed
        self._state: dict[str, np.ndarray] = {
            "batches": np.zeros(1),
            "drawn": np.zeros(size),  # the batch that last held it
            "loss": np.ones(size),
            "visits": np.zeros(size),
            "block": np.zeros(size),
            "last_block": np.full(size, 1e30),
            "given_up": np.zeros(size),
        }

    def __len__(self) -> int:
        return -(-self._size // self._batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        """As many batches as an epoch has."""
        return (self._draw() for _ in range(len(self)))

    def _draw(self) -> list[int]:
        state = self._state
        state["batches"] += 1
        now = int(state["batches"][0])
        noise = np.random.default_rng([self._seed, 7, now]).standard_normal(self._size)
        urgency = np.log(now - state["drawn"]) + JITTER * noise
        urgency += 2 * np.log(state["loss"] * (1 - state["given_up"]) + LEARNED_LOSS)
        urgency = np.where(state["drawn"] > 0, urgency, 1e3 + noise)
        batch = np.sort(np.argpartition(-urgency, self._batch_size - 1)[: self._batch_size])
        state["drawn"][batch] = now
        return batch.tolist()

    def update(self, indices: ArrayLike, losses: ArrayLike) -> None:
        """Lists, arrays or tensors. Losses that are not finite, as after an overflow, are passed over."""
        at, loss = (np.asarray(x.tolist() if hasattr(x, "tolist") else x, float) for x in (indices, losses))
        if at.ndim != 1 or at.shape != loss.shape or (loss < -1e-3).any() or not np.isin(at // self._size, 0).all():
            raise InputError(
                f"update needs indices from 0 to {self._size - 1}, and for each one a loss that is not negative."
            )
        state = self._state
        at, loss = at[np.isfinite(loss)].astype(int), loss[np.isfinite(loss)].clip(min=0)
        state["loss"][at] = loss
        state["visits"][at] += 1
        state["block"][at] += loss / BLOCK
        state["given_up"][at[loss < LEARNED_LOSS / 10]] = 0
        judged = at[state["visits"][at] % BLOCK == 0]
        mean, most_learned = state["block"][judged], (state["loss"] < LEARNED_LOSS).mean() >= 0.5
        stalled = (mean > STALLED * state["last_block"][judged]) | (state["given_up"][judged] > 0)
        state["given_up"][judged] = most_learned & stalled & (mean > LEARNED_LOSS)
        state["last_block"][judged], state["block"][judged] = mean, 0

    @property
    def given_up(self) -> list[int]:
        """The examples that cannot be learned, such as two that contradict each other."""
        return np.flatnonzero(self._state["given_up"]).tolist()

    def state_dict(self) -> dict[str, list[float]]:
        """Plain lists, to save with a checkpoint."""
        return {name: values.tolist() for name, values in self._state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if any(len(state.get(name, ())) != len(values) for name, values in self._state.items()):
            raise InputError(f"This is not the state of a FocusSampler of {self._size:,} examples.")
        self._state = {name: np.array(state[name], float) for name in self._state}
