"""Several runs on one page, and the result of their comparison."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from stagewise._analysis.comparison import Change, Difference, analyse_comparison
from stagewise._analysis.costs import Costs
from stagewise._analysis.displayed import Displayed
from stagewise._analysis.evidence import Gated
from stagewise._analysis.gate import evidence_of_comparison
from stagewise._analysis.results import Result
from stagewise._paths import PathLike
from stagewise._report.comparison import comparison_page
from stagewise._report.page import Page
from stagewise._runs.reporting import RunReport, reported_result, write_page

COMPARISON = "comparison.html"


@dataclass(frozen=True)
class Comparison(Gated, Displayed):
    """The result of comparing runs or models.

    From the first run to the last, it has the wordings `gained` and `lost`, the `difference` in recall, and the
    `costs`.

    `better` names one of those two, if that is clear. Seeds of one setting have a `verdict`, and their `curves` are
    means with a `low` and a `high`. Otherwise `curves` has each `run`'s own. `compare_models` adds the
    `steps` from each model to the next.
    """

    report: Path
    runs: tuple[Result, ...]
    summary: tuple[str, ...]
    gained: tuple[Change, ...]
    lost: tuple[Change, ...]
    difference: Difference | None
    better: str | None
    costs: Costs
    verdict: str | None
    advice: tuple[str, ...]
    curves: pl.DataFrame = field(repr=False, compare=False)
    steps: tuple[Any, ...] = ()


def draw_comparison(
    reports: Mapping[str, RunReport],
    out: PathLike | None,
    charts: PathLike | None,
    extend_page: Callable[[Page], Page] | None = None,
) -> Comparison:
    """Write the page that compares these runs, and return the comparison. `extend_page` may add to the page."""
    path = Path(out or COMPARISON).absolute()
    analysis = analyse_comparison({name: report.analysis for name, report in reports.items()})
    run_pages = {name: reports[name].page for name in analysis.runs}
    page = comparison_page(analysis, run_pages)
    if extend_page:
        page = extend_page(page)
    write_page(page, path, charts)
    return Comparison(
        report=path,
        runs=tuple(reported_result(run, run_pages[name], path) for name, run in analysis.runs.items()),
        summary=(page.headline + ".", *page.sentences),
        gained=analysis.gained,
        lost=analysis.lost,
        difference=analysis.difference,
        better=analysis.better,
        costs=analysis.costs,
        verdict=page.verdict,
        advice=tuple(page.advice),
        curves=analysis.curves,
        glance=page.glance(path),
        evidence=evidence_of_comparison(analysis),
    )
