"""The options of `reproduce`. docs/reproduction.md has each experiment's preset."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from stagewise._data.options import FactsOption, Seeding
from stagewise._models.options import Device, Revision
from stagewise._options.base import Flag, Options, PathOption
from stagewise._options.shared import NewRunFolder
from stagewise._training.settings import RESUMING


class Resuming(Options):
    """Whether an experiment goes on from where it stopped."""

    heading: ClassVar[str] = RESUMING
    decides_result: ClassVar[bool] = False

    resume: bool = False
    """Continue the run in --out. Repeat its other options."""


class ReproduceOptions(Resuming, Revision, Device, Seeding, NewRunFolder):
    """The options of `reproduce`."""

    experiment: Literal["counterfact", "hotpotqa", "proteins"] = Field(kw_only=False)
    """One of counterfact, hotpotqa and proteins."""

    full: bool = False
    """Run at the authors' size, which needs a GPU."""

    data: Annotated[FactsOption | None, Flag("DATA")] = None
    """Your copy of the data. By default, it is downloaded."""

    test: Annotated[PathOption | None, Flag("FILE")] = None
    """Proteins: the held-out chains, as in CB513.csv."""

    classes: Literal[3, 8] | None = None
    """Proteins: the classes of structure. By default, 3."""

    model: PathOption | None = None
    """A hub name or a folder. By default openai-community/gpt2, and tiny for proteins."""

    steps: int | None = Field(default=None, ge=1)
    """Optimizer steps. By default, the preset's."""

    lr: float | None = Field(default=None, ge=0)
    """AdamW's learning rate. By default, the preset's."""

    limit: int | None = Field(default=None, ge=2)
    """Train on this many facts or chains. By default, the preset's."""

    @field_validator("experiment", mode="before")
    @classmethod
    def _in_lower_case(cls, experiment: Any) -> Any:
        return experiment.lower() if isinstance(experiment, str) else experiment

    @field_validator("classes", mode="before")
    @classmethod
    def _digits_as_a_number(cls, classes: Any) -> Any:
        return int(classes) if isinstance(classes, str) else classes
