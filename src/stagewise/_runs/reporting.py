"""From a run folder to its report, and to a result that a program can use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stagewise._analysis.analyse import analyse
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.gate import evidence_of_run
from stagewise._analysis.results import Analysis, Result
from stagewise._errors import InputError
from stagewise._files import check_report
from stagewise._paths import PathLike
from stagewise._record.folder import REPORT, RunFolder
from stagewise._record.opening import is_run, open_run
from stagewise._report.facts.answer import best_reason
from stagewise._report.page import Page, write_html
from stagewise._report.pictures import write_charts
from stagewise._report.run import model_page, with_common_sections
from stagewise._runs.regrading import with_one_judge


class RunType(NamedTuple):
    """How one type of run is reported: from its folder to an analysis, and from that to a page."""

    analyse: Callable[[RunFolder], Analysis]
    page: Callable[[Any], Page]


MODEL_RUN = RunType(analyse, model_page)


class RunReport(NamedTuple):
    """A run's analysis, and the page that shows it."""

    analysis: Analysis
    page: Page


def read_report(folder: RunFolder, run_type: RunType) -> RunReport:
    """Analyse a run and lay out its page. Nothing is written."""
    if not folder.probes():
        raise InputError(f"{folder.path} has no finished probe yet. Wait for one, or run it again.")
    analysis = run_type.analyse(folder)
    page = with_common_sections(run_type.page(analysis), analysis)
    return RunReport(analysis, page)


def draw_report(
    run: PathLike,
    run_type: RunType,
    *,
    out: PathLike | None = None,
    charts: PathLike | None = None,
    judge: PathLike | None = None,
) -> Result:
    """Write a run's report into its folder, or to `out`, and return its result."""
    folder = open_run(run)
    check_outputs(out or folder.path / REPORT, charts)
    (graded_folder,) = with_one_judge([folder], judge)
    analysis, page = read_report(graded_folder, run_type)
    path = Path(out or analysis.result.report).absolute()
    write_page(page, path, charts)
    return reported_result(analysis, page, path)


def reported_result(analysis: Analysis, page: Page, path: Path) -> Result:
    """Return a run's result, with the sentences of its page and the evidence that `--require` judges."""
    result = analysis.result
    if isinstance(analysis, FactsAnalysis):
        result = replace(analysis.result, best_reason=best_reason(analysis))
    return replace(
        result,
        report=path,
        summary=(page.headline + ".", *page.sentences),
        advice=tuple(page.advice),
        glance=page.glance(path),
        evidence=(evidence_of_run(analysis),),
    )


def check_outputs(out: PathLike | None, charts: PathLike | None) -> None:
    """Refuse places that cannot take a report or its charts. Call it before any work is spent on those."""
    if out is not None:
        path = Path(out)
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
            raise InputError(f"--out {path} cannot hold a report. Give an .html file in a folder that exists.")
        check_report(path, ", or name another file with `stagewise report --out`")
    if charts is not None and Path(charts).is_file():
        raise InputError(f"--charts {charts} is a file. Give a folder.")


def write_page(page: Page, path: Path, charts: PathLike | None) -> None:
    """Write a page as HTML, and its charts into the folder `charts` if there is one."""
    check_outputs(path, charts)
    if charts is not None:
        write_charts(page.charts, Path(charts))
    write_html(page, path)


@contextmanager
def noting_what_is_kept(folder: Path, run_type: RunType, how_to_continue: str, speaks: bool = True) -> Iterator[None]:
    """Add to an interruption or a disk error how the run can go on, and draw its report so far.

    Of several processes, only one `speaks`.
    """
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if speaks and is_run(folder):
            error.add_note(f"Every finished probe is kept. Continue with: {how_to_continue}")
            with suppress(OSError, InputError):  # the disk may be full, or no probe finished
                error.add_note(f"Report so far: {draw_report(folder, run_type).report}")
        raise
