"""Print results and errors. Users' text is never read as markup or as terminal codes."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stagewise._analysis.results import Result
    from stagewise._runs.comparing import Comparison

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
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=160)).print(table, "")


def say_json(value: Any, **more: Any) -> None:
    def plain(part: Any) -> Any:
        if dataclasses.is_dataclass(part):
            return {f.name: getattr(part, f.name) for f in dataclasses.fields(part) if f.repr}
        return os.fspath(part)

    print(json.dumps(plain(value) | more if more else value, default=plain, allow_nan=False))


def say_result(result: "Result") -> None:
    for note in result.notes:
        say(note, style="dim")
    say()
    say_summary(result)


def say_saved_models(result: "Result") -> None:
    """Name what a run has saved. If it diverged while it was extended, the model in its folder is an older one."""
    from stagewise._record.folder import FINISHED

    if result.status != FINISHED:
        return
    for label, name in (("Model: ", "model"), ("Adapter:", "adapter")):
        if (result.folder / name).is_dir():
            say(f"{label} {result.folder / name}", wrap=False)


def say_summary(result: "Result | Comparison") -> None:
    say(result.summary[0] + (f" ({result.verdict})" if result.verdict else ""), style="bold")
    for sentence in result.summary[1:]:
        say(sentence)
    if result.advice:
        say()
        say("What next:", style="bold")
    for sentence in result.advice:
        say(f"- {sentence}")
    say()
    say(f"Report: {result.report}", wrap=False)


def later_rank() -> bool:
    """Under torchrun only the first process prints results and writes tables."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK", "0") != "0"
