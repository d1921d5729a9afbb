"""`stagewise report`"""

from pathlib import Path

from typer import Argument

import stagewise
from stagewise._cli import options as o
from stagewise._cli.deciding import Deciding
from stagewise._cli.options import option
from stagewise._cli.output import say_result, say_summary, say_table
from stagewise._errors import InputError
from stagewise._models.options import Loading
from stagewise._phrasing import count, prompt_and_lead, quote

SHOWN = 10
_RUNS = (
    "One run folder to redraw, or several to compare. With --data, models in the order in which they were made: "
    "hub names, folders, adapters, GGUF files or servers' addresses. Costs are measured from the first, so put the "
    "base model there. Beside an adapter, --quantize is for it alone."
)


def report(
    loading: o.Loading,
    reading: o.Reading,
    deciding: Deciding,
    runs: list[str] = Argument(help=_RUNS, metavar="RUN_OR_MODEL..."),
    data: str | None = option("Ask each model for these facts, and say which step lost which, and why."),
    base: str | None = option(
        "With --data: the model before tuning, to tell whether a copy has the tuning.", "an adapter's own"
    ),
    own_text: o.OwnText = None,
    judge: o.Judge = None,
    outside: o.Outside = None,
    out: Path | None = option("The HTML file.", "RUN/report.html, or comparison.html"),
    charts: Path | None = option("Also write each chart to this folder, as SVG and PNG."),
) -> object:
    """Redraw a run's report, or compare runs or models and list the facts that were gained and lost."""
    if data is None and own_text:
        raise InputError("--own-text needs models to score, and so --data. A run has its text from when it was made.")
    if data is None and outside:
        raise InputError("--outside needs models to ask, and so --data. For a run's model, give RUN/model.")
    if data is None and reading.questions:
        raise InputError("--questions needs models to ask, and so --data. For a run's model, give RUN/model.")
    if data is None and (base or any(name.lower().endswith(".gguf") or "://" in name for name in runs)):
        raise InputError("Models are compared on facts. Add --data.")
    if len(runs) == 1:
        folder = Path(runs[0])
        if data is not None:
            from stagewise._export.compare_models import Chain
            from stagewise._runs.reporting import check_outputs

            check_outputs(out, charts)
            chain = Chain(runs, base, Loading(**vars(loading)), judge)
            (folder,) = chain.record(reading.read_either(data), own_text, outside, progress=True).values()
        say_result(result := stagewise.report(folder, out=out, charts=charts, judge=judge))
        return result
    if data is None:
        comparison = stagewise.compare(runs, out=out, charts=charts, judge=judge)
    else:
        facts = reading.read_either(data)
        comparison = stagewise.compare_models(
            runs,
            facts,
            base=base,
            own_text=own_text,
            judge=judge,
            outside=outside,
            out=out,
            charts=charts,
            **vars(loading),
            progress=True,
        )
    tables = {"lost": comparison.lost, "gained": comparison.gained}
    if len(comparison.steps) > 1:
        tables = {f"lost in {step.after}": step.lost for step in comparison.steps}
    for word, changed in tables.items():
        if changed and not comparison.verdict:
            rows = (
                [quote(prompt_and_lead(c.prompt, c.lead), 70), c.group, quote(c.before), quote(c.after)]
                for c in changed[:SHOWN]
            )
            shown = f", {SHOWN} shown" if len(changed) > SHOWN else ""
            say_table([f"{word}: {count(len(changed), 'wording')}{shown}", "group", "before", "after"], rows)
    say_summary(comparison)
    return comparison
