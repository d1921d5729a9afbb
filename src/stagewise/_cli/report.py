"""`stagewise report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json

if TYPE_CHECKING:
    from stagewise._report.results import Result


def report(
    runs: Annotated[list[Path], Argument(help="One run folder to redraw, or several to compare.")],
    out: Annotated[
        Path | None, Option(help="The HTML file.", show_default="RUN/report.html, or comparison.html")
    ] = None,
    charts: Annotated[Path | None, Option(help="Also write each chart to this folder, as SVG and PNG.")] = None,
    as_json: o.Json = False,
) -> None:
    """Redraw a run's report, or compare several runs."""
    from stagewise._report import write

    if len(runs) == 1:
        (say_json if as_json else say_result)(write.report(runs[0], out=out, charts=charts))
        return
    comparison = write.compare(runs, out=out, charts=charts)
    if as_json:
        say_json(comparison)
        return
    for path, result in zip(runs, comparison.runs, strict=True):
        say(f"{path}: {result.summary[0]}")
    say(f"Report: {comparison.report}", wrap=False)


def say_result(result: "Result") -> None:
    for note in result.notes:
        say(note, style="dim")
    say()
    say(result.summary[0] + (f" ({result.verdict})" if result.verdict else ""), style="bold")
    for sentence in result.summary[1:]:
        say(sentence)
    say()
    say(f"Report: {result.report}", wrap=False)
