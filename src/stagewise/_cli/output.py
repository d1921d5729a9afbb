"""Print results and errors. Users' text is never read as markup or as terminal codes."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stagewise._analysis.results import Result
    from stagewise._report.figures import Figures
    from stagewise._runs.comparing import Comparison

MOST_KINDS = 40  # rows in a table of kinds
# Control characters, those that reorder text, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Return the text with each character that a terminal would obey written as its escape."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: str = "", *, style: str = "", error: bool = False, wrap: bool = True) -> None:
    """Print a line, with `error` on standard error. Give a path `wrap=False`, so that it can be copied."""
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=error)
    console.print(Text(printable(text), style), soft_wrap=not (wrap and console.is_terminal))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Outside a terminal it may be 160 characters wide."""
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
    if not console.is_terminal:
        console = Console(width=160)
    console.print(table, "")


def say_json(result: Any, **further_keys: Any) -> None:
    """Print a result as one JSON object."""
    value = _jsonable(result) | further_keys if further_keys else result
    print(json.dumps(value, default=_jsonable, allow_nan=False))


def _jsonable(value: Any) -> Any:
    """Return a result's fields as a dictionary, without its tables; or a path as text."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    return os.fspath(value)


def say_result(result: "Result") -> None:
    """Print a run's notes, and then its summary."""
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
    """Print a result at a glance: its conclusion, its main figures, the next step, and where the report is."""
    from stagewise._report.glance import Glance
    from stagewise._report.templating import COMMAND

    glance = result.glance
    assert isinstance(glance, Glance)
    for note in glance.notes:
        say(note, style="dim")
    say(f"{glance.conclusion}.", style="bold")
    if glance.reasons:
        say(" ".join(glance.reasons))
    say()
    if glance.figures.items:
        _say_figures(glance.figures)
    if glance.table:
        say_table(glance.table.header, glance.table.rows)
    if glance.next_step:
        say("What to do: " + COMMAND.sub(r"\1", glance.next_step))
    say(f"Report: {result.report}", wrap=False)


def _say_figures(figures: "Figures") -> None:
    """Print the figures as a table, without the columns that none of them fills.

    So that it fits a terminal, it says what they are counted on only if it has no intervals.
    """
    has_intervals = any(figure.bounds_text for figure in figures.items)
    columns = [
        ("", [figure.label for figure in figures.items]),
        (figures.before, [figure.before_text for figure in figures.items]),
        (figures.now or "now", [figure.value_text for figure in figures.items]),
        (figures.interval, [figure.bounds_text for figure in figures.items]),
        ("", ["" if has_intervals else figure.basis for figure in figures.items]),
        ("", [figure.flag for figure in figures.items]),
    ]
    header, cells = zip(*(column for column in columns if any(column[1])), strict=True)
    say_table(header, zip(*cells, strict=True))


def is_first_process() -> bool:
    """Return whether this process prints results and writes tables. Under torchrun, only the first one does."""
    return int(os.environ.get("WORLD_SIZE", "1")) <= 1 or os.environ.get("RANK", "0") == "0"
