"""What a sweep of bands measured, and what that says of the paper's claim."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.means import WELL_FORMED
from stagewise._record.folder import RunFolder
from stagewise._stages.crossing import mean_interval

# A smaller difference in loss, in nats, is no finding however sure it is.
LEAST = 0.05
Interval = tuple[float, float, float]
MEASURES = {
    "form_loss": pl.col("form_loss"),
    "content_loss": pl.col("content_loss"),
    "well_formed": WELL_FORMED,
    "correct": pl.col("outcome") == "correct",
}


@dataclass(frozen=True)
class BandScore:
    """One edit's means, each as (mean, low, high) with its 95% interval over the facts.

    `band` is None for the unedited model. A `control` of equal "rank" or "energy" is the mean of its draws.
    """

    band: str | None
    dropped: bool
    layers: tuple[int, ...] | None
    control: str | None
    form_loss: Interval | None
    content_loss: Interval | None
    well_formed: Interval | None
    correct: Interval | None


Name = tuple[str | None, bool, tuple[int, ...] | None, str | None]
UNEDITED: Name = (None, False, None, None)


class Sweep:
    def __init__(self, folder: RunFolder) -> None:
        self.prior = folder.items()["prior_loss"].to_numpy()
        draws: dict[Name, list[np.ndarray]] = {}
        for probe in folder.probes():
            edit: dict[str, Any] | None = probe.get("edit")
            name = (
                (edit["name"], edit["drop"], tuple(edit["layers"] or ()) or None, edit["control"]) if edit else UNEDITED
            )
            table = folder.results(probe["step"]).select(**{k: v.cast(pl.Float64) for k, v in MEASURES.items()})
            draws.setdefault(name, []).append(table.to_numpy().T)
        self.each = {name: dict(zip(MEASURES, np.mean(arrays, 0), strict=True)) for name, arrays in draws.items()}
        self.scores = {
            name: BandScore(*name, *(None if np.isnan(x).all() else mean_interval(x) for x in measures.values()))
            for name, measures in self.each.items()
        }
        kept = {name[0] for name in self.each if name[0] and name[1:] == (False, None, None)}
        tops = (band.removeprefix("top:") for band in kept if band.startswith("top:"))
        self.shares = sorted((share for share in tops if f"bottom:{share}" in kept), key=float)

    @staticmethod
    def name(band: str, control: str | None = None, dropped: bool = False) -> Name:
        return band.replace("bottom:", "top:") if control == "rank" else band, dropped, None, control

    def knows(self) -> bool:
        """Whether the unedited model beats the prior."""
        return mean_interval(self.prior - self.each[UNEDITED]["content_loss"])[1] > 0

    def lead(self, measure: str, first: tuple[str, str | None], second: tuple[str, str | None]) -> Interval | None:
        """How much less loss one (side, control) leaves than another: on the same facts, over all the shares."""
        names = [[self.name(f"{side}:{share}", control) for share in self.shares] for side, control in (first, second)]
        if not self.shares or not all(name in self.each for name in names[0] + names[1]):
            return None
        a, b = (np.mean([self.each[name][measure] for name in side], 0) for side in names)
        return None if np.isnan(a).all() else mean_interval(b - a)

    def home(self, measure: str) -> str | None:
        """Which components do more for a measure, at equal rank: "large", "small" or "neither"."""
        if (lead := self.lead(measure, ("top", None), ("bottom", None))) is None:
            return None
        if measure == "content_loss" and not self.knows():
            return None
        return ("neither", "large", "small")[sign(lead)]

    def verdict(self) -> str | None:
        """On the paper's claim, that small components hold form and large ones content."""
        if not self.shares:
            return None
        form, content = self.home("form_loss"), self.home("content_loss")
        if form is None or content is None or form == content == "neither":
            return "undetermined"
        return ("contradicted", "half_supported", "supported")[(form == "small") + (content == "large")]


def sign(lead: Interval) -> int:
    mean, low, high = lead
    return 0 if abs(mean) < LEAST or low <= 0 <= high else int(np.sign(mean))
