"""Read the training step from the name of a checkpoint's folder, or of a revision on the hub."""

import re

_LABELLED_STEP = re.compile(
    r"""
    (?:step|checkpoint|ckpt|iter) s? [-_=]?
    (?P<number>\d+)
    (?P<thousands>k(?![a-z]))?  # as in step-20k
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LAST_NUMBER = re.compile(r"(?:^|[-_=])(?P<number>\d+)$")


def labelled_step(name: str) -> int | None:
    """Return the step that a name gives after a word such as "step" or "checkpoint", or None."""
    match = _LABELLED_STEP.search(name)
    if match is None:
        return None
    step = int(match["number"])
    return 1000 * step if match["thousands"] else step


def step_in_name(name: str) -> int | None:
    """Return a name's labelled step, or else the number that it ends with, or None."""
    step = labelled_step(name)
    if step is not None:
        return step
    match = _LAST_NUMBER.search(name)
    return int(match["number"]) if match else None


def before_step(name: str) -> str:
    """Return the part of a name that comes before its labelled step."""
    return _LABELLED_STEP.split(name)[0]
