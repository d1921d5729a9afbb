"""The error that bad input raises, and the checks that several steps share."""

import math
from numbers import Integral


class InputError(ValueError):
    """The data, model or settings cannot be used. The message names the place, the cause and the remedy."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_at_least(name: str, value: float, least: float) -> None:
    if not (math.isfinite(value) and value >= least):
        raise InputError(f"{name} is {value}. Give a number of at least {least}.")


def require_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def require_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or not 0 <= seed < 2**63:
        raise InputError(f"--seed is {seed!r}. Give a whole number from 0 to 2**63 - 1.")


def require_one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Give one of: {', '.join(choices)}.")
