"""Every parameter of the model, its data and its training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from typing import Any

from stagewise._errors import InputError, flag, require_at_least, require_one_of

SEEDS = 1
MOST_POWER = 8
# All the runs of a folder share one step axis and one number of items.
SHARED = ("steps", "test_prompts")


def _number(default: float, least: float, text: str) -> Any:
    return field(default=default, metadata={"least": least, "help": text})


def _choice(text: str, *choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices, "help": text})


@dataclass(frozen=True)
class Setting:
    """The defaults were picked from a search for a setting that shows two stages. Most settings do not."""

    d: int = _number(10, 2, "The dimension of each part of a token.")
    prompts: int = _number(128, 1, "N, the number of training prompts.")
    length: int = _number(512, 2, "L, the tokens in a prompt, counting its query.")
    length_power: float = _number(0.0, 0, "Above 0, L is d to this power, in place of --length.")
    tokens: str = _choice("Our reconstruction's data, or that of the authors' notebook.", "ours", "notebook")
    margin: float = _number(1.0, 0, "P's margin, in standard deviations of its noise.")
    u: float = _number(4.5, 0, "The length of z, the centre of Q.")
    r: float = _number(2.1, 0, "The distance from z to Q's two negative clusters. Less than u.")
    parts: str = _choice("The parts that tokens hold. The other is zero.", "both", "p", "q")
    attention: str = _choice("What turns scores into weights.", "relu", "softmax")
    weights: str = _choice("U = diag(W, V), or one full U in a rotated basis.", "blocks", "full")
    optimizer: str = _choice("Gradient descent, or Adam with decoupled decay.", "gd", "adam")
    schedule: str = _choice("lr1 and then lr2; lr1 throughout; or lr2 throughout.", "annealed", "large", "small")
    lr1: float = _number(17.0, 0, "The large learning rate.")
    lr2: float = _number(1.3, 0, "The small learning rate.")
    switch: int = _number(200, 1, "t1, the last step of stage one.")
    steps: int = _number(20_200, 1, "The steps of both stages together.")
    decay: float = _number(0.0012, 0, "lambda, the weight of the L2 term.")
    noise: float = _number(0.02, 0, "tau, the standard deviation of the gradient's noise.")
    init: float = _number(0.1, 0, "tau0, the standard deviation of the first weights.")
    test_prompts: int = _number(512, 32, "The fresh prompts that each probe scores.")

    def __post_init__(self) -> None:
        for parameter in fields(self):
            name, value = flag(parameter.name), getattr(self, parameter.name)
            if parameter.type is str:
                require_one_of(name, value, parameter.metadata["choices"])
            elif not isinstance(value, int if parameter.type is int else int | float):
                raise InputError(f"{name} is {value!r}. Give a {'whole ' if parameter.type is int else ''}number.")
            else:
                require_at_least(name, value, parameter.metadata["least"])
        if self.r >= self.u:
            raise InputError(f"--r is {self.r} and --u is {self.u}. The model needs r < u.")
        if self.tokens == "notebook" and (self.u, self.r) != (Setting.u, Setting.r):
            raise InputError("--tokens notebook has its own z and ζ. Drop --u and --r.")
        if self.length_power and self.length != Setting.length:
            raise InputError("--length-power sets the length from --d. Drop it, or --length.")
        if self.length_power > MOST_POWER:
            raise InputError(f"--length-power is {self.length_power}. Give at most {MOST_POWER}.")
        if self.switch >= self.steps:
            raise InputError(f"--switch is {self.switch}, which leaves no second stage. Lower it, or raise --steps.")

    @property
    def prompt_length(self) -> int:
        return max(2, round(self.d**self.length_power)) if self.length_power else self.length

    @property
    def p_precision(self) -> float:
        """One over the standard deviation of P's noise."""
        return 1.0 if self.tokens == "notebook" else self.d**0.5

    @property
    def rates(self) -> tuple[float, float]:
        """The rate up to the switch, and after it."""
        return self.lr2 if self.schedule == "small" else self.lr1, self.lr1 if self.schedule == "large" else self.lr2


TYPES: dict[str, Any] = {parameter.name: parameter.type for parameter in fields(Setting)}


def check_name(name: str) -> None:
    if name not in TYPES:
        raise InputError(f"The model has no parameter {name!r}. It has: {', '.join(TYPES)}.")


def make_setting(given: Mapping[str, Any]) -> Setting:
    for name in given:
        check_name(name)
    # numpy's numbers, as from `linspace`, become Python's.
    return replace(Setting(), **{name: v.item() if hasattr(v, "item") else v for name, v in given.items()})


def grid(given: Mapping[str, Any], vary: Mapping[str, Sequence[Any]]) -> list[Setting]:
    """A setting for each combination of the varied values."""
    if len(vary) > 2:
        raise InputError(f"--vary names {len(vary)} parameters. A sweep varies one or two.")
    for name, values in vary.items():
        if name in SHARED:
            raise InputError(f"--vary {name}: the runs of a sweep share it. Set {flag(name)} instead.")
        if name in given and given[name] != getattr(Setting, name, None):
            raise InputError(f"{name} is both set and varied. Drop {flag(name)}, or its --vary.")
        if isinstance(values, str) or not 0 < len(values) == len(set(values)):
            raise InputError(f"--vary {name} needs a list of different values.")
    return [make_setting({**given, **dict(zip(vary, values, strict=True))}) for values in product(*vary.values())]
