"""How well scores rank two classes."""

import numpy as np


def auc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The chance that a positive item outscores a negative one, along the last axis. Ties count a half."""
    from scipy.stats import rankdata  # slow to import

    positive = labels > 0
    n, m = positive.sum(-1), (~positive).sum(-1)
    return ((rankdata(scores, axis=-1) * positive).sum(-1) - n * (n + 1) / 2) / (n * m)
