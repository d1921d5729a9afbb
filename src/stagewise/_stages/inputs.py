"""Check the steps, curves and floors that `find_stages` is given."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stagewise._errors import InputError

Floor = float | Literal["plateau"]

# Noise may take a curve below its floor by this share of its whole fall, or by this much through rounding.
_MOST_UNDERSHOOT = 0.25
_ROUNDING = 1e-6


def least_loss(floor: Floor) -> float:
    """Return the least that a loss with this floor can be. Where a plateau is still to be found, that is zero."""
    return 0.0 if isinstance(floor, str) else float(floor)


def checked_steps(values: ArrayLike) -> np.ndarray:
    """Return the probes' steps as an array, and refuse any that are not rising whole numbers."""
    steps = _as_floats("steps", values)
    is_list = steps.ndim == 1 and len(steps) > 0
    are_whole = is_list and np.isfinite(steps).all() and (steps % 1 == 0).all()
    if not are_whole or steps[0] < 0 or (np.diff(steps) <= 0).any():
        raise InputError("steps must be a list of rising whole numbers from 0 up, one for each probe.")
    return steps


def checked_curve(name: str, values: ArrayLike, steps: np.ndarray) -> np.ndarray:
    """Return a curve as [probes, items]. Each item must be finite throughout, or NaN throughout."""
    curve = _as_floats(name, values)
    if curve.ndim not in (1, 2) or len(curve) != len(steps):
        raise InputError(f"{name} has shape {curve.shape}. It needs one row for each of the {len(steps)} steps.")
    curve = curve.reshape(len(steps), -1)
    always_finite = np.isfinite(curve).all(axis=0)
    always_nan = np.isnan(curve).all(axis=0)
    if not (always_finite | always_nan).all():
        raise InputError(f"{name} is NaN or infinite at some probes. Leave those probes out.")
    return curve


def checked_shares(name: str, values: ArrayLike, steps: np.ndarray) -> np.ndarray:
    """Return a curve of shares from 0 to 1, as [probes, items]."""
    shares = checked_curve(name, values, steps)
    if ((shares < 0) | (shares > 1)).any():
        raise InputError(f"{name} must hold shares from 0 to 1.")
    return shares


def checked_per_item(name: str, values: ArrayLike, item_count: int) -> np.ndarray:
    """Return one finite value for each item. A single value stands for all of them."""
    array = _as_floats(name, values)
    if array.shape not in ((), (item_count,)) or not np.isfinite(array).all():
        raise InputError(f"{name} must be one finite value, or one for each of the {item_count} items.")
    return np.broadcast_to(array, item_count)


def require_floor(floor: Floor) -> None:
    """Refuse a floor that is neither a finite number nor "plateau"."""
    if floor == "plateau":
        return
    if isinstance(floor, str) or not math.isfinite(floor):
        raise InputError(f"A floor is {floor!r}. Give a finite number, or 'plateau'.")


def require_above_floor(name: str, means: np.ndarray, floor: Floor) -> None:
    """Refuse a curve that goes far below its floor. Noise may take it a little below."""
    least = least_loss(floor)
    allowance = max(_MOST_UNDERSHOOT * (means[0] - least), _ROUNDING)
    if means.min() < least - allowance:
        raise InputError(
            f"{name} goes down to {means.min():.3g}, below its floor of {least:g}. Give losses, and a floor under them."
        )


def _as_floats(name: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(values, float)
    except (ValueError, TypeError):
        raise InputError(f"{name} must hold numbers, in rows of equal length.") from None
