"""What a result can vouch for: the model that it is about, its figures, and where those fall short of being whole."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Evidence:
    """One model's figures, for `--require` to judge.

    Attributes:
        model: The folder, hub name or address of the model that the user would ship.
        step: The training step of that model, if its name does not tell it.
        values: The figures, by their names in `--require`.
        gaps: For each figure that rests on only some of its questions, sentences that say so and give the remedy.
        flaw: Such sentences if the figures are not of this model at all, as when training diverged after the last
            probe.
        path: Where the model lay when a run saved it or a scan read it.
        version: The version of the model's files when a scan read them. It changes when they do.
    """

    model: str
    step: int | None = None
    values: dict[str, float] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    flaw: str | None = None
    path: Path | None = None
    version: str | None = None

    @property
    def name(self) -> str:
        """Return what a message calls the model: its name, and its step if it has one."""
        if self.step is None:
            return self.model
        return f"{self.model} at step {self.step:,}"


@dataclass(frozen=True)
class Gated:
    """A result that `--require` can judge. It has evidence on one model, or on one for each seed.

    The field is for the gate alone: it is not public, and is not printed with --json.
    """

    evidence: tuple[Evidence, ...] = field(default=(), repr=False, compare=False, kw_only=True)
