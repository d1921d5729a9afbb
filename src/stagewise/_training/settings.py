"""A run's settings, and the defaults that are derived from its data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field, field_validator

from stagewise._data.options import Selection
from stagewise._errors import InputError, flag, require_one_of
from stagewise._grading.options import MEASURING
from stagewise._models.options import Precision, Revision
from stagewise._options.base import Flag, Options, PathOption
from stagewise._paths import PathLike
from stagewise._probes.options import FactSample, PairSample, ProbeSchedule

DEFAULT_MODEL = "distilbert/distilgpt2"
TINY = "tiny"
METHODS = ("focus", "anneal", "stop")
TRAINING = "Training"
RESUMING = "Stopping and resuming"
MOST_STEPS_ON_TEXT = 1000


class _Recipe(NamedTuple):
    """The defaults for one way of training."""

    lr: float
    epochs_on_facts: int
    least_steps_on_facts: int
    epochs_on_text: int
    probes_per_doubling: int


_FROM_SCRATCH = _Recipe(lr=2e-3, epochs_on_facts=50, least_steps_on_facts=300, epochs_on_text=6, probes_per_doubling=4)
_FULL_TUNING = _Recipe(lr=1e-4, epochs_on_facts=12, least_steps_on_facts=60, epochs_on_text=2, probes_per_doubling=2)
_LORA = _FULL_TUNING._replace(lr=1e-3)


def methods(steer: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the methods of steering that "focus,stop" or a list names, in a fixed order."""
    parts = [steer] if isinstance(steer, str) else steer or ()
    names = {name.strip().lower() for part in parts for name in part.split(",")} - {"", "none"}
    for name in sorted(names):
        require_one_of("--steer", name, METHODS)
    return tuple(name for name in METHODS if name in names)


def model_name(model: PathLike) -> str:
    """Return a hub model's name, or a folder's whole path, so that a run can be resumed from anywhere."""
    if model != TINY and Path(model).exists():
        return str(Path(model).resolve())
    return str(model)


def usual_patience(steps_per_epoch: float) -> int:
    """Return how many steps without progress end a run.

    From scratch, content can rest at its prior for a few epochs before it falls.
    """
    return max(100, math.ceil(5 * steps_per_epoch))


class Training(Options):
    """What is trained, and for how long."""

    heading: ClassVar[str] = TRAINING

    model: PathOption = DEFAULT_MODEL
    """A hub name, a folder, or 'tiny' to train from scratch."""

    steps: int | None = Field(default=None, ge=1)
    """Optimizer steps. By default 12 epochs and at least 60 steps; for tiny, 50 epochs and at least 300."""

    lr: float | None = Field(default=None, ge=0)
    """AdamW's constant learning rate. By default 1e-4; with --lora, 1e-3; for tiny, 2e-3."""

    batch_size: int = Field(default=32, ge=1)
    """Examples in a step."""

    lora: bool = False
    """Train a LoRA adapter on every linear layer."""

    lora_rank: int = Field(default=16, ge=1)
    """The adapter's rank. Its alpha is twice that."""

    mixed_precision: bool = False
    """Train under bfloat16 autocast."""


class Tuning(Training):
    """What only plain fine-tuning offers."""

    heading: ClassVar[str] = TRAINING

    accumulate: int = Field(default=1, ge=1)
    """Take each batch in this many parts."""

    steer: Annotated[str | Sequence[str] | None, Flag("NAME", repeats=True)] = None
    """focus, anneal or stop; or several, between commas."""

    patience: int | None = Field(default=None, ge=1)
    """Steps without progress that --steer stop allows. By default 5 epochs, and at least 100 steps."""

    @field_validator("steer")
    @classmethod
    def _as_one_text(cls, steer: str | Sequence[str]) -> str | None:
        return ",".join(methods(steer)) or None


class Answering(Options):
    """What only `teach` offers, for documents and FAQs."""

    heading: ClassVar[str] = TRAINING

    writer: Annotated[PathOption | None, Flag("MODEL")] = None
    """A further model that writes questions to train on: a hub name, a folder, or an OpenAI-style address."""

    only_my_data: bool = False
    """Teach the model to decline questions that the data does not answer."""


class SpectraLayers(Options):
    """Where a run records spectra."""

    heading: ClassVar[str] = MEASURING

    spectra: str = "middle"
    """Layers whose spectra each probe records: 0,2-4, middle, all or none."""


class TuningSettings(Revision, Precision, SpectraLayers, ProbeSchedule, PairSample, FactSample, Selection, Tuning):
    """The options of `run` that are stored with a run, and that `--resume` takes from there."""


