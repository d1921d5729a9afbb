"""What a probe is. docs/architecture.md shows how to add one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import polars as pl

from stagewise._progress import Advance, unheard
from stagewise._record.manifest import Measure


class Moment(NamedTuple):
    """A `thorough` probe, as at the two ends of a run, may take longer. `advance` hears how far it has got.

    Those and a few others are `milestones`, at which text is generated. A `stride` of 2 takes half of the sample.
    """

    step: int
    thorough: bool
    advance: Advance = unheard
    milestone: bool = False
    stride: int = 1

    @property
    def generates(self) -> bool:
        return self.thorough or self.milestone


@dataclass(frozen=True)
class Description:
    """What is fixed for a run: the `measures` among a probe's values, fields of the `manifest`, and `files`."""

    measures: dict[str, Measure] = field(default_factory=dict)
    manifest: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    """`values` and `tables` go to the folder, `metrics` to the user's logger, and `status` to the progress bar."""

    values: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    status: str = ""


class Probe(Protocol):
    """Measures a model as it is now, and leaves it as it was. Under several ranks, each one is called."""

    def describe(self) -> Description:
        return Description()

    def measure(self, at: Moment) -> Measurement: ...


def measure_all(probes: Sequence[Probe], at: Moment) -> Measurement:
    parts = [probe.measure(at) for probe in probes]
    return Measurement(
        {"full": at.thorough} | {name: value for part in parts for name, value in part.values.items()},
        {name: table for part in parts for name, table in part.tables.items()},
        {name: metric for part in parts for name, metric in part.metrics.items()},
        "  ".join(part.status for part in parts if part.status),
    )
