"""The base of every settings class. An option is one field of such a class, and its docstring is its help."""

import math
import os
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from annotated_types import Ge, Lt
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError
from pydantic.fields import FieldInfo

from stagewise._errors import InputError, flag
from stagewise._paths import PathLike

SomeOptions = TypeVar("SomeOptions", bound="Options")

# What other fine-tuning tools call our options. These names are only used to suggest ours.
_NAMES_ELSEWHERE = {
    "base_model": "model",
    "bf16": "mixed_precision",
    "dataset": "data",
    "dataset_name": "data",
    "datasets": "data",
    "eval_steps": "probes_per_doubling",
    "gradient_accumulation_steps": "accumulate",
    "learning_rate": "lr",
    "load_in_4bit": "quantize",
    "load_in_8bit": "quantize",
    "lora_r": "lora_rank",
    "max_samples": "limit",
    "max_steps": "steps",
    "micro_batch_size": "batch_size",
    "model_name_or_path": "model",
    "output_dir": "out",
    "per_device_train_batch_size": "batch_size",
    "val_set_size": "hold_out",
}
# Names whose nearest option would mislead, since it has another meaning or unit.
_IN_STEPS = "A run's length is given as 'steps'. An epoch is the number of examples divided by 'batch_size'."
_ADVICE_BY_NAME = {
    "epochs": _IN_STEPS,
    "json": "--json is only a flag.",
    "lora_alpha": "An adapter's alpha is always twice its 'lora_rank'.",
    "num_epochs": _IN_STEPS,
    "num_train_epochs": _IN_STEPS,
    "save_steps": "Checkpoints are timed by 'checkpoint_every', in seconds.",
    "seeds": "Only the commands `run` and `theory` take it. Elsewhere, give one 'seed' at a time.",
}
# How alike a name must be to an option's, from 0 to 1, to be taken for a slip of the keyboard.
_LEAST_LIKENESS = 0.75


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line, where that differs from what its name and type imply.

    Attributes:
        metavar: What stands for the value in `--help`.
        name: The flag, if it is not the field's name.
        repeats: Whether the flag may be given several times, to make a list.
        parse: Turns what was typed into the field's value.
        python_only: Whether the field is a keyword alone, with no flag and no key in a config file.
    """

    metavar: str | None = None
    name: str | None = None
    repeats: bool = False
    parse: Callable[[Any], Any] | None = None
    python_only: bool = False


PYTHON_ONLY = Flag(python_only=True)


class ExactText(str):
    """Text from a config file in which a backslash is only a backslash."""


class Options(BaseModel):
    """A frozen group of options. A value of None stands for the default, and a bad value raises `InputError`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,  # `--help` reads the fields of every class, and validates none.
    )

    # Neither of these is inherited: each speaks for the fields that its own class declares.
    heading: ClassVar[str] = "Options"  # of the section in `--help`
    decides_result: ClassVar[bool] = True  # whether a run folder's config holds the fields

    def __init__(self, /, **values: Any) -> None:
        for name in values:
            require_known(name, type(self).model_fields)
        try:
            super().__init__(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise _explained(error, type(self), values) from None

    def chosen(self, group: "type[Options] | None" = None) -> dict[str, Any]:
        """Return the values that were set and not left to their defaults: all, or those of one group."""
        names = (group or type(self)).model_fields
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}

    def part(self, group: type[SomeOptions], **changes: Any) -> SomeOptions:
        """Return a group of options, with the values that it shares with these, and any changes."""
        shared = {name: value for name, value in self if name in group.model_fields}
        return group(**shared | changes)

    def changed(self, **changes: Any) -> Self:
        """Return a copy with some values changed."""
        return type(self)(**self.chosen() | changes)


def require_known(name: str, known: Iterable[str], place: str = "") -> None:
    """Refuse the name of an option that does not exist, and suggest the nearest. `place` starts the message."""
    names = list(known)
    if name in names:
        return
    raise InputError(f"{place}There is no option {name!r}. {_suggestion(name.lower(), names)}")


