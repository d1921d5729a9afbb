"""A band of a spectrum, as users write it."""

import math
import re
from dataclasses import dataclass

from stagewise._errors import InputError

_SHARE = r"(\d*\.?\d+|\d+\.)"
_BAND = re.compile(rf"(top|bottom):{_SHARE}|range:{_SHARE}-{_SHARE}")


@dataclass(frozen=True)
class Band:
    """`top` or `bottom` take the share `end`. A `range` runs from `start` to `end`, counted from the largest."""

    side: str
    start: float
    end: float

    @classmethod
    def parse(cls, text: str) -> "Band":
        if match := _BAND.fullmatch(text.lower().replace(" ", "")):
            band = cls(match[1], 0, float(match[2])) if match[1] else cls("range", float(match[3]), float(match[4]))
            if band.start < band.end <= 1:
                return band
        raise InputError(f"{text!r} is not a band. Write top:0.5, bottom:0.1 or range:0.25-0.5, with shares up to 1.")

    def __str__(self) -> str:
        return f"range:{self.start:g}-{self.end:g}" if self.side == "range" else f"{self.side}:{self.end:g}"

    def components(self, n: int) -> slice:
        """Its place among `n` components, largest first. A share rounds down, to at least one."""
        start, end = (math.floor(share * n + 1e-9) for share in (self.start, self.end))
        end = max(end, start + 1)
        return slice(n - end, n) if self.side == "bottom" else slice(start, end)
