"""What a sweep of bands measured, and what that says of the paper's claim."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.intervals import share_interval
from stagewise._analysis.means import CORRECT, WELL_FORMED
from stagewise._stages.crossing import Interval, mean_interval

# A smaller difference in loss, in nats, is no finding however sure it is.
LEAST_DIFFERENCE = 0.05
MEASURES = {
    "form_loss": pl.col("form_loss"),
    "content_loss": pl.col("content_loss"),
    "well_formed": WELL_FORMED,
    "correct": CORRECT,
}
_SHARES = ("well_formed", "correct")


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


class EditName(NamedTuple):
    """What tells one edit of a sweep from another. The fields are those of `BandScore`."""

    band: str | None
    dropped: bool = False
    layers: tuple[int, ...] | None = None
    control: str | None = None


UNEDITED = EditName(band=None)
# By edit and then by measure, a value for each fact.
FactValues = dict[EditName, dict[str, np.ndarray]]


def edit_name(band: str, control: str | None = None, dropped: bool = False) -> EditName:
    """Return the name of an edit to all the chosen layers."""
    if control == "rank":
        # Top and bottom keep equally many components, so they share that control.
        band = band.replace("bottom:", "top:")
    return EditName(band, dropped, None, control)


class Lead(NamedTuple):
    """How much less loss the largest components leave than others do. `sign` is 0 where that is no finding."""

    nats: Interval
    sign: int


_END_BY_SIGN = {1: "large", 0: "neither", -1: "small"}


@dataclass(frozen=True)
class Sweep:
    """What a sweep of edits found.

    Attributes:
        facts: How many facts were scored.
        scores: The means under each edit.
        shares: The shares that were kept of both ends, as they are written in bands, from the least up.
        beats_prior: Whether the unedited model beats the prior, and so has any content.
        over_smallest: By loss, the lead of the largest components over as many of the smallest.
        over_random: In content loss, their lead over random components of equal energy.
        better_end: By loss, which components do more for it at equal rank: "large", "small" or "neither".
        added_loss: By loss, what is added to it by dropping a band in some layers.
        verdict: On the paper's claim, or None if no share was kept of both ends.
    """

    facts: int
    scores: dict[EditName, BandScore]
    shares: list[str]
    beats_prior: bool
    over_smallest: dict[str, Lead]
    over_random: Lead | None
    better_end: dict[str, str]
    added_loss: dict[str, dict[BandScore, float]]
    verdict: str | None


def analyse_sweep(edits: pl.DataFrame, prior: np.ndarray) -> Sweep:
    """Analyse a sweep. `edits` has a row for each fact under each edit, and `prior` has each fact's prior loss."""
    values = _fact_values(edits, len(prior))
    scores = {name: _score(name, measures) for name, measures in values.items()}
    shares = _shares_of_both_ends(values)
    _, least_gain, _ = mean_interval(prior - values[UNEDITED]["content_loss"])
    beats_prior = least_gain > 0

    losses_to_locate = ["form_loss", "content_loss"] if beats_prior else ["form_loss"]
    over_smallest = {}
    for loss in losses_to_locate:
        lead = _lead(values, shares, loss, "bottom")
        if lead:
            over_smallest[loss] = lead
    better_end = {loss: _END_BY_SIGN[lead.sign] for loss, lead in over_smallest.items()}

    return Sweep(
        facts=len(prior),
        scores=scores,
        shares=shares,
        beats_prior=beats_prior,
        over_smallest=over_smallest,
        over_random=_lead(values, shares, "content_loss", "top", control="energy"),
        better_end=better_end,
        added_loss=_added_loss(scores),
        verdict=_verdict(better_end.get("form_loss"), better_end.get("content_loss")) if shares else None,
    )


def _fact_values(edits: pl.DataFrame, fact_count: int) -> FactValues:
    """Return each fact's measures under each edit. A random control has several draws, and gives their mean."""
    as_floats = {measure: expression.cast(pl.Float64) for measure, expression in MEASURES.items()}
    values: FactValues = {}
    for rows in edits.partition_by("band", "dropped", "layers", "control"):
        band, dropped, layers, control = rows["band", "dropped", "layers", "control"].row(0)
        name = EditName(band, dropped, tuple(layers) if layers else None, control)
        by_draw = rows.select(**as_floats).to_numpy().reshape(-1, fact_count, len(MEASURES))
        by_measure = by_draw.mean(0).T
        values[name] = dict(zip(MEASURES, by_measure, strict=True))
    return values


def _score(name: EditName, measures: dict[str, np.ndarray]) -> BandScore:
    means = {}
    for measure, values in measures.items():
        means[measure] = _mean_if_measured(values, share_interval if measure in _SHARES else mean_interval)
    return BandScore(name.band, name.dropped, name.layers, name.control, **means)


def _mean_if_measured(values: np.ndarray, interval_of: Callable[[np.ndarray], Interval]) -> Interval | None:
    """Return the mean with its interval, or None if no fact has a value."""
    if np.isnan(values).all():
        return None
    return interval_of(values)


def _shares_of_both_ends(values: FactValues) -> list[str]:
    """Return the shares that were kept of the largest components and of the smallest, from the least up."""
    shares = []
    for name in values:
        if name.band and name.band.startswith("top:") and name == edit_name(name.band):
            share = name.band.removeprefix("top:")
            if edit_name(f"bottom:{share}") in values:
                shares.append(share)
    return sorted(shares, key=float)


def _lead(values: FactValues, shares: list[str], loss: str, side: str, control: str | None = None) -> Lead | None:
    """Return the lead of the largest components over one `side` or its `control`, or None if that is not measured.

    They are compared on the same facts, over all the shares.
    """
    if not shares:
        return None
    gaps = []
    for share in shares:
        largest = edit_name(f"top:{share}")
        other = edit_name(f"{side}:{share}", control)
        if other not in values:
            return None
        gaps.append(values[other][loss] - values[largest][loss])
    gap = _mean_if_measured(np.mean(gaps, 0), mean_interval)
    if gap is None:
        return None
    mean, low, high = gap
    if abs(mean) < LEAST_DIFFERENCE or low <= 0 <= high:
        return Lead(gap, sign=0)
    return Lead(gap, sign=int(np.sign(mean)))


def _added_loss(scores: dict[EditName, BandScore]) -> dict[str, dict[BandScore, float]]:
    """Return, for each loss that is measured, how much each edit to only some layers adds to it."""
    layer_scores = [score for score in scores.values() if score.layers]
    added = {}
    for loss in ("form_loss", "content_loss"):
        if getattr(scores[UNEDITED], loss) is not None:
            unedited_loss = _mean_of(scores[UNEDITED], loss)
            added[loss] = {score: _mean_of(score, loss) - unedited_loss for score in layer_scores}
    return added


def _mean_of(score: BandScore, measure: str) -> float:
    mean, _, _ = getattr(score, measure)
    return mean


def _verdict(form_end: str | None, content_end: str | None) -> str:
    """Return the verdict on the paper's claim, that small components hold form and large ones content."""
    if form_end is None or content_end is None or form_end == content_end == "neither":
        return "undetermined"
    form_agrees = form_end == "small"
    content_agrees = content_end == "large"
    if form_agrees and content_agrees:
        return "supported"
    if form_agrees or content_agrees:
        return "half_supported"
    return "contradicted"
