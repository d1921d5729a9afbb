"""`stagewise report`"""

from pathlib import Path

from typer import Argument

import stagewise
from stagewise._cli import options as o
from stagewise._cli.deciding import Deciding
from stagewise._cli.options import option
from stagewise._cli.output import say_result, say_summary, say_table
from stagewise._errors import InputError
from stagewise._words import prompt_and_lead, quote

SHOWN = 10


def report(
    loading: o.Loading,
    reading: o.Reading,
    deciding: Deciding,
    runs: list[str] = Argument(help="One run folder to redraw, or several to compare; with --data, models."),
    data: str | None = option("Score these facts on each model first."),
    own_text: o.OwnText = None,
    out: Path | None = option("The HTML file.", "RUN/report.html, or comparison.html"),
    charts: Path | None = option("Also write each chart to this folder, as SVG and PNG."),
) -> object:
    """Redraw a run's report, or compare runs or models and list the facts gained and lost from first to last."""
    from stagewise._models.checkpoints import final_model

    folders: dict[str, Path] = {}
    if data is None and own_text:
        raise InputError("--own-text needs models to score, and so --data. A run has its text from when it was made.")
    if data is None and reading.questions:
        raise InputError("--questions needs models to ask, and so --data. For a run's model, give RUN/model.")
    if data is not None:
        facts = reading.read_either(data)
        folders = {
            m: stagewise.scan([final_model(m)], facts, own_text=own_text, **vars(loading), progress=True).folder
            for m in runs
        }
    if len(runs) == 1:
        say_result(result := stagewise.report(folders.get(runs[0], runs[0]), out=out, charts=charts))
        return result
    comparison = stagewise.compare(folders or runs, out=out, charts=charts)
    for word, changed in (("lost", comparison.lost), ("gained", comparison.gained)):
        if changed and not comparison.verdict:
            rows = (
                [quote(prompt_and_lead(c.prompt, c.lead), 70), c.group, quote(c.before), quote(c.after)]
                for c in changed[:SHOWN]
            )
            say_table([f"{word}: {min(SHOWN, len(changed))} of {len(changed):,}", "group", "before", "after"], rows)
    say_summary(comparison)
    return comparison
