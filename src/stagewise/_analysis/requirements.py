"""`--require`: bounds on a result's recall and costs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import ge, gt, le, lt
from typing import NamedTuple

from stagewise._errors import InputError, require_one_of

_OPERATORS = {">=": ge, "<=": le, ">": gt, "<": lt}
_BOUND = re.compile(r"([a-z_-]+)\s*([<>]=?)\s*(-?(?:\d+\.?\d*|\.\d+))\s*(%?)")
_BASE = (
    "It needs the model before tuning: use `run` on a pretrained model, `scan --base`, or `report BASE TUNED --data`"
)
# What each can be measured with.
NEEDS = {
    "trained": (
        "It needs trained facts with prompts, and a last probe that generated replies. For documents use recited"
    ),
    "reworded": "It needs a 'reworded' column, and a last probe that generated replies",
    "unseen": "It needs --hold-out or a 'split' column, and a last probe that generated replies",
    "recited": "It needs trained facts",
    "questions": "It needs --questions, and a last probe that generated replies",
    "general": _BASE,
    "own_text": f"{_BASE}, with --own-text",
    "forgetting": f"{_BASE}. That model must know some common facts",
    "blurting": f"{_BASE}. The facts need subjects, as in a 'subject' column",
}
LOSSES = ("general", "own_text")


class Bound(NamedTuple):
    name: str
    operator: str
    bound: float


@dataclass(frozen=True)
class Requirement:
    """`value` and `met` are None if it could not be measured."""

    name: str
    operator: str
    bound: float
    value: float | None
    met: bool | None


def parse_bounds(text: str) -> list[Bound]:
    bounds = []
    for part in text.lower().split(","):
        if not (match := _BOUND.fullmatch(part.strip())):
            raise InputError(
                f'--require has {part.strip()!r}. Write bounds in quotes, as in "reworded>=0.8,general<=0.1".'
            )
        name, bound = match[1].replace("-", "_"), float(match[3]) / (100 if match[4] else 1)
        require_one_of("A name in --require", name, tuple(NEEDS))
        if match[4] if name in LOSSES else not 0 <= bound <= 1:
            unit = "a rise in nats a token, such as 0.1" if name in LOSSES else "a share, such as 0.8 or 80%"
            raise InputError(f"--require has {part.strip()!r}. The bound on {name} is {unit}.")
        bounds.append(Bound(name, match[2], bound))
    return bounds


def judge(bounds: list[Bound], values: Mapping[str, float | None]) -> list[Requirement]:
    def one(name: str, operator: str, bound: float) -> Requirement:
        value = values.get(name)
        return Requirement(
            name, operator, bound, value, None if value is None else _OPERATORS[operator](round(value, 9), bound)
        )

    return [one(*bound) for bound in bounds]
