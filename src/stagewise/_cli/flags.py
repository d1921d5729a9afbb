"""Turn the fields of settings classes into flags, and what was typed back into values."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import typer
from pydantic.fields import FieldInfo

from stagewise._errors import InputError, flag
from stagewise._options.base import Options, choices_of, flag_of, heading_of, help_of, is_positional, value_type

_METAVARS = {int: "N", float: "NUMBER"}


class CommandField(NamedTuple):
    """An option of a command, with the section of `--help` that lists it."""

    name: str
    field: FieldInfo
    heading: str

    @property
    def is_argument(self) -> bool:
        """Whether it is typed without a flag."""
        return is_positional(self.field) and flag_of(self.field).name is None

    @property
    def label(self) -> str:
        """Its flag, or an argument's name in capitals."""
        if self.is_argument:
            return flag_of(self.field).metavar or self.name.upper()
        return flag_of(self.field).name or flag(self.name)

    @property
    def default(self) -> str | None:
        """Its default as the help shows it, unless that is nothing or follows from other options."""
        if self.field.is_required() or self.field.default in (None, ()):
            return None
        if value_type(self.field) is bool:
            return "on" if self.field.default else None
        return str(self.field.default)


def command_fields(groups: Iterable[type[Options]]) -> dict[str, CommandField]:
    """Return the fields of these groups that the command line and a config file can set, by name."""
    return {
        name: CommandField(name, field, heading_of(group, name))
        for group in groups
        for name, field in group.model_fields.items()
        if not flag_of(field).python_only
    }


def as_parameter(option: CommandField) -> inspect.Parameter:
    """Return the parameter from which typer makes an option's flag.

    Its value is None unless it is typed, so that a config file or a resumed run can supply it. And it stays text, since
    the field checks it.
    """
    annotation: Any = list[str] if flag_of(option.field).repeats else str
    text = help_of(option.field)
    if option.default:
        text += f"  [default: {option.default}]"
    if option.is_argument:
        declaration = typer.Argument(None, help=text, metavar=option.label, show_default=False)
    elif value_type(option.field) is bool:
        annotation = bool
        on_and_off = f"{option.label}/{flag('no_' + option.name)}"
        declaration = typer.Option(None, on_and_off, help=text, show_default=False)
    else:
        declaration = typer.Option(None, option.label, help=text, metavar=_metavar(option.field), show_default=False)
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, kind, default=declaration, annotation=annotation | None)


def _metavar(field: FieldInfo) -> str:
    return flag_of(field).metavar or "|".join(choices_of(field)) or _METAVARS.get(value_type(field), "TEXT")


def parse_values(typed: Mapping[str, Any], fields: Mapping[str, CommandField]) -> dict[str, Any]:
    """Return the values that flags or the keys of a config file stand for. Those that were not set are left out."""
    return {name: _value(text, fields[name]) for name, text in typed.items() if text not in (None, [], ())}


def _check_argument(typed: Any, option: CommandField) -> None:
    """Refuse an empty argument, which would name the working folder, and a config file in an argument's place."""
    for text in typed if isinstance(typed, list) else [typed]:
        if text == "":
            raise InputError(f"{option.label} is empty. {help_of(option.field)}")
        if isinstance(text, str) and text.lower().endswith((".yaml", ".yml")):
            raise InputError(f"{option.label} cannot be a YAML file. If {text} holds options, put --config before it.")


def _value(typed: Any, option: CommandField) -> Any:
    """Return one option's value. A config file may also hold a list or a mapping, where the field takes one."""
    spelling = flag_of(option.field)
    if spelling.repeats and isinstance(typed, str):
        typed = [typed]
    if isinstance(typed, list) and not all(isinstance(item, str) for item in typed):
        raise InputError(f"{option.name} has a list with an empty or nested entry. Give one value for each.")
    takes_only_text = value_type(option.field) is Any or option.is_argument or option.name == "model"
    if isinstance(typed, list) and value_type(option.field) is str and not takes_only_text:
        typed = ",".join(typed)
    if option.is_argument:
        _check_argument(typed, option)
    is_text = isinstance(typed, list if spelling.repeats else str)
    if is_text:
        return spelling.parse(typed) if spelling.parse else typed
    if takes_only_text:
        raise InputError(f"{option.name} takes a name or a path. {help_of(option.field)}")
    return typed
