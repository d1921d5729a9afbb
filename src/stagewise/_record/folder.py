"""An open run folder, which is only ever added to. docs/run-folder.md describes the format."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from stagewise._errors import InputError
from stagewise._files import append_line, write_bytes
from stagewise._record.manifest import Manifest

FINISHED, DIVERGED, UNFINISHED = "finished", "diverged", "unfinished"
FOCUS, GIVE_UP, ANNEAL, STOP = DECISIONS = ("focus", "give_up", "anneal", "stop")
RESUMED, EXTENDED = "resumed", "extended"
CHECKPOINT = "checkpoint.safetensors"
REPORT = "report.html"
LOGS = ("probes.jsonl", "events.jsonl")
TABLE_FILES = f"{'[0-9]' * 8}.parquet"
# The table that every probe of a source has, where that is not `probes`.
_MAIN_TABLES = {"pairs": "pairs", "served": "replies", "spectrum": "spectra"}
Line = dict[str, Any]


@dataclass
class RunFolder:
    """`open_run` gives one. It holds the lines of both logs, and reads a table when asked for it."""

    path: Path
    started_with: Manifest
    lines: list[Line]
    events: list[Line]
    # By step and name, the tables of replies that another judge has graded. They are never written.
    regraded: dict[tuple[int, str], pl.DataFrame] = field(default_factory=dict)

    @property
    def manifest(self) -> Manifest:
        """With the steps that the run was last extended to."""
        steps = [{"steps": event["steps"]} for event in self.events if event["event"] == EXTENDED]
        return replace(self.started_with, settings=self.started_with.settings | (steps[-1] if steps else {}))

    def add_probe(self, step: int, tables: Mapping[str, pl.DataFrame], **values: Any) -> None:
        """A probe exists once its line does, and its tables are on disk before that."""
        line = {"step": step, **values, "tables": [name for name in tables if name != "probes"]}
        steps = {earlier["step"] for earlier in self.lines}
        for path in self.table_files(tables):
            if int(path.stem) not in steps:  # It is of a probe that a failure cut short.
                path.unlink()
        for name, table in tables.items():
            (self.path / name).mkdir(exist_ok=True)
            write_bytes(self._table_path(name, step), table_bytes(table))
        append_line(self.path / "probes.jsonl", line)
        self.lines.append(line)

    def table_names(self) -> set[str]:
        """The names of the folders that hold this run's tables. Any other folder is the user's."""
        names = {_MAIN_TABLES.get(self.started_with.source, "probes")}
        for line in self.lines:
            names.update(line.get("tables", ()))
        return names

    def table_files(self, further_names: Iterable[str] = ()) -> list[Path]:
        """The run's tables on disk, whether or not a line lists their step."""
        names = self.table_names().union(further_names)
        return sorted(path for name in names for path in (self.path / name).glob(TABLE_FILES))

    def rewind(self, step: int) -> None:
        """Training goes on from this step, so any later probes are of weights that were lost."""
        self.add_event(step, RESUMED)
        self.add_probe(step, {}, rewind=True)

    def add_event(self, step: int, event: str, **more: Any) -> None:
        append_line(self.path / "events.jsonl", line := {"step": step, "event": event, **more})
        self.events.append(line)

    def items(self, name: str = "items") -> pl.DataFrame:
        return _read_table(self.path / f"{name}.parquet")

    def probes(self) -> list[Line]:
        """The probes that stand, by step. A later line replaces an earlier one of its step."""
        standing: dict[int, Line] = {}
        for line in self.lines:
            if line.get("rewind"):
                standing = {step: probe for step, probe in standing.items() if step <= line["step"]}
            else:
                standing[line["step"]] = line
        return [standing[step] for step in sorted(standing)]

    def results(self, step: int, name: str = "probes") -> pl.DataFrame:
        return _read_table(self._table_path(name, step)).with_columns(step=pl.lit(step, pl.Int64))

    def table(self, name: str) -> pl.DataFrame | None:
        """A further table, from all the probes that have it."""
        parts = [self.results(probe["step"], name) for probe in self.probes() if name in probe.get("tables", ())]
        return pl.concat(parts) if parts else None

    def decisions(self) -> list[Line]:
        """Steering's events, less those that were made on weights that were then lost."""
        standing: list[Line] = []
        for event in self.events:
            if event["event"] == RESUMED:
                standing = [decision for decision in standing if decision["step"] <= event["step"]]
            elif event["event"] in DECISIONS:
                standing.append(event)
        return standing

    def status(self) -> str:
        last = self.events[-1]["event"] if self.events else None
        return last if last in (FINISHED, DIVERGED) else UNFINISHED

    def _table_path(self, name: str, step: int) -> Path:
        return self.path / name / f"{step:08d}.parquet"


def table_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def _read_table(path: Path) -> pl.DataFrame:
    with reading(path):
        return pl.read_parquet(path.read_bytes())


@contextmanager
def reading(what: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f" ({': '.join([*map(str, first['loc']), first['msg']])})" if first else ""
        raise InputError(f"{what} is missing or damaged{cause}. Copy the whole run folder again.") from None
