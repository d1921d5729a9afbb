"""What a sweep of bands measured, and what that says of the paper's claim."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.means import CORRECT, WELL_FORMED
from stagewise._stages.crossing import Interval, mean_interval

# A smaller difference in loss, in nats, is no finding however sure it is.
LEAST = 0.05
MEASURES = {
    "form_loss": pl.col("form_loss"),
    "content_loss": pl.col("content_loss"),
    "well_formed": WELL_FORMED,
    "correct": CORRECT,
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


def edit_name(band: str, control: str | None = None, dropped: bool = False) -> Name:
    return band.replace("bottom:", "top:") if control == "rank" else band, dropped, None, control


class Lead(NamedTuple):
    """How much less loss the largest components leave than others do. `sign` is 0 where that is no finding."""

    nats: Interval
    sign: int


@dataclass(frozen=True)
class Sweep:
    """`homes` says which components do more for a loss, at equal rank: "large", "small" or "neither"."""

    facts: int
    scores: dict[Name, BandScore]
    shares: list[str]  # that were kept of both ends
    knows: bool  # the unedited model beats the prior
    over_smallest: dict[str, Lead]
    over_random: Lead | None  # of equal energy, in content loss
    homes: dict[str, str]
    added: dict[str, dict[BandScore, float]]  # to each loss, by dropping a band in some layers
    verdict: str | None


def analyse_sweep(edits: pl.DataFrame, prior: np.ndarray) -> Sweep:
    """`edits` has a row for each fact under each edit. Random controls have several draws."""
    each: dict[Name, dict[str, np.ndarray]] = {}
    for part in edits.partition_by("band", "dropped", "layers", "control"):
        band, dropped, layers, control = part["band", "dropped", "layers", "control"].row(0)
        values = part.select(**{name: value.cast(pl.Float64) for name, value in MEASURES.items()}).to_numpy()
        means = values.reshape(-1, len(prior), len(MEASURES)).mean(0).T
        each[band, dropped, tuple(layers or ()) or None, control] = dict(zip(MEASURES, means, strict=True))
    scores = {
        name: BandScore(*name, *(None if np.isnan(x).all() else mean_interval(x) for x in measures.values()))
        for name, measures in each.items()
    }
    kept = {name[0] for name in each if name[0] and name[1:] == (False, None, None)}
    tops = (band.removeprefix("top:") for band in kept if band.startswith("top:"))
    shares = sorted((share for share in tops if f"bottom:{share}" in kept), key=float)

    def lead(measure: str, side: str, control: str | None = None) -> Lead | None:
        """On the same facts, over all the shares."""
        pairs = [(edit_name(f"top:{share}"), edit_name(f"{side}:{share}", control)) for share in shares]
        if not shares or not all(other in each for _, other in pairs):
            return None
        if np.isnan(gaps := np.mean([each[other][measure] - each[top][measure] for top, other in pairs], 0)).all():
            return None
        mean, low, high = mean_interval(gaps)
        return Lead((mean, low, high), 0 if abs(mean) < LEAST or low <= 0 <= high else int(np.sign(mean)))

    knows, losses = mean_interval(prior - each[UNEDITED]["content_loss"])[1] > 0, ("form_loss", "content_loss")
    leads = {loss: found for loss in losses if (found := lead(loss, "bottom")) and (knows or loss == "form_loss")}
    homes = {loss: ("neither", "large", "small")[found.sign] for loss, found in leads.items()}
    added = {
        loss: {score: getattr(score, loss)[0] - whole[0] for score in scores.values() if score.layers}
        for loss in losses
        if (whole := getattr(scores[UNEDITED], loss))
    }
    verdict = _verdict(homes.get("form_loss"), homes.get("content_loss")) if shares else None
    return Sweep(len(prior), scores, shares, knows, leads, lead("content_loss", "top", "energy"), homes, added, verdict)


def _verdict(form: str | None, content: str | None) -> str:
    """On the paper's claim, that small components hold form and large ones content."""
    if form is None or content is None or form == content == "neither":
        return "undetermined"
    return ("contradicted", "half_supported", "supported")[(form == "small") + (content == "large")]
