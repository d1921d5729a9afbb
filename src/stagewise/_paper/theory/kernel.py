"""The inner loop of ReLU attention for a CPU, where thin matrix products run at a tenth of its speed."""

import numpy as np
from numba import config, njit, prange, set_num_threads

MOST_CHUNKS = 32  # of prompts, which the threads share out


def use_threads(count: int) -> None:
    """Let the kernel use at most so many threads. By itself, numba takes every core and ignores OMP_NUM_THREADS."""
    set_num_threads(min(count, config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


@njit(parallel=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def active_sums(
    queries: np.ndarray, keys: np.ndarray, labels: np.ndarray, key_sums: np.ndarray, outputs: np.ndarray
) -> None:
    """Fill key_sums = Σ labels_i [keys_i·query > 0] keys_i, and outputs = key_sums·query.

    All settings are done while a prompt's keys are in the cache. `queries` and `key_sums` are [prompts, settings, d],
    `keys` is [prompts, d, length], `labels` [prompts, length] and `outputs` [prompts, settings].
    """
    prompts, settings, _ = queries.shape
    chunks = min(prompts, MOST_CHUNKS)
    for chunk in prange(chunks):
        active_labels = np.empty(keys.shape[2], keys.dtype)
        first = chunk * prompts // chunks
        end = (chunk + 1) * prompts // chunks
        for prompt in range(first, end):
            for setting in range(settings):
                query = queries[prompt, setting]
                _fill_active_labels(query, keys[prompt], labels[prompt], active_labels)
                outputs[prompt, setting] = _fill_key_sum(query, keys[prompt], active_labels, key_sums[prompt, setting])


@njit(inline="always")
def _fill_active_labels(query: np.ndarray, keys: np.ndarray, labels: np.ndarray, result: np.ndarray) -> None:
    """Fill `result` with the label of each key whose score is positive, and with zero for the others.

    The scores are summed in `result` itself, two dimensions to a pass. An odd last one is added in the final pass.
    """
    d, length = keys.shape
    zero = keys.dtype.type(0)
    result[:] = zero
    for dimension in range(0, d - 1, 2):
        first_factor = query[dimension]
        second_factor = query[dimension + 1]
        first_row = keys[dimension]
        second_row = keys[dimension + 1]
        for token in range(length):
            result[token] += first_factor * first_row[token] + second_factor * second_row[token]

    last_factor = query[d - 1] if d % 2 else zero
    last_row = keys[d - 1]
    for token in range(length):
        label = labels[token]
        score = result[token] + last_factor * last_row[token]
        result[token] = label if score > 0 else zero


@njit(inline="always")
def _fill_key_sum(query: np.ndarray, keys: np.ndarray, key_weights: np.ndarray, result: np.ndarray) -> float:
    """Fill `result` with the weighted sum of the keys, and return its dot product with the query."""
    d, length = keys.shape
    zero = keys.dtype.type(0)
    output = zero
    for dimension in range(d):
        row = keys[dimension]
        total = zero
        for token in range(length):
            total += key_weights[token] * row[token]
        result[dimension] = total
        output += total * query[dimension]
    return output
