"""The error that bad input raises, and the checks that several steps share."""

import math
from numbers import Integral


class InputError(ValueError):
    """The data, model or settings cannot be used. The message names the place, the cause and the remedy."""


def flag(name: str) -> str:
    """Return the flag of an option, as in --batch-size for batch_size."""
    return "--" + name.replace("_", "-")


def require_at_least(name: str, value: float, least: float) -> None:
    """Refuse a number that is too small, or not finite."""
    if not (math.isfinite(value) and value >= least):
        raise InputError(f"{name} is {value}. Give a number of at least {least}.")


def require_count(name: str, value: int, least: int) -> None:
    """Refuse what is not a whole number, or is too small."""
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def require_seed(seed: int) -> None:
    """Refuse a seed that numpy or torch would not take."""
    if not isinstance(seed, Integral) or not 0 <= seed < 2**63:
        raise InputError(f"--seed is {seed!r}. Give a whole number from 0 to 2**63 - 1.")


def require_one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Give one of: {', '.join(choices)}.")
