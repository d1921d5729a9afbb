"""`report` and `compare`: from run folders to files, and to results that a program can use."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stagewise._errors import InputError
from stagewise._record.folder import RunFolder
from stagewise._record.means import Means
from stagewise._record.stored_facts import stored_kinds
from stagewise._report.comparison import comparison_page
from stagewise._report.facts_page import facts_page
from stagewise._report.findings import Findings, gather
from stagewise._report.page import Page, write_charts, write_html
from stagewise._report.sentences import HEADLINES, summary
from stagewise._stages.finder import Stages

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """What a run found. The steps are those of 90% learned, or None; `groups` holds the last probe's means."""

    verdict: str
    form_step: int | None
    content_step: int | None
    report: Path
    folder: Path
    status: str
    summary: tuple[str, ...]
    stages: Stages
    groups: dict[str, Means]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    report: Path
    runs: tuple[Result, ...]


def report(run: PathLike, *, out: PathLike | None = None, charts: PathLike | None = None) -> Result:
    """Draw a run's report: into its folder, or to `out`. `charts` is a folder for SVG and PNG copies."""
    folder = RunFolder(Path(run))
    findings = gather(folder)
    path = _write(facts_page(findings, stored_kinds(folder)), out or folder.path / "report.html", charts)
    return _result(folder, findings, path)


def compare(runs: Sequence[PathLike], *, out: PathLike | None = None, charts: PathLike | None = None) -> Comparison:
    """Draw several runs on one page, by default `comparison.html`."""
    folders = [RunFolder(Path(run)) for run in runs]
    if len(set(folders)) < max(len(folders), 2):
        raise InputError("A comparison needs two or more different run folders.")
    short = [folder.path.resolve().name for folder in folders]
    names = short if len(set(short)) == len(short) else [str(folder.path) for folder in folders]
    findings = [gather(folder) for folder in folders]
    path = _write(comparison_page(dict(zip(names, findings, strict=True))), out or "comparison.html", charts)
    return Comparison(path, tuple(_result(f, found, path) for f, found in zip(folders, findings, strict=True)))


def _write(page: Page, out: PathLike, charts: PathLike | None) -> Path:
    path = Path(out).absolute()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--out {out} cannot hold a report. Give an .html file in a folder that exists.")
    if charts is not None and Path(charts).is_file():
        raise InputError(f"--charts {charts} is a file. Give a folder.")
    write_html(page, path)
    if charts is not None:
        write_charts(page, Path(charts))
    return path


def _result(folder: RunFolder, run: Findings, path: Path) -> Result:
    stages = run.stages
    return Result(
        verdict=stages.verdict,
        form_step=stages.form_step,
        content_step=stages.content_step,
        report=path,
        folder=folder.path.absolute(),
        status=run.status,
        summary=(HEADLINES[stages.verdict] + ".", *summary(run)),
        stages=stages,
        groups=run.after,
        notes=tuple(run.manifest["data"]["notes"]),
    )
