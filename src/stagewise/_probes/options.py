"""The options that say what the probes measure."""

from typing import Annotated, ClassVar

from pydantic import Field

from stagewise._data.options import DataOption
from stagewise._grading.options import MEASURING, Judging
from stagewise._options.base import Flag, Options, PathOption


class Asking(Judging):
    """How replies are graded, and what is asked beside the data's questions."""

    heading: ClassVar[str] = MEASURING

    outside: Annotated[PathOption | None, Flag("FILE")] = None
    """Questions that the data does not answer, on which made-up answers are counted: a .txt file or a table.
    By default, near ones are made from the data's."""


class Watching(Asking):
    """The files, beside the data, on which a model is watched."""

    heading: ClassVar[str] = MEASURING

    own_text: Annotated[PathOption | None, Flag("FILE")] = None
    """A text file of yours, whose loss is watched as a cost of tuning."""


class FactSample(Options):
    """How many facts a probe scores."""

    heading: ClassVar[str] = MEASURING

    probe_facts: int = Field(default=96, ge=2)
    """Trained facts, or passages of running text, that each probe scores."""


class PairSample(Options):
    """How many minimal pairs a probe scores."""

    heading: ClassVar[str] = MEASURING

    probe_pairs: int | None = Field(default=None, ge=1)
    """Minimal pairs that each probe scores. By default, 400."""


class WatchingPairs(PairSample):
    """The minimal pairs that are probed beside the data."""

    heading: ClassVar[str] = MEASURING

    pairs: Annotated[DataOption | None, Flag("DATA")] = None
    """Minimal pairs to probe with the facts: a table, or blimp."""


class ProbeSchedule(Options):
    """How often a model is probed as it trains."""

    heading: ClassVar[str] = MEASURING

    probes_per_doubling: int | None = Field(default=None, ge=1)
    """Probes as the step doubles. By default 2, and 4 for --model tiny."""
