"""What makes a function a command: its groups of options, --json, and the exit codes."""

import functools
import inspect
import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import is_dataclass
from typing import Annotated, Any

import typer

from stagewise._cli.deciding import Requiring
from stagewise._cli.output import later_rank, say, say_json
from stagewise._errors import InputError

_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that no scratch file stays behind."""


EXIT_CODES = {Terminated: 143, KeyboardInterrupt: 130, InputError: 2, OSError: 1}


def terminate(*_: object) -> None:
    raise Terminated


def _diverged(result: object) -> bool:
    """Whether training diverged in this run, or in any of these seeds."""
    from stagewise._analysis.results import Result
    from stagewise._record.folder import DIVERGED
    from stagewise._runs.comparing import Comparison

    if isinstance(result, Comparison):
        return any(run.status == DIVERGED for run in result.runs)
    return isinstance(result, Result) and result.status == DIVERGED


def as_command(function: Callable[..., object], trains: bool) -> Callable[..., None]:
    """The function prints its result for people, and returns it for --json.

    Each field of a parameter that is a dataclass becomes an option. A command that `trains` fails if that diverges.
    """
    own = inspect.signature(function).parameters
    groups = {n: inspect.signature(own[n].annotation).parameters for n, p in own.items() if is_dataclass(p.annotation)}

    @functools.wraps(function)
    def command(as_json: bool, **given: Any) -> None:
        built = {name: own[name].annotation(**{f: given.pop(f) for f in fields}) for name, fields in groups.items()}
        deciding, more = (
            next((group for group in built.values() if isinstance(group, Requiring)), Requiring(None)),
            dict[str, Any](),
        )
        try:
            deciding.check()
            with redirect_stdout(io.StringIO() if as_json or later_rank() else sys.stdout):
                more, code = deciding.apply(result := function(**built, **given))
        except BrokenPipeError:
            raise
        except (InputError, OSError, KeyboardInterrupt) as error:
            stopped = isinstance(error, KeyboardInterrupt)
            say("Interrupted." if stopped else f"Error: {error}", style="red", error=True)
            for note in getattr(error, "__notes__", ()):
                say(note, error=True, wrap=False)
            result = {"error": "Interrupted." if stopped else str(error)}
            code = next(code for sort, code in EXIT_CODES.items() if isinstance(error, sort))
        if as_json and not later_rank():
            say_json(result, **more)
        raise typer.Exit(1 if trains and _diverged(result) else code)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for name in own for p in groups.get(name, {name: own[name]}).values()]
    parameters.append(inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_JSON))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    return command
