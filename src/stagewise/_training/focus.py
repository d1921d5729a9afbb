"""Choose each batch by the losses that training has computed anyway."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stagewise._errors import InputError, require_count, require_seed

# An example whose loss is under this, in nats, is learned.
LEARNED_LOSS = 0.3
# An example's visits are judged in blocks of this many.
BLOCK = 12
# A block has stalled if it does not bring the mean loss down to this share of the block before's.
STALLED = 0.8
# The standard deviation of the noise that is added to each example's log priority.
JITTER = 0.2

# An example that was given up is taken back as soon as one visit has a loss under this.
_TAKEN_BACK_LOSS = LEARNED_LOSS / 10
# This log priority puts an example that was never drawn before any that was.
_NEVER_DRAWN_PRIORITY = 1e3
# This stands for the mean loss before the first block, so that the first cannot stall.
_NO_BLOCK_YET = 1e30
# Rounding may take a loss this far below zero.
_LEAST_LOSS = -1e-3
# This keeps the sampler's random numbers apart from others that are drawn with the same seed.
_RANDOM_STREAM = 7


@dataclass
class _State:
    """What a sampler remembers, as arrays of floats. All but the first have an entry for each example.

    The names of the fields are the keys in saved checkpoints.

    Attributes:
        batches: One entry, the number of batches drawn so far.
        drawn: The number of the batch that last held the example, counting from 1, or 0 if none has.
        loss: Its latest loss.
        visits: How many losses it has had.
        block: The sum of its losses in the current block, over `BLOCK`. At the block's end that is their mean.
        last_block: Its mean loss in the block before.
        given_up: 1 if it is given up, and 0 if not.
    """

    batches: np.ndarray
    drawn: np.ndarray
    loss: np.ndarray
    visits: np.ndarray
    block: np.ndarray
    last_block: np.ndarray
    given_up: np.ndarray


class FocusSampler:
    """A sampler of batches of indices that favours the examples not yet learned.

    It can be a DataLoader's `batch_sampler`. After each batch, give `update` its examples' losses.

    After one pass, an example's turn comes by the steps that it has waited times `(loss + 0.3)²`, so a learned one is
    still revisited. One that stalls while most are learned is given up: it then counts as learned, until it is.

    Args:
        size: The number of examples.
        batch_size: The number of examples in a batch. It is lowered to `size` if it is more.
        seed: Seeds the order of the batches.
    """

    def __init__(self, size: int, batch_size: int, *, seed: int = 0) -> None:
        require_count("size", size, 1)
        require_count("batch_size", batch_size, 1)
        require_seed(seed)
        self._size = size
        self._batch_size = min(batch_size, size)
        self._seed = seed
        self._state = _State(
            batches=np.zeros(1),
            drawn=np.zeros(size),
            loss=np.ones(size),
            visits=np.zeros(size),
            block=np.zeros(size),
            last_block=np.full(size, _NO_BLOCK_YET),
            given_up=np.zeros(size),
        )

    def __len__(self) -> int:
        return math.ceil(self._size / self._batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        """Yield as many batches as an epoch has. Each is chosen only when it is asked for."""
        for _ in range(len(self)):
            yield self._draw_batch()

    def _draw_batch(self) -> list[int]:
        """Return the examples of the highest priority, in order of index, and note that they were drawn."""
        state = self._state
        state.batches += 1
        batch_number = int(state.batches[0])
        priorities = self._log_priorities(batch_number)
        highest_first = np.argpartition(-priorities, self._batch_size - 1)
        batch = np.sort(highest_first[: self._batch_size])
        state.drawn[batch] = batch_number
        return batch.tolist()

    def _log_priorities(self, batch_number: int) -> np.ndarray:
        """Return the log of each example's priority for this batch, with noise."""
        state = self._state
        noise = np.random.default_rng([self._seed, _RANDOM_STREAM, batch_number]).standard_normal(self._size)
        batches_waited = batch_number - state.drawn
        counted_loss = state.loss * (1 - state.given_up)
        priorities = np.log(batches_waited) + JITTER * noise
        priorities += 2 * np.log(counted_loss + LEARNED_LOSS)
        return np.where(state.drawn > 0, priorities, _NEVER_DRAWN_PRIORITY + noise)

    def update(self, indices: ArrayLike, losses: ArrayLike) -> None:
        """Record the losses of a batch. Losses that are not finite, as after an overflow, are passed over.

        Args:
            indices: The examples of the batch, as a list, an array or a tensor.
            losses: Each one's loss, as the sum over its answer's tokens, in nats.
        """
        index_array = _as_float_array(indices)
        loss_array = _as_float_array(losses)
        self._check_update(index_array, loss_array)
        is_finite = np.isfinite(loss_array)
        examples = index_array[is_finite].astype(int)
        example_losses = loss_array[is_finite].clip(min=0)

        state = self._state
        state.loss[examples] = example_losses
        state.visits[examples] += 1
        state.block[examples] += example_losses / BLOCK
        taken_back = examples[example_losses < _TAKEN_BACK_LOSS]
        state.given_up[taken_back] = 0
        at_end_of_block = examples[state.visits[examples] % BLOCK == 0]
        self._judge_blocks(at_end_of_block)

    def _check_update(self, indices: np.ndarray, losses: np.ndarray) -> None:
        has_one_loss_each = indices.ndim == 1 and indices.shape == losses.shape
        is_in_range = (indices >= 0) & (indices < self._size)
        is_negative = losses < _LEAST_LOSS
        if not has_one_loss_each or not is_in_range.all() or is_negative.any():
            raise InputError(
                f"update needs indices from 0 to {self._size - 1}, and for each one a loss that is not negative."
            )

    def _judge_blocks(self, examples: np.ndarray) -> None:
        """Decide which of these examples are given up, now that each has ended a block, and start their next."""
        state = self._state
        mean_loss = state.block[examples]
        most_are_learned = (state.loss < LEARNED_LOSS).mean() >= 0.5
        has_stalled = mean_loss > STALLED * state.last_block[examples]
        was_given_up = state.given_up[examples] > 0
        is_unlearned = mean_loss > LEARNED_LOSS
        state.given_up[examples] = most_are_learned & (has_stalled | was_given_up) & is_unlearned
        state.last_block[examples] = mean_loss
        state.block[examples] = 0

    @property
    def given_up(self) -> list[int]:
        """Return the examples that cannot be learned, such as two that contradict each other."""
        return np.flatnonzero(self._state.given_up).tolist()

    def state_dict(self) -> dict[str, list[float]]:
        """Return the sampler's state as plain lists, to save with a checkpoint."""
        return {name: values.tolist() for name, values in vars(self._state).items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state.

        Args:
            state: What `state_dict` returned, for a sampler of the same size.
        """
        current = vars(self._state)
        for name, values in current.items():
            if len(state.get(name, ())) != len(values):
                raise InputError(f"This is not the state of a FocusSampler of {self._size:,} examples.")
        self._state = _State(**{name: np.array(state[name], float) for name in current})


def _as_float_array(values: ArrayLike) -> np.ndarray:
    """Return the values as an array of floats.

    A tensor goes through a list, since numpy cannot read one that has a gradient or lies on another device. It is
    known by its method, so that any library's tensors will do, and none has to be imported.
    """
    to_list = getattr(values, "tolist", None)
    if to_list is None:
        return np.asarray(values, float)
    return np.asarray(to_list(), float)
