"""95% intervals that keep their width when every item agrees, which those from resampling do not."""

import numpy as np
from scipy.special import ndtri, stdtrit

from stagewise._stages.crossing import Interval, mean_interval

Bounds = tuple[float, float]

# The probability that lies beyond each end of a 95% interval.
_TAIL = 0.025
_Z = float(ndtri(1 - _TAIL))


def share_bounds(share: float, items: int) -> Bounds:
    """Return Wilson's interval for a share of so many independent items. The share may be a weighted one."""
    prior_weight = _Z**2 / items
    centre = (share + prior_weight / 2) / (1 + prior_weight)
    half_width = _Z * (share * (1 - share) / items + prior_weight / (4 * items)) ** 0.5 / (1 + prior_weight)
    low = 0.0 if share == 0 else centre - half_width
    high = 1.0 if share == 1 else centre + half_width
    return low, high


def share_interval(outcomes: np.ndarray) -> Interval:
    """Return the mean of outcomes from 0 to 1 with its interval, which is Wilson's if they are all alike."""
    share, low, high = mean_interval(outcomes)
    if low < high:
        return share, low, high
    return (share, *share_bounds(share, np.isfinite(outcomes).sum().item()))


def change_interval(changes: np.ndarray) -> Interval:
    """Return the mean change in a share with its interval, given each item's change from -1 to 1."""
    value, low, high = mean_interval(changes)
    if low < high:
        return value, low, high
    # Resampling cannot show how many items might go another way, when none of these did.
    most_unobserved = 1 - _TAIL ** (1 / len(changes))
    return value, max(value - most_unobserved, -1), min(value + most_unobserved, 1)


def per_token_bounds(sums: np.ndarray, tokens: np.ndarray) -> Bounds | None:
    """Return Student's interval for a mean over tokens, given its sum in each piece of text. One piece has none."""
    pieces = len(sums)
    if pieces < 2:
        return None
    mean = sums.sum() / tokens.sum()
    standard_error = (sums - mean * tokens).std(ddof=1) / (tokens.mean() * pieces**0.5)
    half_width = stdtrit(pieces - 1, 1 - _TAIL) * standard_error
    return float(mean - half_width), float(mean + half_width)
