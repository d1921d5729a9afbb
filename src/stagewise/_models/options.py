"""How a model is to be loaded. docs/large-models.md explains each of these options."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from stagewise._errors import InputError, require_one_of
from stagewise._options.base import Flag, Options

LOADING = "Loading the model"
DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")
DeviceMap = str | Mapping[str, str | int]
Dtype = Literal["auto", "float32", "bfloat16", "float16"]


class Device(Options):
    """The device that the work runs on."""

    heading: ClassVar[str] = LOADING
    decides_result: ClassVar[bool] = False

    device: str = "auto"
    """cpu, cuda, cuda:N, mps or auto."""


class Placement(Device):
    """Where a model's weights go, and whether its own code may run."""

    heading: ClassVar[str] = LOADING
    decides_result: ClassVar[bool] = False

    device_map: Annotated[DeviceMap | None, Flag("|".join(DEVICE_MAPS))] = None
    """Spread a model that is too large for one device over all of them, as accelerate does."""

    trust_remote_code: bool = False
    """Let the model run code of its own."""

    @field_validator("device_map")
    @classmethod
    def _is_known_strategy(cls, device_map: DeviceMap) -> DeviceMap:
        if isinstance(device_map, str):
            require_one_of("--device-map", device_map, DEVICE_MAPS)
        return device_map

    @model_validator(mode="after")
    def _has_one_way_of_placing(self) -> Self:
        if self.device_map and self.device != "auto":
            raise InputError(
                "--device-map spreads one copy of the model over the devices, from one process. "
                "Drop --device, and start it without torchrun or `accelerate launch`."
            )
        return self


class Revision(Options):
    """Which version of a hub model to load."""

    heading: ClassVar[str] = LOADING

    revision: str | None = None
    """A hub model's branch, tag or commit. scan also takes patterns: 'stage1-*'."""


class Precision(Options):
    """How many bits a model's weights have."""

    heading: ClassVar[str] = LOADING

    dtype: Dtype = "auto"
    """The precision of the model's weights. auto is float32 up to 500M parameters, and above that as they are saved,
    unless the device is slower in that. To train in another than float32, add --lora."""

    quantize: Literal["4bit", "8bit"] | None = None
    """Load the model through bitsandbytes."""


class Loading(Revision, Precision, Placement):
    """Everything about how a model is loaded."""

    @property
    def choices(self) -> dict[str, str]:
        """The options that change a score, unless they are at their defaults."""
        values = {"dtype": self.dtype, "quantize": self.quantize, "revision": self.revision}
        return {name: value for name, value in values.items() if value is not None and value != "auto"}
