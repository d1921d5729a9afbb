"""A run's settings, and the defaults that are derived from its data."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from stagewise._errors import InputError, flag, require_at_least, require_count, require_one_of
from stagewise._models.options import Loading
from stagewise._paths import PathLike

DEFAULT_MODEL = "distilbert/distilgpt2"
TINY = "tiny"
METHODS = ("focus", "anneal", "stop")


def methods(steer: str | Iterable[str] | None) -> tuple[str, ...]:
    """From "focus,stop" or a list."""
    parts = [steer] if isinstance(steer, str) else steer or ()
    names = {name.strip().lower() for part in parts for name in part.split(",")} - {"", "none"}
    for name in sorted(names):
        require_one_of("--steer", name, METHODS)
    return tuple(name for name in METHODS if name in names)


def model_name(model: PathLike) -> str:
    """A folder's whole path, so that a run can be resumed from anywhere."""
    return str(Path(model).resolve()) if model != TINY and Path(model).exists() else str(model)


def usual_patience(steps_per_epoch: float) -> int:
    """From scratch, content can rest at its prior for a few epochs before it falls."""
    return max(100, math.ceil(5 * steps_per_epoch))


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result. `derived` fills in the steps, the learning rate and the probes."""

    model: str = DEFAULT_MODEL
    steps: int | None = None
    lr: float | None = None
    batch_size: int = 32
    seed: int = 0
    limit: int | None = None
    hold_out: float | None = None
    probe_facts: int = 96
    probes_per_doubling: int | None = None
    spectra: str = "middle"
    lora: bool = False
    lora_rank: int = 16
    mixed_precision: bool = False
    accumulate: int = 1
    probe_pairs: int | None = None
    steer: str | None = None
    patience: int | None = None
    epoch_decay: float = 1  # of the learning rate, which only `reproduce` sets
    dtype: str = "float32"  # which is what a run has that recorded none
    quantize: str | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        counts = ("steps", "batch_size", "lora_rank", "accumulate", "probes_per_doubling", "patience")
        for name, least in {"lr": 0, "probe_facts": 2, **dict.fromkeys(counts, 1)}.items():
            if (value := getattr(self, name)) is not None:
                (require_at_least if name == "lr" else require_count)(flag(name), value, least)
        if "stop" not in methods(self.steer) and self.patience:
            raise InputError("--patience needs --steer stop.")
        if self.lora and self.model == TINY:
            raise InputError("--lora adapts a trained model, and --model tiny starts from nothing. Drop one of them.")
        if not self.lora and self.lora_rank != Settings.lora_rank:
            raise InputError("--lora-rank needs --lora.")
        Loading(dtype=self.dtype, quantize=self.quantize)
        if not self.lora and (self.quantize or self.dtype not in ("auto", "float32")):
            raise InputError(
                "Weights that are trained stay in float32, since small steps are lost in fewer bits. Add --lora to "
                "train an adapter on such a base, or use --mixed-precision."
            )
        if self.revision and self.model == TINY:
            raise InputError("--revision is for models on the hub, and --model tiny starts from nothing. Drop it.")

    def for_text(self, passages: int) -> "Settings":
        """Running text is predicted and not memorised, so it takes fewer epochs than facts."""
        for name in ("limit", "hold_out", "steer"):
            if getattr(self, name) is not None:
                raise InputError(
                    f"{flag(name)} is for facts, and this is running text. Drop it, or add --read-as facts."
                )
        steps = math.ceil((6 if self.model == TINY else 2) * passages / self.batch_size)
        return replace(self, steps=self.steps or min(max(steps, 60), 1000)).derived(passages)

    def derived(self, examples: int) -> "Settings":
        epochs, least, lr, probes = (
            (50, 300, 2e-3, 4) if self.model == TINY else (12, 60, 1e-3 if self.lora else 1e-4, 2)
        )
        steps = self.steps or max(least, math.ceil(epochs * examples / self.batch_size))
        return replace(
            self,
            steps=steps,
            patience=self.patience
            or (usual_patience(examples / self.batch_size) if "stop" in methods(self.steer) else None),
            lr=lr if self.lr is None else self.lr,
            probes_per_doubling=self.probes_per_doubling or probes,
        )

    def resumed(self, given: dict[str, Any]) -> "Settings":
        """A run that is taken up again may be given more steps, and nothing else."""
        steps = max(given.get("steps", 0), self.steps or 0)
        for name, old in (asdict(self) | {"steps": steps}).items():
            if given.get(name, old) != old:
                remedy = "Give more to extend the run, leave" if name == "steps" else "Leave"
                raise InputError(
                    f"{flag(name)} is {given[name]}, but the run was started with {old}. "
                    f"{remedy} it out to resume, or start a new run."
                )
        return replace(self, steps=steps)


# What a run with no data draws from the built-in facts.
DEMO = Settings(limit=200, hold_out=0.2, probe_facts=64)
