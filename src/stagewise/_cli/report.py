"""`stagewise report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json, say_table
from stagewise._words import quote

if TYPE_CHECKING:
    from stagewise._analysis.results import Result

SHOWN = 10


@o.with_reading
def report(
    reading: o.Reading,
    runs: Annotated[list[str], Argument(help="One run folder to redraw, or several to compare; with --data, models.")],
    data: Annotated[str | None, Option(help="Score these facts on each model first.")] = None,
    out: Annotated[
        Path | None, Option(help="The HTML file.", show_default="RUN/report.html, or comparison.html")
    ] = None,
    charts: Annotated[Path | None, Option(help="Also write each chart to this folder, as SVG and PNG.")] = None,
    device: o.Device = "auto",
    trust_remote_code: o.TrustRemoteCode = False,
    as_json: o.Json = False,
) -> None:
    """Redraw a run's report, or compare runs or models and list the facts gained and lost from first to last."""
    import stagewise
    from stagewise._api import report as write

    folders: dict[str, Path] = {}
    if data is not None:
        facts = reading.read(data)
        for model in runs:
            scanned = stagewise.scan([model], facts, device=device, trust_remote_code=trust_remote_code, progress=True)
            folders[model] = scanned.folder
    if len(runs) == 1:
        (say_json if as_json else say_result)(write.report(folders.get(runs[0], runs[0]), out=out, charts=charts))
        return
    comparison = write.compare(folders or runs, out=out, charts=charts)
    if as_json:
        say_json(comparison)
        return
    for sentence in comparison.summary:
        say(sentence)
    for word, changed in (("lost", comparison.lost), ("gained", comparison.gained)):
        if changed:
            say()
            rows = (
                [quote(c.prompt + f" → {c.lead}" * bool(c.lead), 70), c.group, c.before, c.after]
                for c in changed[:SHOWN]
            )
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
