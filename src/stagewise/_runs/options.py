"""The options of `run`, `scan`, `score` and `report`. Each class gathers the groups that its command takes."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, SkipValidation, field_validator

from stagewise._data.options import DataOption, Limit, Reading, Selection
from stagewise._grading.options import Judging
from stagewise._models.options import Loading, Placement
from stagewise._options.base import PYTHON_ONLY, Flag, Options, PathOption
from stagewise._options.shared import NewRunFolder, ProgressOption
from stagewise._paths import PathLike
from stagewise._probes.options import Asking, FactSample, Watching, WatchingPairs
from stagewise._training.settings import Checkpointing, Extending, SavingMemory, TuningSettings

if TYPE_CHECKING:
    from stagewise._models.types import Model, Tokenizer
else:
    # Naming these types here would make `--help` wait for torch.
    Model = Any
    Tokenizer = Any


def _one_name_or_list(names: list[str]) -> str | list[str]:
    """Return a single name as itself, since only then does a hub model stand for all its revisions."""
    return names[0] if len(names) == 1 else names


_CHECKPOINTS = Flag(repeats=True, parse=_one_name_or_list)


class TrainingCommand(Reading, Checkpointing, Placement, Watching, NewRunFolder):
    """What every command that trains on the user's data takes, beside its settings."""

    data: DataOption | None = Field(default=None, kw_only=False)
    """A CSV, TSV, Excel, JSON, JSON Lines or Parquet file of up to 1,000,000 rows; a document or a folder of them;
    running text; a run folder; or one of the names builtin, counterfact, hotpotqa and bear. With no data, `run` draws
    200 built-in facts, holds 40 out and probes 64."""


class RunOptions(TrainingCommand, Extending, SavingMemory, WatchingPairs, TuningSettings):
    """The options of `run`."""


class ScanOptions(Reading, Loading, Watching, WatchingPairs, FactSample, Limit, NewRunFolder):
    """The options of `scan`."""

    checkpoints: Annotated[SkipValidation[PathLike | Sequence[PathLike]], _CHECKPOINTS] = Field(kw_only=False)
    """A Trainer's output folder, several folders, or a hub model whose revisions name their steps."""

    data: DataOption = Field(kw_only=False)
    """Facts or running text, as for `run`. Or minimal pairs: a table of good and bad sentences, or blimp."""

    base: PathOption | None = None
    """The model before training, which stands at step 0. An adapter names its own."""

    tokenizer: PathOption | None = None
    """Where the tokenizer is, if the checkpoints lack it."""


class ScoreOptions(Reading, Loading, Asking, Selection, ProgressOption):
    """The options of `score`."""

    data: DataOption = Field(kw_only=False)
    """Facts or running text, as for `run`. Or minimal pairs: a table of good and bad sentences, or blimp."""

    model: Annotated[SkipValidation[PathLike | Model | None], Flag(name="--model")] = Field(default=None, kw_only=False)
    """A hub name, a folder, a LoRA adapter or a GGUF file. With --endpoint, its name there. In Python, also a loaded
    model, which stays on its device and is left as it was."""

    tokenizer: Annotated[Tokenizer | None, PYTHON_ONLY] = Field(default=None, kw_only=False)
    """The tokenizer of a loaded model."""

    endpoint: Annotated[str | None, Flag("URL")] = None
    """Ask an OpenAI-style API for replies, and measure only those. Its key is STAGEWISE_API_KEY."""

    rank: bool = False
    """Also find each fact's likeliest answer among all those of its kind."""

    batch_tokens: Annotated[int | None, PYTHON_ONLY] = Field(default=None, ge=1)
    """The most tokens in one forward pass. By default 2,048, and on a large GPU up to eight times that."""


class Drawing(Options):
    """Where a report goes."""

    out: Annotated[PathOption | None, Flag("FILE")] = None
    """The HTML file. By default RUN/report.html, or comparison.html."""

    charts: Annotated[PathOption | None, Flag("FOLDER")] = None
    """Also write each chart to this folder, as SVG and PNG."""


class ReportOptions(Judging, Drawing):
    """The arguments of `report`."""

    run: PathOption = Field(kw_only=False)
    """A run folder."""


class CompareOptions(Judging, Drawing):
    """The arguments of `compare`."""

    runs: Sequence[PathOption] | Mapping[str, PathOption] = Field(kw_only=False)
    """Two or more run folders. A mapping gives them names."""

    @field_validator("runs", mode="before")
    @classmethod
    def _one_folder_as_a_list(cls, runs: Any) -> Any:
        return [runs] if isinstance(runs, str | os.PathLike) else runs