def _suggestion(name: str, names: list[str]) -> str:
    """Return a sentence that leads from an unknown name to the option that was meant."""
    if name in _ADVICE_BY_NAME:
        return _ADVICE_BY_NAME[name]
    if _NAMES_ELSEWHERE.get(name) in names:
        return f"Did you mean {_NAMES_ELSEWHERE[name]!r}?"
    nearest = get_close_matches(name, names, n=1, cutoff=_LEAST_LIKENESS)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"The options are: {', '.join(sorted(names))}."


def declaring_class(group: type[Options], name: str) -> type[Options]:
    """Return the class that first declares a field, which gives it its `heading` and `decides_result`."""
    bases = (base for base in reversed(group.__mro__) if issubclass(base, Options))
    return next(base for base in bases if name in base.model_fields)


def heading_of(group: type[Options], name: str) -> str:
    """Return the section of `--help` that lists a field."""
    return vars(declaring_class(group, name)).get("heading", Options.heading)


def decides_result(group: type[Options], name: str) -> bool:
    """Return whether a field must be repeated to get the same run again."""
    return vars(declaring_class(group, name)).get("decides_result", Options.decides_result)


def flag_of(field: FieldInfo) -> Flag:
    """Return how a field appears on the command line."""
    return next((mark for mark in field.metadata if isinstance(mark, Flag)), Flag())


def is_positional(field: FieldInfo) -> bool:
    """Return whether a field is an argument, which may be given without its name."""
    return field.kw_only is False


def value_type(field: FieldInfo) -> Any:
    """Return a field's type, without the None that makes it optional."""
    members = get_args(field.annotation)
    if len(members) == 2 and members[1] is NoneType:
        return members[0]
    return field.annotation


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    """Return the values that a field allows, if it has a list of them."""
    allowed = value_type(field)
    return tuple(map(str, get_args(allowed))) if get_origin(allowed) is Literal else ()


def help_of(field: FieldInfo) -> str:
    """Return a field's help, on one line."""
    return " ".join((field.description or "").split())


def _explained(error: ValidationError, group: type[Options], values: dict[str, Any]) -> InputError:
    """Turn pydantic's first complaint into a message that names the option, its value and the remedy."""
    complaint = error.errors()[0]
    cause = complaint.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    name = str(complaint["loc"][0])
    field = group.model_fields[name]
    label = name.upper() if is_positional(field) else flag(name)
    if complaint["type"] == "missing":
        return InputError(f"{label} is missing. {help_of(field)}")
    return InputError(f"{label} is {_as_typed(values[name])}. {_remedy(field)}")


def _as_typed(value: object) -> str:
    """Return a value for a message: a word or a number as it stands, and anything else quoted and cut short."""
    if isinstance(value, str) and value.isascii() and value.isprintable() and len(value.split()) == 1:
        return value[:80]
    return reprlib.repr(value)


def _remedy(field: FieldInfo) -> str:
    """Return a sentence that says which values a field takes."""
    if choices_of(field):
        return f"Give one of: {', '.join(choices_of(field))}."
    if value_type(field) is bool:
        return "Give true or false."
    if value_type(field) not in (int, float):
        return f"It takes: {help_of(field)}"
    number = "a whole number" if value_type(field) is int else "a number"
    least = next((bound.ge for bound in field.metadata if isinstance(bound, Ge)), -math.inf)
    limit = next((bound.lt for bound in field.metadata if isinstance(bound, Lt)), None)
    if limit is None:
        return f"Give {number} of at least {least}."
    return f"Give {number} of at least {least}, and under {limit}."


def _path_as_text(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ValueError("not a path")
    return os.fspath(path)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


# A file, a folder or a model's name. It is held as text.
PathOption = Annotated[PathLike, PlainValidator(_path_as_text)]
# Marks a field that holds a list, so that one string stands for a list of one.
ONE_OR_MORE = BeforeValidator(_as_list)
Seed = Annotated[int, Field(ge=0, lt=2**63)]
