"""The options of `teach`, which has defaults of its own."""

from pydantic import Field

from stagewise._data.options import DataOption, Selection
from stagewise._models.options import Precision, Revision
from stagewise._options.base import PathOption
from stagewise._probes.options import FactSample, ProbeSchedule
from stagewise._runs.options import TrainingCommand
from stagewise._training.settings import DEFAULT_MODEL, Answering, Settings, Training

LR = 0.02
LR_FOR_ANSWERS = 0.008


class TeachingSettings(Revision, Precision, ProbeSchedule, FactSample, Selection, Answering, Training):
    """The options of `teach` that are stored with a run, and that `--resume` takes from there."""

    model: PathOption = DEFAULT_MODEL
    """A hub name or a folder."""

    steps: int | None = Field(default=None, ge=1)
    """Optimizer steps. By default 8 epochs and at least 56 steps; for documents and FAQs, 12 and 36."""

    lr: float | None = Field(default=None, ge=0)
    """A step's size, as a share of the residual stream, and not on AdamW's scale. By default 0.02; for documents
    and FAQs, 0.008."""

    batch_size: int = Field(default=16, ge=1)
    """Your texts in a step."""

    lora: bool = False
    """Train a LoRA adapter on the same layers, and save it too."""

    lora_rank: int = Field(default=128, ge=1)
    """The adapter's rank."""

    probe_facts: int = Field(default=64, ge=2)
    """Trained facts that each probe scores."""

    probes_per_doubling: int = Field(default=1, ge=1)
    """Probes as the step doubles. Documents and FAQs are probed only before and after."""


class TeachOptions(TrainingCommand, TeachingSettings):
    """The options of `teach`."""

    data: DataOption | None = Field(default=None, kw_only=False)
    """A table of facts or chats, a document or a folder of them, a run folder, or a name such as builtin. With
    --resume it may be left out."""


def default_settings(lora: bool = False, answering: bool = False) -> Settings:
    """Return the settings that `teach` starts from."""
    defaults = dict(TeachingSettings(lora=lora, lr=LR_FOR_ANSWERS if answering else LR))
    if not lora:
        del defaults["lora_rank"]
    return Settings(**defaults, spectra="none", answering=answering)
