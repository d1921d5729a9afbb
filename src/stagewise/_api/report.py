"""`report` and `compare`: from run folders to files, and to results that a program can use."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from stagewise._analysis.analyse import analyse
from stagewise._analysis.comparison import Change, Difference, analyse_comparison
from stagewise._analysis.costs import Costs
from stagewise._analysis.evidence import Gated
from stagewise._analysis.export import Step
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.gate import evidence_of_comparison, evidence_of_run
from stagewise._analysis.results import Analysis, Result
from stagewise._api.regrading import with_one_judge
from stagewise._errors import InputError
from stagewise._files import check_report
from stagewise._paths import PathLike
from stagewise._record.folder import REPORT
from stagewise._record.opening import is_run, open_run
from stagewise._report.comparison import comparison_page
from stagewise._report.export import with_steps
from stagewise._report.facts.answer import best_reason
from stagewise._report.page import Page, write_charts, write_html
from stagewise._report.run import run_page

COMPARISON = "comparison.html"


@dataclass(frozen=True)
class Comparison(Gated):
    """From the first run to the last: the wordings `gained` and `lost`, the `difference` in recall, and the `costs`.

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
    steps: tuple[Step, ...] = ()


def report(
    run: PathLike, *, out: PathLike | None = None, charts: PathLike | None = None, judge: PathLike | None = None
) -> Result:
    """Draw a run's report: into its folder, or to `out`. `charts` is a folder for SVG and PNG copies.

    With a `judge`, the stored replies are graded again for this report. The run folder keeps its own grades.
    """
    folder = open_run(run)
    check_outputs(out or folder.path / REPORT, charts)
    analysis = analyse(with_one_judge([folder], judge)[0])
    page, path = run_page(analysis), Path(out or analysis.result.report).absolute()
    _write(page, path, charts)
    return _reported(analysis, page, path)


def compare(
    runs: Sequence[PathLike] | Mapping[str, PathLike],
    *,
    out: PathLike | None = None,
    charts: PathLike | None = None,
    judge: PathLike | None = None,
) -> Comparison:
    """Draw several runs on one page, by default `comparison.html`. A mapping gives them names.

    If the runs had different judges, or a `judge` is given, their stored replies are graded again by one.
    """
    folders = [Path(run) for run in (runs.values() if isinstance(runs, Mapping) else runs)]
    if len(set(folders)) < max(len(folders), 2):
        raise InputError("A comparison needs two or more different run folders.")
    short = list(runs) if isinstance(runs, Mapping) else [folder.resolve().name for folder in folders]
    names = short if len(set(short)) == len(short) else [str(folder) for folder in folders]
    check_outputs(out or COMPARISON, charts)
    return drawn_comparison(analysed(dict(zip(names, folders, strict=True)), judge), out, charts)


def analysed(paths: Mapping[str, Path], judge: PathLike | None = None) -> dict[str, Analysis]:
    folders = with_one_judge([open_run(path) for path in paths.values()], judge)
    return {name: analyse(folder) for name, folder in zip(paths, folders, strict=True)}


def drawn_comparison(
    runs: dict[str, Analysis], out: PathLike | None, charts: PathLike | None, steps: tuple[Step, ...] = ()
) -> Comparison:
    path, found = Path(out or COMPARISON).absolute(), analyse_comparison(runs)
    pages = {name: run_page(run) for name, run in found.runs.items()}
    _write(page := with_steps(comparison_page(found, pages), steps, [*pages.values()][-1]), path, charts)
    results = tuple(_reported(run, pages[name], path) for name, run in found.runs.items())
    changes = found.gained, found.lost, found.difference, found.better, found.costs
    summary = page.headline + ".", *page.sentences
    comparison = Comparison(path, results, summary, *changes, page.verdict, tuple(page.advice), found.curves, steps)
    return replace(comparison, evidence=evidence_of_comparison(found))


def _reported(analysis: Analysis, page: Page, path: Path) -> Result:
    result = (
        replace(analysis.result, best_reason=best_reason(analysis))
        if isinstance(analysis, FactsAnalysis)
        else analysis.result
    )
    result = replace(result, evidence=(evidence_of_run(analysis),))
    return replace(result, report=path, summary=(page.headline + ".", *page.sentences), advice=tuple(page.advice))


def check_outputs(out: PathLike | None, charts: PathLike | None) -> None:
    """Refuse places that cannot take a report or its charts. Call it before any work is spent on those."""
    if out is not None:
        path = Path(out)
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
            raise InputError(f"--out {path} cannot hold a report. Give an .html file in a folder that exists.")
        check_report(path, ", or name another file with `stagewise report --out`")
    if charts is not None and Path(charts).is_file():
        raise InputError(f"--charts {charts} is a file. Give a folder.")


def _write(page: Page, path: Path, charts: PathLike | None) -> None:
    check_outputs(path, charts)
    if charts is not None:
        write_charts(page, Path(charts))
    write_html(page, path)


@contextmanager
def noting_what_is_kept(folder: Path, how_to_continue: str, speaks: bool = True) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if speaks and is_run(folder):
            error.add_note(f"Every finished probe is kept. Continue with: {how_to_continue}")
            with suppress(OSError, InputError):  # the disk may be full, or no probe finished
                error.add_note(f"Report so far: {report(folder).report}")
        raise
