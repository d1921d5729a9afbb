"""What a probe is. docs/architecture.md shows how to add one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import polars as pl

from stagewise._progress import Advance, ignore_progress
from stagewise._record.manifest import Measure


class Moment(NamedTuple):
    """A step at which a model is probed, and how much is measured there.

    Attributes:
        thorough: Whether the probe may take longer, as at the two ends of a run.
        advance: Called with the share of the probe that is done.
        milestone: Whether text is generated though the probe is not thorough, as it is at a few steps.
        stride: One in so many of the sample is probed, so 2 takes half of it.
    """

    step: int
    thorough: bool
    advance: Advance = ignore_progress
    milestone: bool = False
    stride: int = 1

    @property
    def generates(self) -> bool:
        """Whether text is generated at this moment."""
        return self.thorough or self.milestone


@dataclass(frozen=True)
class Description:
    """What a probe records once for a whole run.

    Attributes:
        measures: The measures among the probe's values, by name.
        manifest: Fields of the run's manifest.
        files: What to store in the run's folder, by name.
    """

    measures: dict[str, Measure] = field(default_factory=dict)
    manifest: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    """What a probe measured at one moment.

    `values` and `tables` go to the folder, `metrics` to the user's logger, and `status` to the progress bar.
    """

    values: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    status: str = ""


class Probe(Protocol):
    """Measures a model as it is now, and leaves it as it was. Under several ranks, each one is called."""

    def describe(self) -> Description:
        """Return what is fixed for the run. By default, that is nothing."""
        return Description()

    def measure(self, at: Moment) -> Measurement:
        """Measure the model. The result is empty at a moment when this probe has nothing to do."""


def describe_all(probes: Sequence[Probe]) -> Description:
    """Return the descriptions of all these probes as one."""
    merged = Description()
    for probe in probes:
        description = probe.describe()
        merged.measures.update(description.measures)
        merged.manifest.update(description.manifest)
        merged.files.update(description.files)
    return merged


def measure_all(probes: Sequence[Probe], at: Moment) -> Measurement:
    """Measure with each probe in turn, and return all their results as one."""
    values: dict[str, Any] = {"full": at.thorough}
    tables = {}
    metrics = {}
    statuses = []
    for probe in probes:
        measurement = probe.measure(at)
        values.update(measurement.values)
        tables.update(measurement.tables)
        metrics.update(measurement.metrics)
        if measurement.status:
            statuses.append(measurement.status)
    return Measurement(values, tables, metrics, status="  ".join(statuses))
