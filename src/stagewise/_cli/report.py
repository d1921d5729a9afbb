"""`stagewise report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json, say_table
from stagewise._words import prompt_and_lead, quote

if TYPE_CHECKING:
    from stagewise._analysis.results import Result

SHOWN = 10


def report(
    *,
    runs: Annotated[list[str], Argument(help="One run folder to redraw, or several to compare; with --data, models.")],
    data: Annotated[str | None, Option(help="Score these facts on each model first.")] = None,
    out: Annotated[
        Path | None, Option(help="The HTML file.", show_default="RUN/report.html, or comparison.html")
    ] = None,
    charts: Annotated[Path | None, Option(help="Also write each chart to this folder, as SVG and PNG.")] = None,
    loading: o.Loading,
    as_json: o.Json = False,
    reading: o.Reading,
) -> None:
    """Redraw a run's report, or compare runs or models and list the facts gained and lost from first to last."""
    import stagewise
    from stagewise._models.checkpoints import final_model

    folders: dict[str, Path] = {}
    if data is not None:
        facts = reading.read(data)
        folders = {
            name: stagewise.scan([final_model(name)], facts, **vars(loading), progress=True).folder for name in runs
        }
    if len(runs) == 1:
        (say_json if as_json else say_result)(stagewise.report(folders.get(runs[0], runs[0]), out=out, charts=charts))
        return
    comparison = stagewise.compare(folders or runs, out=out, charts=charts)
    if as_json:
        say_json(comparison)
        return
    for sentence in comparison.summary:
        say(sentence)
    for word, changed in (("lost", comparison.lost), ("gained", comparison.gained)):
        if changed:
            say()
            rows = ([quote(prompt_and_lead(c.prompt, c.lead), 70), c.group, c.before, c.after] for c in changed[:SHOWN])
            say_table([f"{word}: {min(SHOWN, len(changed))} of {len(changed):,}", "group", "before", "after"], rows)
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
