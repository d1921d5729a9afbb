"""A run's settings, and the defaults that are derived from its data."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from stagewise._errors import InputError, require_at_least

DEFAULT_MODEL = "distilbert/distilgpt2"
TINY = "tiny"


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result. `steps` and `lr` are None until `derived` fills them in."""

    model: str = DEFAULT_MODEL
    steps: int | None = None
    lr: float | None = None
    batch_size: int = 32
    seed: int = 0
    limit: int | None = None
    hold_out: float | None = None
    probe_facts: int = 96
    probes_per_doubling: int = 2

    def __post_init__(self) -> None:
        for name, least in (
            ("steps", 1),
            ("lr", 0),
            ("batch_size", 1),
            ("probe_facts", 2),
            ("probes_per_doubling", 1),
        ):
            if (value := getattr(self, name)) is not None:
                require_at_least(_flag(name), value, least)

    def derived(self, examples: int) -> "Settings":
        epochs, least, lr = (50, 300, 2e-3) if self.model == TINY else (12, 72, 1e-4)
        steps = max(least, math.ceil(epochs * examples / self.batch_size))
        return replace(self, steps=self.steps or steps, lr=lr if self.lr is None else self.lr)

    def check_unchanged(self, given: dict[str, Any]) -> None:
        for name, old in asdict(self).items():
            if given.get(name, old) != old:
                raise InputError(
                    f"{_flag(name)} is {given[name]}, but the run was started with {old}. "
                    "Leave it out to resume, or start a new run."
                )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


# What a run with no data draws from the built-in facts.
DEMO = Settings(limit=240, hold_out=0.2)
