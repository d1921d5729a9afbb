"""A band of a spectrum, as users write it."""

import math
import re
from dataclasses import dataclass

from stagewise._errors import InputError

_SHARE = r"\d*\.?\d+|\d+\."
_END_BAND = re.compile(rf"(?P<side>top|bottom):(?P<share>{_SHARE})")
_RANGE_BAND = re.compile(rf"range:(?P<start>{_SHARE})-(?P<end>{_SHARE})")
# Keeps a product such as 0.29 * 100, which falls just short of 29, from rounding down.
_ROUNDING_SLACK = 1e-9


@dataclass(frozen=True)
class Band:
    """A part of a matrix's singular components, in shares of their number.

    The `side` "top" or "bottom" takes the share `end`. A "range" runs from `start` to `end`, counted from the largest.
    """

    side: str
    start: float
    end: float

    @classmethod
    def parse(cls, text: str) -> "Band":
        """Return the band that is written as top:0.5, bottom:0.1 or range:0.25-0.5."""
        compact = text.lower().replace(" ", "")
        end_match = _END_BAND.fullmatch(compact)
        range_match = _RANGE_BAND.fullmatch(compact)
        band = None
        if end_match:
            band = cls(end_match["side"], 0, float(end_match["share"]))
        elif range_match:
            band = cls("range", float(range_match["start"]), float(range_match["end"]))
        if band and band.start < band.end <= 1:
            return band
        raise InputError(f"{text!r} is not a band. Write top:0.5, bottom:0.1 or range:0.25-0.5, with shares up to 1.")

    def __str__(self) -> str:
        if self.side == "range":
            return f"range:{self.start:g}-{self.end:g}"
        return f"{self.side}:{self.end:g}"

    def components(self, total: int) -> slice:
        """Return its place among `total` components, largest first. A share rounds down, to at least one."""
        start = math.floor(self.start * total + _ROUNDING_SLACK)
        end = math.floor(self.end * total + _ROUNDING_SLACK)
        end = max(end, start + 1)
        if self.side == "bottom":
            return slice(total - end, total)
        return slice(start, end)
