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

# A run's status. The first two are also the events that end it.
FINISHED = "finished"
DIVERGED = "diverged"
UNFINISHED = "unfinished"

# The events that steering records.
FOCUS = "focus"
GIVE_UP = "give_up"
ANNEAL = "anneal"
STOP = "stop"
DECISIONS = (FOCUS, GIVE_UP, ANNEAL, STOP)

# The events of going on from a checkpoint, and of being given more steps.
RESUMED = "resumed"
EXTENDED = "extended"

CHECKPOINT = "checkpoint.safetensors"
WRITTEN = "written"  # the table of questions that models wrote for `teach`
REPORT = "report.html"
LOGS = ("probes.jsonl", "events.jsonl")
# A probe's tables are named for its step, with this many digits.
_STEP_DIGITS = 8
TABLE_FILES = "[0-9]" * _STEP_DIGITS + ".parquet"
# The table that every probe of a source has, where that is not `probes`.
_MAIN_TABLES = {"pairs": "pairs", "served": "replies", "spectrum": "spectra"}

Line = dict[str, Any]  # of a log


@dataclass
class RunFolder:
    """A run folder as `open_run` gives it. It holds the lines of both logs, and reads a table when asked for it."""

    path: Path
    started_with: Manifest
    lines: list[Line]  # of probes.jsonl
    events: list[Line]  # of events.jsonl
    # By step and name, the tables of replies that another judge has graded. They are never written.
    regraded: dict[tuple[int, str], pl.DataFrame] = field(default_factory=dict)

    @property
    def manifest(self) -> Manifest:
        """The manifest, with the steps that the run was last extended to."""
        settings = dict(self.started_with.settings)
        for event in self.events:
            if event["event"] == EXTENDED:
                settings["steps"] = event["steps"]
        return replace(self.started_with, settings=settings)

    def add_probe(self, step: int, tables: Mapping[str, pl.DataFrame], **values: Any) -> None:
        """Write a probe's tables, and then its line with the `values`. A probe exists once its line does."""
        further_tables = [name for name in tables if name != "probes"]
        line = {"step": step, **values, "tables": further_tables}
        logged_steps = {earlier["step"] for earlier in self.lines}
        for path in self.table_files(tables):
            if int(path.stem) not in logged_steps:  # It is of a probe that a failure cut short.
                path.unlink()
        for name, table in tables.items():
            (self.path / name).mkdir(exist_ok=True)
            write_bytes(self._table_path(name, step), table_bytes(table))
        append_line(self.path / "probes.jsonl", line)
        self.lines.append(line)

    def table_names(self) -> set[str]:
        """Return the names of the folders that hold this run's tables. Any other folder is the user's."""
        names = {_MAIN_TABLES.get(self.started_with.source, "probes")}
        for line in self.lines:
            names.update(line.get("tables", ()))
        return names

    def table_files(self, further_names: Iterable[str] = ()) -> list[Path]:
        """Return the run's tables on disk, whether or not a line lists their step."""
        files: list[Path] = []
        for name in self.table_names().union(further_names):
            files.extend((self.path / name).glob(TABLE_FILES))
        return sorted(files)

    def rewind(self, step: int) -> None:
        """Record that training goes on from this step, so that any later probes are of weights that were lost."""
        self.add_event(step, RESUMED)
        self.add_probe(step, {}, rewind=True)

    def add_event(self, step: int, event: str, **details: Any) -> None:
        """Write a line to the log of events."""
        line = {"step": step, "event": event, **details}
        append_line(self.path / "events.jsonl", line)
        self.events.append(line)

    def items(self, name: str = "items") -> pl.DataFrame:
        """Read one of the tables that the run was started with."""
        return _read_table(self.path / f"{name}.parquet")

    def probes(self) -> list[Line]:
        """Return the probes that still count, in order of step. A later line replaces an earlier one of its step."""
        probe_by_step: dict[int, Line] = {}
        for line in self.lines:
            if line.get("rewind"):
                probe_by_step = {step: probe for step, probe in probe_by_step.items() if step <= line["step"]}
            else:
                probe_by_step[line["step"]] = line
        return [probe_by_step[step] for step in sorted(probe_by_step)]

    def results(self, step: int, name: str = "probes") -> pl.DataFrame:
        """Read one table of the probe at this step, and add a column for the step."""
        table = _read_table(self._table_path(name, step))
        return table.with_columns(step=pl.lit(step, pl.Int64))

    def table(self, name: str) -> pl.DataFrame | None:
        """Read a further table from all the probes that have it, or return None if none has."""
        steps = [probe["step"] for probe in self.probes() if name in probe.get("tables", ())]
        if not steps:
            return None
        return pl.concat([self.results(step, name) for step in steps])

    def decisions(self) -> list[Line]:
        """Return steering's events, without those that were made on weights that were then lost."""
        decisions: list[Line] = []
        for event in self.events:
            if event["event"] == RESUMED:
                decisions = [decision for decision in decisions if decision["step"] <= event["step"]]
            elif event["event"] in DECISIONS:
                decisions.append(event)
        return decisions

    def status(self) -> str:
        """Return whether the run has finished, has diverged, or is unfinished."""
        last_event = self.events[-1]["event"] if self.events else None
        return last_event if last_event in (FINISHED, DIVERGED) else UNFINISHED

    def _table_path(self, name: str, step: int) -> Path:
        return self.path / name / f"{step:0{_STEP_DIGITS}d}.parquet"


def table_bytes(table: pl.DataFrame) -> bytes:
    """Return a table as the content of a Parquet file."""
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def _read_table(path: Path) -> pl.DataFrame:
    with explain_read_errors(path):
        return pl.read_parquet(path.read_bytes())


@contextmanager
def explain_read_errors(what: Path | str) -> Iterator[None]:
    """Turn a failure to read this part of a run folder into an `InputError` that names it."""
    try:
        yield
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        cause = f" ({_first_problem(error)})" if isinstance(error, ValidationError) else ""
        raise InputError(f"{what} is missing or damaged{cause}. Copy the whole run folder again.") from None


def _first_problem(error: ValidationError) -> str:
    """Return the first field that is not valid, and what is wrong with it."""
    problem = error.errors()[0]
    field_path = [str(part) for part in problem["loc"]]
    return ": ".join([*field_path, problem["msg"]])
