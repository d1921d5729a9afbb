"""The options of `spectrum` and `edit`. docs/spectra.md explains them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, field_validator

from stagewise._data.options import DataOption, Reading, Seeding
from stagewise._errors import InputError
from stagewise._models.options import Dtype, Loading, Placement, Revision
from stagewise._options.base import ONE_OR_MORE, Flag, PathOption
from stagewise._options.shared import NewRunFolder, ProgressOption

_BANDS = Flag("BAND", repeats=True)


def _modules_by_matrix(pairs: list[str]) -> dict[str, str]:
    """Return the modules that `--name v=attn.wv` gives, by their matrices."""
    modules = {}
    for pair in pairs:
        if pair.count("=") != 1:
            raise InputError(f"--name is {pair!r}. Give a matrix and its module, as in v=attn.wv.")
        matrix, module = pair.split("=")
        modules[matrix.strip().lower()] = module.strip()
    return modules


class MatrixOptions(Reading, Revision, Placement, Seeding, ProgressOption):
    """What `spectrum` and `edit` share: a model, and the bands of its matrices to work on."""

    model: PathOption = Field(kw_only=False)
    """A hub name, a model's folder, or a LoRA adapter's."""

    base: PathOption | None = None
    """Work on the change from this model. An adapter names its own."""

    layers: str | Sequence[int] | None = None
    """The layers, as in 0,2-4. They count from 0, ends included. By default, all."""

    per_head: bool = False
    """Take each head's part of q, k, v and o alone."""

    names: Annotated[Mapping[str, str] | None, Flag(name="--name", repeats=True, parse=_modules_by_matrix)] = None
    """For an unknown family: a matrix's module, as in v=attn.wv."""

    keep: Annotated[Sequence[str], ONE_OR_MORE, _BANDS] = ()
    """A band to keep: top:SHARE, bottom:SHARE or range:FROM-TO."""

    drop: Annotated[Sequence[str], ONE_OR_MORE, _BANDS] = ()
    """Keep all but this band."""

    dtype: Dtype = "auto"
    """The precision in which facts are scored. auto is float32, which rounds no edit."""

    @field_validator("layers", mode="before")
    @classmethod
    def _any_iterable_as_a_list(cls, layers: Any) -> Any:
        return layers if isinstance(layers, str | int) else list(layers)

    @property
    def loading(self) -> Loading:
        """How the model is loaded to score facts. Its revision has been fetched by then."""
        return self.part(Loading, dtype="float32" if self.dtype == "auto" else self.dtype, revision=None)


class SpectrumOptions(NewRunFolder, MatrixOptions):
    """The options of `spectrum`."""

    data: Annotated[DataOption | None, Flag("DATA")] = None
    """Facts, to find which band holds form and which content."""

    matrices: str | Sequence[str] | None = None
    """Any of q, k, v, o, qkv, gate, up, down, attention, mlp and all, between commas; or the products qk and ov.
    By default all, or attention with --data and no base."""

    shares: Sequence[float] | None = None
    """The shares to keep of each end, between commas, as in 0.1,0.5,0.9."""

    controls: int = Field(default=1, ge=0)
    """Random draws of each control."""

    limit: int = Field(default=96, ge=1)
    """Score at most this many of the facts."""

    @field_validator("shares", mode="before")
    @classmethod
    def _any_iterable_as_numbers(cls, shares: Any) -> Any:
        if isinstance(shares, str):
            return shares.split(",")
        return [shares] if isinstance(shares, int | float) else list(shares)

    @field_validator("shares")
    @classmethod
    def _are_shares(cls, shares: Sequence[float]) -> Sequence[float]:
        if not all(0 < share < 1 for share in shares):
            raise InputError(f"--shares is {','.join(map(str, shares))}. Give shares between 0 and 1.")
        return shares


class EditOptions(MatrixOptions):
    """The options of `edit`."""

    out: Annotated[PathOption, Flag("FOLDER")]
    """A new folder for the edited model."""

    matrices: str | Sequence[str] = "attention"
    """Any of q, k, v, o, qkv, gate, up, down, attention, mlp and all, between commas."""

    search: Annotated[DataOption | None, Flag("DATA")] = None
    """Facts on which to find the best edit of one matrix."""

    limit: int = Field(default=192, ge=1)
    """Score at most this many of the facts."""
