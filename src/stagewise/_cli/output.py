"""Print results and errors. Users' text is never read as markup or as terminal codes."""

import dataclasses
import functools
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from typing import Any

import typer

from stagewise._errors import InputError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: str = "", *, style: str = "", error: bool = False, wrap: bool = True) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=error)
    console.print(Text(printable(text), style), soft_wrap=not (wrap and console.is_terminal))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=160)).print(table, "")


def say_json(value: Any) -> None:
    def plain(part: Any) -> Any:
        if dataclasses.is_dataclass(part):
            return {f.name: getattr(part, f.name) for f in dataclasses.fields(part) if f.repr}
        return os.fspath(part)

    print(json.dumps(value, default=plain, allow_nan=False))


def later_rank() -> bool:
    """Under torchrun only the first process prints results and writes tables."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK", "0") != "0"


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that no scratch file stays behind."""


def terminate(*_: object) -> None:
    raise Terminated


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Exit 2 on bad input, 1 on a failure of the system, 130 on Ctrl-C and 143 on SIGTERM, each with a message."""

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        try:
            with redirect_stdout(io.StringIO() if later_rank() else sys.stdout):
                command(**options)
        except BrokenPipeError:
            raise
        except (InputError, OSError, KeyboardInterrupt) as error:
            stopped = isinstance(error, KeyboardInterrupt)
            message = "Interrupted." if stopped else f"Error: {error}"
            say(message, style="red", error=True)
            for note in getattr(error, "__notes__", ()):
                say(note, error=True, wrap=False)
            if options["as_json"] and not later_rank():
                say_json({"error": message.removeprefix("Error: ")})
            codes = {Terminated: 143, KeyboardInterrupt: 130, InputError: 2, OSError: 1}
            raise typer.Exit(next(code for sort, code in codes.items() if isinstance(error, sort))) from None

    return wrapper
