"""Give a function the fields of a settings class as its arguments, for callers, editors and `help`."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from pydantic.fields import FieldInfo

from stagewise._options.base import Options, SomeOptions, help_of, is_positional

Fields = ParamSpec("Fields")
Result = TypeVar("Result")


def takes_fields_of(
    group: Callable[Fields, SomeOptions],
) -> Callable[[Callable[[SomeOptions], Result]], Callable[Fields, Result]]:
    """Turn a function of one settings object into a function of that object's fields.

    Type checkers and editors see the fields through `Fields`. `help` and notebooks see them in the signature, and
    under "Args" in the docstring.
    """
    options_class = cast(type[Options], group)
    fields = sorted(options_class.model_fields.items(), key=lambda item: not is_positional(item[1]))
    parameters = [_parameter(name, field) for name, field in fields]
    positional_names = [name for name, field in fields if is_positional(field)]

    def decorate(function: Callable[[SomeOptions], Result]) -> Callable[Fields, Result]:
        @functools.wraps(function)
        def with_fields(*arguments: Any, **keywords: Any) -> Result:
            if len(arguments) > len(positional_names):
                raise TypeError(f"{function.__name__}() takes at most {len(positional_names)} positional arguments")
            by_position = dict(zip(positional_names, arguments, strict=False))
            return function(cast(SomeOptions, options_class(**by_position, **keywords)))

        signature = inspect.signature(function).replace(parameters=parameters)
        with_fields.__signature__ = signature  # type: ignore[attr-defined]
        with_fields.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:\n{_argument_docs(dict(fields))}"
        return with_fields

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if is_positional(field) else inspect.Parameter.KEYWORD_ONLY
    default = inspect.Parameter.empty if field.is_required() else field.default
    return inspect.Parameter(name, kind, default=default)


def _argument_docs(fields: dict[str, FieldInfo]) -> str:
    entries = (f"{name}: {help_of(field)}" for name, field in fields.items())
    return "\n".join(textwrap.fill(entry, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for entry in entries)
