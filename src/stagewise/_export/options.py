"""The options for comparing models."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, field_validator

from stagewise._data.options import DataOption, Reading
from stagewise._models.options import Loading
from stagewise._options.base import Flag, PathOption
from stagewise._options.shared import ProgressOption
from stagewise._probes.options import Watching
from stagewise._runs.options import Drawing


class ChainOptions(Reading, Loading, Watching, Drawing, ProgressOption):
    """How a chain of models is asked for the same facts."""

    base: PathOption | None = None
    """With --data: the model before tuning, to tell whether a copy has the tuning. An adapter names its own."""


class ChainCommand(ChainOptions):
    """The options of `stagewise report`, which takes run folders, or with --data models."""

    runs: Annotated[Sequence[str], Flag("RUN_OR_MODEL...", repeats=True)] = Field(kw_only=False, min_length=1)
    """One run folder to redraw, or several to compare. With --data, models in the order in which they were made: hub
    names, folders, adapters, GGUF files or servers' addresses. Costs are measured from the first, so put the base
    model there. Beside an adapter, --quantize is for it alone."""

    data: Annotated[DataOption | None, Flag("DATA")] = None
    """Ask each model for these facts, and say which step lost which, and why."""


class CompareModelsOptions(ChainOptions):
    """The arguments of `compare_models`."""

    models: Sequence[PathOption] = Field(kw_only=False)
    """Models in the order in which they were made: hub names, folders, adapters, GGUF files or servers' addresses."""

    data: DataOption = Field(kw_only=False)
    """The facts to ask each model for."""

    @field_validator("models", mode="before")
    @classmethod
    def _one_model_as_a_list(cls, models: Any) -> Any:
        return [models] if isinstance(models, str | os.PathLike) else models
