"""`report` and `compare`: from run folders to files, and to results that a program can use."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from stagewise._analysis.results import Result
from stagewise._api.run_types import run_type_of
from stagewise._errors import InputError
from stagewise._options.keywords import takes_fields_of
from stagewise._paths import PathLike
from stagewise._record.opening import open_run
from stagewise._runs.comparing import COMPARISON, Comparison, draw_comparison
from stagewise._runs.options import CompareOptions, ReportOptions
from stagewise._runs.regrading import with_one_judge
from stagewise._runs.reporting import check_outputs, draw_report, read_report


@takes_fields_of(ReportOptions)
def report(options: ReportOptions) -> Result:
    """Draw a run's report, and return its result.

    With a `judge`, the stored replies are graded again for this report. The run folder keeps its own grades.
    """
    run_type = run_type_of(open_run(options.run))
    return draw_report(options.run, run_type, out=options.out, charts=options.charts, judge=options.judge)


@takes_fields_of(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Draw several runs on one page, and return their comparison.

    If the runs had different judges, or a `judge` is given, their stored replies are graded again by one.
    """
    paths = _paths_by_name(options.runs)
    check_outputs(options.out or COMPARISON, options.charts)
    folders = with_one_judge([open_run(path) for path in paths.values()], options.judge)
    reports = {name: read_report(folder, run_type_of(folder)) for name, folder in zip(paths, folders, strict=True)}
    return draw_comparison(reports, options.out, options.charts)


def _paths_by_name(runs: Sequence[PathLike] | Mapping[str, PathLike]) -> dict[str, Path]:
    """Return the run folders by the names that they were given, or else by the shortest that tell them apart."""
    paths = [Path(run) for run in (runs.values() if isinstance(runs, Mapping) else runs)]
    if len(paths) < 2 or len(set(paths)) < len(paths):
        raise InputError("A comparison needs two or more different run folders.")
    if isinstance(runs, Mapping):
        return dict(zip(runs, paths, strict=True))
    by_last_part = {path.resolve().name: path for path in paths}
    if len(by_last_part) == len(paths):
        return by_last_part
    return {str(path): path for path in paths}
