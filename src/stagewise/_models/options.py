"""How a model is to be loaded."""

from collections.abc import Mapping
from dataclasses import dataclass

from stagewise._errors import InputError, require_one_of

DTYPES = ("auto", "float32", "bfloat16", "float16")
QUANTIZATIONS = ("4bit", "8bit")
DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")
DeviceMap = str | Mapping[str, str | int]


@dataclass(frozen=True)
class Loading:
    """docs/large-models.md explains each of these."""

    device: str = "auto"
    trust_remote_code: bool = False
    dtype: str = "auto"
    quantize: str | None = None
    device_map: DeviceMap | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        require_one_of("--dtype", self.dtype, DTYPES)
        if self.quantize is not None:
            require_one_of("--quantize", self.quantize, QUANTIZATIONS)
        if isinstance(self.device_map, str):
            require_one_of("--device-map", self.device_map, DEVICE_MAPS)
        if self.device_map and self.device != "auto":
            raise InputError(
                "--device-map spreads one copy of the model over the devices, from one process. "
                "Drop --device, and start it without torchrun or `accelerate launch`."
            )

    @property
    def choices(self) -> dict[str, str]:
        """Those that change a score, unless they are at their defaults."""
        given = {"dtype": self.dtype, "quantize": self.quantize, "revision": self.revision}
        return {name: value for name, value in given.items() if value not in (None, "auto")}
