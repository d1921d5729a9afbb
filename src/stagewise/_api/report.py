"""`report` and `compare`: from run folders to files, and to results that a program can use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stagewise._analysis.results import Drawn, Result
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._record.folder import RunFolder
from stagewise._report.changes import Change, Changes, changes
from stagewise._report.comparison import comparison_page
from stagewise._report.facts.results import draw_facts
from stagewise._report.page import Page, write_charts, write_html
from stagewise._report.pairs import draw_pairs_run
from stagewise._report.proteins import draw_proteins
from stagewise._report.spectra.results import draw_spectrum
from stagewise._report.theory.results import draw_theory

SOURCES = {
    "facts": draw_facts,
    "pairs": draw_pairs_run,
    "proteins": draw_proteins,
    "spectrum": draw_spectrum,
    "theory": draw_theory,
}


@dataclass(frozen=True)
class Comparison:
    """`gained` and `lost` are the facts that became correct, or stopped being so, from the first run to the last."""

    report: Path
    runs: tuple[Result, ...]
    summary: tuple[str, ...]
    gained: tuple[Change, ...]
    lost: tuple[Change, ...]


def report(run: PathLike, *, out: PathLike | None = None, charts: PathLike | None = None) -> Result:
    """Draw a run's report: into its folder, or to `out`. `charts` is a folder for SVG and PNG copies."""
    folder = RunFolder(Path(run))
    path = Path(out or folder.path / "report.html").absolute()
    drawn = _draw(folder, path)
    _write(drawn.page, path, charts)
    return drawn.result


def compare(
    runs: Sequence[PathLike] | Mapping[str, PathLike], *, out: PathLike | None = None, charts: PathLike | None = None
) -> Comparison:
    """Draw several runs on one page, by default `comparison.html`. A mapping gives them names."""
    folders = [RunFolder(Path(run)) for run in (runs.values() if isinstance(runs, Mapping) else runs)]
    if len(set(folders)) < max(len(folders), 2):
        raise InputError("A comparison needs two or more different run folders.")
    short = list(runs) if isinstance(runs, Mapping) else [folder.path.resolve().name for folder in folders]
    names = short if len(set(short)) == len(short) else [str(folder.path) for folder in folders]
    path = Path(out or "comparison.html").absolute()
    drawn = {name: _draw(folder, path) for name, folder in zip(names, folders, strict=True)}
    first, *_, last = (run.answers for run in drawn.values())
    changed = Changes() if first is None or last is None else changes(first, last)
    page = comparison_page(drawn, changed)
    _write(page, path, charts)
    return Comparison(
        path, tuple(run.result for run in drawn.values()), tuple(page.summary), changed.gained, changed.lost
    )


def _draw(folder: RunFolder, path: Path) -> Drawn:
    source = folder.manifest().get("source")
    if source not in SOURCES:
        raise InputError(f"{folder.path} is a run of {source!r}. Upgrade stagewise to open it.")
    if not folder.probes():
        raise InputError(f"{folder.path} has no finished probe yet. Wait for one, or run it again.")
    return SOURCES[source](folder, path)


def _write(page: Page, path: Path, charts: PathLike | None) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--out {path} cannot hold a report. Give an .html file in a folder that exists.")
    if charts is not None and Path(charts).is_file():
        raise InputError(f"--charts {charts} is a file. Give a folder.")
    write_html(page, path)
    if charts is not None:
        write_charts(page, Path(charts))
