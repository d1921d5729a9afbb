"""How well scores rank two classes."""

import numpy as np


def auc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the chance that a positive item outscores a negative one, along the last axis.

    Ties count a half. A row with a NaN score gives NaN.
    """
    by_row = np.vectorize(_auc_of_row, otypes=[float], signature="(n),(n)->()")
    return by_row(scores, labels)


def _auc_of_row(scores: np.ndarray, labels: np.ndarray) -> float:
    if np.isnan(scores).any():
        return np.nan
    positives = scores[labels > 0]
    negatives = np.sort(scores[labels <= 0])
    beaten = negatives.searchsorted(positives, "left")
    beaten_or_tied = negatives.searchsorted(positives, "right")
    return (beaten + beaten_or_tied).mean() / (2 * len(negatives))
