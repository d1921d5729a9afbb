"""The error that bad input raises, and the checks that several steps share."""

import math


class InputError(ValueError):
    """The data, model or settings cannot be used. The message names the place, the cause and the remedy."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_at_least(name: str, value: float, least: float) -> None:
    if not (math.isfinite(value) and value >= least):
        raise InputError(f"{name} is {value}. Give a number of at least {least}.")


def require_one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Give one of: {', '.join(choices)}.")
