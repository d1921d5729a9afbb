"""Parse and judge `--require`, which puts bounds on a result's recall and costs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import ge, gt, le, lt
from typing import NamedTuple

from stagewise._analysis.evidence import Evidence
from stagewise._errors import InputError, require_one_of

_OPERATORS = {">=": ge, "<=": le, ">": gt, "<": lt}
_BOUND = re.compile(
    r"""
    (?P<name> [a-z_-]+ ) \s*
    (?P<operator> [<>]=? ) \s*
    (?P<number> -? (?: \d+\.?\d* | \.\d+ ) ) \s*
    (?P<percent_sign> %? )
    """,
    re.VERBOSE,
)
# A figure is rounded to this many places before it is compared, so that floating-point error cannot fail a bound.
_DECIMAL_PLACES = 9
_NEEDS_BASE = (
    "It needs the model before tuning: use `run` on a pretrained model, `scan --base`, or `report BASE TUNED --data`"
)
# For each name that --require takes, what is needed to measure it.
NEEDS = {
    "trained": (
        "It needs trained facts with prompts, and a last probe that generated replies. For documents use recited"
    ),
    "reworded": "It needs a 'reworded' column, and a last probe that generated replies",
    "unseen": "It needs --hold-out or a 'split' column, and a last probe that generated replies",
    "recited": "It needs trained facts",
    "questions": "It needs --questions, and a last probe that generated replies",
    "made_up": (
        "It needs data that asks questions, or --outside FILE, and replies that are not empty. "
        "A run from an earlier release has none"
    ),
    "declined": "It needs questions, and a last probe that generated replies. For an older run, add --judge default",
    "general": _NEEDS_BASE,
    "own_text": f"{_NEEDS_BASE}, with --own-text",
    "forgetting": f"{_NEEDS_BASE}. That model must know some common facts",
    "blurting": f"{_NEEDS_BASE}. The facts need subjects, as in a 'subject' column",
}
# These are rises in loss. Every other figure is a share.
LOSSES = ("general", "own_text")


class Bound(NamedTuple):
    """One part of `--require`, such as `reworded>=0.8`."""

    name: str
    operator: str
    bound: float


@dataclass(frozen=True)
class Requirement:
    """A bound, as judged for a `model`. `value` and `met` are None if that was not measured whole."""

    name: str
    operator: str
    bound: float
    value: float | None
    met: bool | None
    model: str


class Judgement(NamedTuple):
    """The judged requirements. If any could not be judged, `error` says why the first of those could not."""

    requirements: list[Requirement]
    error: str | None


def parse_bounds(text: str) -> list[Bound]:
    """Parse the text of `--require`, whose bounds are separated by commas."""
    return [_parse_bound(part.strip()) for part in text.lower().split(",")]


def _parse_bound(text: str) -> Bound:
    match = _BOUND.fullmatch(text)
    if not match:
        raise InputError(f'--require has {text!r}. Write bounds in quotes, as in "reworded>=0.8,general<=0.1".')
    name = match["name"].replace("-", "_")
    require_one_of("A name in --require", name, tuple(NEEDS))

    written_as_percent = bool(match["percent_sign"])
    bound = float(match["number"])
    if written_as_percent:
        bound /= 100
    if name in LOSSES and written_as_percent:
        raise InputError(f"--require has {text!r}. The bound on {name} is a rise in nats a token, such as 0.1.")
    if name not in LOSSES and not 0 <= bound <= 1:
        raise InputError(f"--require has {text!r}. The bound on {name} is a share, such as 0.8 or 80%.")
    return Bound(name, match["operator"], bound)


def judge(bounds: Sequence[Bound], models: Sequence[Evidence]) -> Judgement:
    """Judge each bound by the model that does worst on it. No figure counts unless it was measured whole."""
    requirements = []
    errors = []
    for bound in bounds:
        unmeasured = [model for model in models if _why_unmeasured(bound.name, model)]
        if unmeasured:
            errors.append(f"--require: {_why_unmeasured(bound.name, unmeasured[0])}")
            requirements.append(Requirement(*bound, value=None, met=None, model=unmeasured[0].model))
        else:
            requirements.append(_judge_worst(bound, models))
    first_error = errors[0] if errors else None
    return Judgement(requirements, first_error)


def _why_unmeasured(name: str, model: Evidence) -> str | None:
    """Return why this figure cannot be judged for the model, or None if it can."""
    if model.flaw:
        return f"{model.name} was not measured. {model.flaw}"
    if name in model.gaps:
        return f"{name} was not measured whole for {model.name}. {model.gaps[name]}"
    if name not in model.values:
        return f"{name} cannot be measured here. {NEEDS[name]}."
    return None


def _judge_worst(bound: Bound, models: Sequence[Evidence]) -> Requirement:
    """Judge a bound by the model that does worst on it. Every model must have the figure."""
    choose_worst = min if bound.operator.startswith(">") else max
    worst = choose_worst(models, key=lambda model: model.values[bound.name])
    value = worst.values[bound.name]
    compare = _OPERATORS[bound.operator]
    met = compare(round(value, _DECIMAL_PLACES), bound.bound)
    return Requirement(*bound, value=value, met=met, model=worst.model)
