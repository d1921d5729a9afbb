"""A result at a glance: what a report's first screen, the terminal's last lines and a notebook all show."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stagewise._report.charts import Chart
from stagewise._report.figures import Figures
from stagewise._report.pictures import as_svg
from stagewise._report.templating import render


@dataclass(frozen=True)
class Table:
    """A table, whose cells are shown as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Glance:
    """What a reader needs before any evidence.

    Attributes:
        conclusion: The result in one line, such as whether the model is fit to use.
        reasons: The few sentences that must be read with it.
        figures: The main figures.
        chart: The main chart.
        next_step: The first thing to do.
        fitness: Whether the model is fit to use, which colours the conclusion.
        table: A small table, for a result that figures alone do not give.
        notes: What was left out of the result, or done again for it.
        report: Where the whole report is, if there is one.
    """

    conclusion: str
    reasons: Sequence[str] = ()
    figures: Figures = field(default_factory=Figures)
    chart: Chart | None = None
    next_step: str = ""
    fitness: str = "unknown"
    table: Table | None = None
    notes: Sequence[str] = ()
    report: Path | None = None

    def html(self) -> str:
        """Return it as a piece of HTML that needs no script, for a notebook."""
        picture = b64encode(as_svg(self.chart).encode()).decode() if self.chart else None
        return render("notebook.html", glance=self, picture=picture)
