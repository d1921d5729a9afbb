"""`report` and `compare`: from run folders to files, and to results that a program can use."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from stagewise._analysis.results import Result
from stagewise._api.run_types import run_type_of
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._record.opening import open_run
from stagewise._runs.comparing import COMPARISON, Comparison, draw_comparison
from stagewise._runs.regrading import with_one_judge
from stagewise._runs.reporting import check_outputs, draw_report, read_report


def report(
    run: PathLike, *, out: PathLike | None = None, charts: PathLike | None = None, judge: PathLike | None = None
) -> Result:
    """Draw a run's report: into its folder, or to `out`. `charts` is a folder for SVG and PNG copies.

    With a `judge`, the stored replies are graded again for this report. The run folder keeps its own grades.
    """
    return draw_report(run, run_type_of(open_run(run)), out=out, charts=charts, judge=judge)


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
    graded_folders = with_one_judge([open_run(folder) for folder in folders], judge)
    reports = [read_report(folder, run_type_of(folder)) for folder in graded_folders]
    return draw_comparison(dict(zip(names, reports, strict=True)), out, charts)
