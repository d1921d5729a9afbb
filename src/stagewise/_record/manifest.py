"""`run.json`: what is fixed for a whole run."""

import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

FORMAT = 3


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in ("stagewise", "torch", "transformers", "tokenizers", "numpy"):
        versions[library] = version(library)
    return versions


@dataclass(frozen=True)
class Origin:
    """Where a run's data came from, and how it was read.

    `digest` tells it from other data. The other fields are those of its `Corpus`.
    """

    source: str
    notes: tuple[str, ...] = ()
    digest: str | None = None
    join: str | None = None
    too_few_facts: bool = False
    prefix: str = ""
    not_trained: bool = False
    is_queries: bool = False
    has_untrained: bool = False  # whether the folder has untrained.parquet


@dataclass(frozen=True)
class Measure:
    """A number that a probe records. It is kept with the run, so that a report needs none of the probe's code."""

    label: str
    unit: str
    explanation: str


GENERAL_LOSS = Measure("Loss on general text", "nats a token", "It is measured on six paragraphs of ordinary English.")
OWN_TEXT_LOSS = Measure("Loss on your own text", "nats a token", "It is measured on the text that you gave.")


@dataclass(frozen=True)
class Manifest:
    """What is fixed for a whole run.

    `source` names what the run's verdict is on, and `made_by` the command or callback that made the run. `weights` is
    a digest of the model that training began from.
    """

    source: str
    made_by: str
    settings: dict[str, Any]
    device: str
    data: Origin | None = None
    pairs: Origin | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    weights: str | None = None
    judge: str | None = None  # the one that the run was started with; each probe records its own
    vary: dict[str, list[Any]] = field(default_factory=dict)
    experiment: dict[str, Any] | None = None
    versions: dict[str, str] = field(default_factory=_versions)
    format: int = FORMAT

    @property
    def origin(self) -> Origin:
        """The origin of the run's data, or else of its pairs. It is blank for a run that has neither."""
        if self.data is not None:
            return self.data
        if self.pairs is not None:
            return self.pairs
        return Origin(source="")

    def difference(self, made_by: str, settings: dict[str, Any], digest: str) -> str | None:
        """Return how a run that is started with these would differ: a setting's name, "command", "data", or None.

        A setting that this run did not record is no difference.
        """
        for name, value in settings.items():
            if self.settings.get(name, value) != value:
                return name
        if made_by != self.made_by:
            return "command"
        if digest != self.origin.digest:
            return "data"
        return None
