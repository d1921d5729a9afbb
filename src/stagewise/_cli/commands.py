"""What makes a function a command: its groups of options, --config, --json, and the exit codes."""

import inspect
import io
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import typer

from stagewise._cli.flags import CommandField, as_parameter, command_fields, parse_values
from stagewise._cli.gate import FOR_SCRIPTS, Gate
from stagewise._cli.help import grouped_help
from stagewise._cli.output import is_first_process, say, say_json
from stagewise._errors import InputError
from stagewise._options.base import Options
from stagewise._paths import is_address

Group = TypeVar("Group", bound=Options)

FAILED = 1
_CONFIG_HELP = "Read options from a YAML file, such as a run folder's config.yaml. A flag wins over the file."
_JSON_HELP = "Print one JSON object, and nothing else, on standard output."


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does, so that no scratch file stays behind."""


EXIT_CODES = {Terminated: 143, KeyboardInterrupt: 130, InputError: 2, OSError: FAILED}


def terminate(*_: object) -> None:
    """Handle SIGTERM."""
    raise Terminated


@dataclass(frozen=True)
class Command:
    """A command of `stagewise`.

    Attributes:
        function: Prints its result for people, and returns it for --json. It has the command's name and help, and
            each of its parameters is annotated with a settings class, whose fields become the flags.
        summary: Its line in `stagewise --help`.
        examples: What may follow its name, for its own help.
        gate: The options that act on its result, such as --require.
        trains: Whether it trains, and so fails if that diverges.
    """

    function: Callable[..., object]
    summary: str
    examples: Sequence[str]
    gate: type[Gate] | None = None
    trains: bool = False

    @property
    def name(self) -> str:
        """What the user types."""
        return self.function.__name__

    @cached_property
    def groups(self) -> list[type[Options]]:
        """The settings classes that the function takes."""
        return [parameter.annotation for parameter in inspect.signature(self.function).parameters.values()]

    @cached_property
    def fields(self) -> dict[str, CommandField]:
        """Every option of the command, by name."""
        return command_fields([*self.groups, self.gate] if self.gate else self.groups)


class _Outcome(NamedTuple):
    """How a command ended: what --json prints, any keys that it adds to that, and the exit code."""

    result: object
    further_keys: dict[str, Any]
    exit_code: int


def add_command(app: typer.Typer, command: Command) -> None:
    """Register a command, with a flag for each of its fields."""

    def invoke(config: list[Path] | None, as_json: bool, **flags: Any) -> None:
        outcome = _outcome(command, config or [], flags, quiet=as_json or not is_first_process())
        if as_json and is_first_process():
            say_json(outcome.result, **outcome.further_keys)
        raise typer.Exit(outcome.exit_code)

    config_flag = typer.Option(None, "--config", help=_CONFIG_HELP, metavar="FILE")
    json_flag = typer.Option(False, "--json", help=_JSON_HELP)  # noqa: FBT003
    parameters = [
        inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=config_flag, annotation=list[Path] | None),
        *map(as_parameter, command.fields.values()),
        inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=json_flag, annotation=bool),
    ]
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}

    headings = {name: option.heading for name, option in command.fields.items()} | {"as_json": FOR_SCRIPTS}
    help_class = grouped_help(command.examples, headings)
    app.command(command.name, cls=help_class, help=command.function.__doc__, short_help=command.summary)(invoke)


def _outcome(command: Command, configs: list[Path], flags: Mapping[str, Any], quiet: bool) -> _Outcome:
    """Run a command, and turn bad input, a failing disk or an interruption into a message and an exit code."""
    try:
        values = _values(command, configs, flags)
        with redirect_stdout(io.StringIO() if quiet else sys.stdout):
            return _run(command, values)
    except BrokenPipeError:
        raise
    except (InputError, OSError, KeyboardInterrupt) as error:
        was_interrupted = isinstance(error, KeyboardInterrupt)
        message = "Interrupted." if was_interrupted else str(error)
        say(message if was_interrupted else f"Error: {message}", style="red", error=True)
        for note in getattr(error, "__notes__", ()):
            say(note, error=True, wrap=False)
        exit_code = next(code for error_type, code in EXIT_CODES.items() if isinstance(error, error_type))
        return _Outcome({"error": message}, {}, exit_code)


def _values(command: Command, configs: list[Path], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were set: those of the config file, and over them the flags."""
    if len(configs) > 1:
        raise InputError("--config is given more than once. Put the options into one file.")
    from_flags = parse_values(flags, command.fields)
    from_file = _values_in_file(command, configs[0], overridden=from_flags) if configs else {}
    return {**from_file, **from_flags, "progress": True}


def _values_in_file(command: Command, config: Path, overridden: Collection[str]) -> dict[str, Any]:
    """Return the options of a config file, except those that are `overridden` by flags."""
    from stagewise._options.config_reader import read_config
    from stagewise._record.opening import is_run

    typed = read_config(config, command.name, command.fields)
    typed = {name: value for name, value in typed.items() if name not in overridden}
    for name, value in typed.items():
        if command.fields[name].is_argument and not value:
            raise InputError(f"{config} leaves {name} empty. Fill it in, or remove the line.")
    if is_run(config.absolute().parent):
        _refuse_trust(typed, config)
    return parse_values(typed, command.fields)


def _refuse_trust(typed: Mapping[str, Any], config: Path) -> None:
    """Refuse a run folder's config that would run code or name a server, since such a folder may come from anyone."""
    for name, value in typed.items():
        texts = value if isinstance(value, list) else [value]
        names_server = any(isinstance(text, str) and is_address(text) for text in texts)
        if names_server or name in ("trust_remote_code", "endpoint"):
            raise InputError(
                f"{config} sets {name} to {value!r}. A run folder never decides where data is sent or whose code "
                "runs. If you trust it, give that option on the command line."
            )


def _run(command: Command, values: Mapping[str, Any]) -> _Outcome:
    """Check every option, call the command's function, and judge its result."""
    groups = [_group(group, values) for group in command.groups]
    gate = _group(command.gate, values) if command.gate else Gate()
    gate.check()
    result = command.function(*groups)
    further_keys, exit_code = gate.apply(result)
    if command.trains and _diverged(result):
        exit_code = FAILED
    return _Outcome(result, further_keys, exit_code)


def _group(group: type[Group], values: Mapping[str, Any]) -> Group:
    return group(**{name: value for name, value in values.items() if name in group.model_fields})


def _diverged(result: object) -> bool:
    """Return whether training diverged in this run, or in any of these seeds."""
    from stagewise._analysis.results import Result
    from stagewise._record.folder import DIVERGED
    from stagewise._runs.comparing import Comparison

    if isinstance(result, Comparison):
        return any(run.status == DIVERGED for run in result.runs)
    return isinstance(result, Result) and result.status == DIVERGED
