"""The inner loop of ReLU attention for a CPU, where thin matrix products run at a tenth of its speed."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def active_sums(a: np.ndarray, keys: np.ndarray, labels: np.ndarray, m: np.ndarray, outputs: np.ndarray) -> None:
    """Fill m = Σ labels_i [keys_i·a > 0] keys_i, and outputs = m·a, while a prompt's keys are in the cache.

    `a` and `m` are [prompts, settings, d], `keys` is [prompts, d, length] and `labels` [prompts, length].
    """
    prompts, settings, d = a.shape
    length = keys.shape[2]
    shares = min(prompts, 32)
    for share in prange(shares):
        scores = np.empty(length, keys.dtype)
        zero = keys.dtype.type(0)
        for n in range(share * prompts // shares, (share + 1) * prompts // shares):
            x, y = keys[n], labels[n]
            for s in range(settings):
                scores[:] = zero
                for k in range(0, d - 1, 2):
                    a0, a1, x0, x1 = a[n, s, k], a[n, s, k + 1], x[k], x[k + 1]
                    for i in range(length):
                        scores[i] += a0 * x0[i] + a1 * x1[i]
                odd, last = a[n, s, d - 1] if d % 2 else zero, x[d - 1]
                for i in range(length):
                    label = y[i]
                    scores[i] = label if scores[i] + odd * last[i] > 0 else zero
                output = zero
                for k in range(d):
                    total, row = zero, x[k]
                    for i in range(length):
                        total += scores[i] * row[i]
                    m[n, s, k] = total
                    output += total * a[n, s, k]
                outputs[n, s] = output
