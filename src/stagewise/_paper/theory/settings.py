"""Every parameter of the theory's model, its data and its training, and the options of `theory`."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SkipValidation, model_validator

from stagewise._data.options import Seeding
from stagewise._errors import InputError, flag
from stagewise._models.options import Device
from stagewise._options.base import Flag, Options
from stagewise._options.shared import NewRunFolder
from stagewise._training.settings import TRAINING

MOST_POWER = 8
MOST_VARIED = 2
# All the runs of a folder share one step axis and one number of items.
SHARED = ("steps", "test_prompts")

Attention = Literal["relu", "softmax"]
WeightLayout = Literal["blocks", "full"]


class DataParameters(Options):
    """The prompts that the model is trained and tested on."""

    heading: ClassVar[str] = "The theory's data"

    d: int = Field(default=10, ge=2)
    """The dimension of each part of a token."""

    prompts: int = Field(default=128, ge=1)
    """N, the number of training prompts."""

    length: int = Field(default=512, ge=2)
    """L, the tokens in a prompt, counting its query."""

    length_power: float = Field(default=0.0, ge=0)
    """Above 0, L is d to this power, in place of --length."""

    tokens: Literal["ours", "notebook"] = "ours"
    """Our reconstruction's data, or that of the authors' notebook."""

    margin: float = Field(default=1.0, ge=0)
    """P's margin, in standard deviations of its noise."""

    u: float = Field(default=4.5, ge=0)
    """The length of z, the centre of Q."""

    r: float = Field(default=2.1, ge=0)
    """The distance from z to Q's two negative clusters. Less than u."""

    parts: Literal["both", "p", "q"] = "both"
    """The parts that tokens hold. The other is zero."""

    test_prompts: int = Field(default=512, ge=32)
    """The fresh prompts that each probe scores."""


class ModelParameters(Options):
    """The model's one layer."""

    attention: Attention = "relu"
    """What turns scores into weights."""

    weights: WeightLayout = "blocks"
    """U = diag(W, V), or one full U in a rotated basis."""


class TrainingParameters(Options):
    """How the model is trained."""

    heading: ClassVar[str] = TRAINING

    optimizer: Literal["gd", "adam"] = "gd"
    """Gradient descent, or Adam with decoupled decay."""

    schedule: Literal["annealed", "large", "small"] = "annealed"
    """lr1 and then lr2; lr1 throughout; or lr2 throughout."""

    lr1: float = Field(default=17.0, ge=0)
    """The large learning rate."""

    lr2: float = Field(default=1.3, ge=0)
    """The small learning rate."""

    switch: int = Field(default=200, ge=1)
    """t1, the last step of stage one."""

    steps: int = Field(default=20_200, ge=1)
    """The steps of both stages together."""

    decay: float = Field(default=0.0012, ge=0)
    """lambda, the weight of the L2 term."""

    noise: float = Field(default=0.02, ge=0)
    """tau, the standard deviation of the gradient's noise."""

    init: float = Field(default=0.1, ge=0)
    """tau0, the standard deviation of the first weights."""


class Parameters(TrainingParameters, ModelParameters, DataParameters):
    """Every parameter. The defaults come from a search for a setting that shows two stages. Most settings do not."""


class Setting(Parameters):
    """Parameters that go together, for one run."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        defaults = Parameters()
        if self.r >= self.u:
            raise InputError(f"--r is {self.r} and --u is {self.u}. The model needs r < u.")
        if self.tokens == "notebook" and (self.u, self.r) != (defaults.u, defaults.r):
            raise InputError("--tokens notebook has its own z and ζ. Drop --u and --r.")
        if self.length_power and self.length != defaults.length:
            raise InputError("--length-power sets the length from --d. Drop it, or --length.")
        if self.length_power > MOST_POWER:
            raise InputError(f"--length-power is {self.length_power}. Give at most {MOST_POWER}.")
        if self.switch >= self.steps:
            raise InputError(f"--switch is {self.switch}, which leaves no second stage. Lower it, or raise --steps.")
        return self

    @property
    def prompt_length(self) -> int:
        """L, whether it is given or follows from d."""
        return max(2, round(self.d**self.length_power)) if self.length_power else self.length

    @property
    def p_precision(self) -> float:
        """One over the standard deviation of P's noise."""
        return 1.0 if self.tokens == "notebook" else self.d**0.5

    @property
    def rates(self) -> tuple[float, float]:
        """The learning rate up to the switch, and after it."""
        first = self.lr2 if self.schedule == "small" else self.lr1
        second = self.lr1 if self.schedule == "large" else self.lr2
        return first, second


def _require_parameter(name: str) -> None:
    if name not in Parameters.model_fields:
        raise InputError(f"The model has no parameter {name!r}. It has: {', '.join(Parameters.model_fields)}.")


def _values_by_parameter(sweeps: list[str]) -> dict[str, list[str]]:
    """Return the values that `--vary r=1,2,3` gives, by their parameters."""
    values_by_name = {}
    for sweep in sweeps:
        typed_name, _, values = sweep.partition("=")
        name = typed_name.strip().replace("-", "_")
        if name in values_by_name:
            raise InputError("--vary names a parameter twice. Put all its values in one list.")
        values_by_name[name] = [value.strip() for value in values.split(",")]
    return values_by_name


class TheoryOptions(Device, Parameters, Seeding, NewRunFolder):
    """The options of `theory`."""

    seeds: int = Field(default=8, ge=1)
    """How many seeds to run, from --seed on."""

    vary: Annotated[
        Mapping[str, SkipValidation[Sequence[Any]]] | None,
        Flag("NAME=A,B,...", repeats=True, parse=_values_by_parameter),
    ] = None
    """Sweep a parameter, as in --vary r=1,2,3. Twice gives a phase diagram."""

    def grid(self) -> list[Setting]:
        """Return a setting for each combination of the varied values."""
        vary = self.vary or {}
        if len(vary) > MOST_VARIED:
            raise InputError(f"--vary names {len(vary)} parameters. A sweep varies one or two.")
        axes = [self._values_to_sweep(name, values) for name, values in vary.items()]
        return [self.part(Setting, **dict(zip(vary, values, strict=True))) for values in product(*axes)]

    def _values_to_sweep(self, name: str, values: Any) -> list[Any]:
        """Return the checked values of one varied parameter."""
        _require_parameter(name)
        if name in SHARED:
            raise InputError(f"--vary {name}: the runs of a sweep share it. Set {flag(name)} instead.")
        if getattr(self, name) != Parameters.model_fields[name].default:
            raise InputError(f"{name} is both set and varied. Drop {flag(name)}, or its --vary.")
        listed = [] if values is None or isinstance(values, str | int | float) else list(values)
        try:
            checked = [getattr(Parameters(**{name: value}), name) for value in listed]
        except InputError as error:
            raise InputError(f"--vary {name}: {error} Put the values between commas, as in d=5,10,20.") from None
        if not 0 < len(checked) == len(set(checked)):
            raise InputError(f"--vary {name} needs a list of different values.")
        return checked