class Settings(Answering, TuningSettings):
    """Everything that decides a run's result. `for_facts` and `for_text` fill in what depends on the data."""

    model: str = DEFAULT_MODEL

    writer: str | None = None

    answering: bool = False
    """Whether the data is taught as replies to questions, and not as facts. Only `teach` sets it."""

    epoch_decay: float = 1
    """What the learning rate is multiplied by after each epoch. Only `reproduce` sets it."""

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """Return the settings in a run's manifest. A run that recorded no dtype was trained in float32."""
        return cls.model_validate({"dtype": "float32", **values})

    def check_combination(self) -> None:
        """Refuse settings that do not go together."""
        if self.patience and "stop" not in methods(self.steer):
            raise InputError("--patience needs --steer stop.")
        if self.lora and self.model == TINY:
            raise InputError("--lora adapts a trained model, and --model tiny starts from nothing. Drop one of them.")
        if not self.lora and self.lora_rank != Settings().lora_rank:
            raise InputError("--lora-rank needs --lora.")
        has_fewer_bits = self.quantize or self.dtype not in ("auto", "float32")
        if has_fewer_bits and not self.lora:
            raise InputError(
                "Weights that are trained stay in float32, since small steps are lost in fewer bits. Add --lora to "
                "train an adapter on such a base, or use --mixed-precision."
            )
        if self.revision and self.model == TINY:
            raise InputError("--revision is for models on the hub, and --model tiny starts from nothing. Drop it.")

    def for_facts(self, examples: int) -> Self:
        """Return these settings with every default filled in, for training on this many examples."""
        recipe = self._recipe()
        default_steps = max(recipe.least_steps_on_facts, math.ceil(recipe.epochs_on_facts * examples / self.batch_size))
        patience = self.patience
        if patience is None and "stop" in methods(self.steer):
            patience = usual_patience(examples / self.batch_size)
        return self.changed(
            steps=self.steps or default_steps,
            patience=patience,
            lr=recipe.lr if self.lr is None else self.lr,
            probes_per_doubling=self.probes_per_doubling or recipe.probes_per_doubling,
        )

    def for_text(self, passages: int) -> Self:
        """Return these settings with every default filled in, for training on running text.

        Running text is predicted and not memorised, so it takes fewer epochs than facts.
        """
        for name in ("limit", "hold_out", "steer"):
            if getattr(self, name) is not None:
                raise InputError(
                    f"{flag(name)} is for facts, and this is running text. Drop it, or add --read-as facts."
                )
        epoch_steps = math.ceil(self._recipe().epochs_on_text * passages / self.batch_size)
        default_steps = min(max(epoch_steps, _FULL_TUNING.least_steps_on_facts), MOST_STEPS_ON_TEXT)
        return self.changed(steps=self.steps or default_steps).for_facts(passages)

    def resumed(self, chosen: Mapping[str, Any]) -> Self:
        """Return the settings with which a run goes on. Of those `chosen` now, only more steps may differ."""
        resumed = self.changed(steps=max(chosen.get("steps", 0), self.steps or 0))
        for name, started_with in resumed:
            if chosen.get(name, started_with) != started_with:
                remedy = "Give more to extend the run, leave" if name == "steps" else "Leave"
                raise InputError(
                    f"{flag(name)} is {chosen[name]}, but the run was started with {started_with}. "
                    f"{remedy} it out to resume, or start a new run."
                )
        return resumed

    def _recipe(self) -> _Recipe:
        if self.model == TINY:
            return _FROM_SCRATCH
        return _LORA if self.lora else _FULL_TUNING


class Checkpointing(Options):
    """Whether a run goes on from a checkpoint, and how often it writes one."""

    heading: ClassVar[str] = RESUMING
    decides_result: ClassVar[bool] = False

    resume: bool = False
    """Continue the run in --out. `run` with more --steps extends it."""

    checkpoint_every: float = Field(default=300, ge=0, allow_inf_nan=True)
    """Seconds between checkpoints for --resume."""


class Extending(Checkpointing):
    """Whether a finished run can be given more steps without repeating those that it took."""

    heading: ClassVar[str] = RESUMING
    decides_result: ClassVar[bool] = False

    keep_checkpoint: bool = True
    """Keep the last checkpoint, so that the run can be extended. It is three times the size of the trained weights."""


class SavingMemory(Options):
    """Ways to train a larger model, which leave the result as it is."""

    heading: ClassVar[str] = TRAINING
    decides_result: ClassVar[bool] = False

    gradient_checkpointing: bool = False
    """Save memory by running each block twice."""

    fsdp: bool = False
    """Under torchrun, shard the model and do not copy it."""
