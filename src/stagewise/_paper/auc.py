"""How well scores rank two classes."""

import numpy as np


def auc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The chance that a positive item outscores a negative one, along the last axis. Ties count a half."""
    return np.vectorize(_one_auc, [float], signature="(n),(n)->()")(scores, labels)


def _one_auc(scores: np.ndarray, labels: np.ndarray) -> float:
    if np.isnan(scores).any():
        return np.nan
    positive, negative = scores[labels > 0], np.sort(scores[labels <= 0])
    below = negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")
    return below.mean() / (2 * len(negative))
