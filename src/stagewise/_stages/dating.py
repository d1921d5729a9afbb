"""Date one curve: turn its losses into progress from 0 to 1, and find when that reached each level.

Losses come as [probes, items]. Their means, and progress, are [1 + resamples, probes], where row 0 is the curve itself.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stagewise._stages.crossing import LEAST_DIVISOR, TOLERANCE, crossing_steps, monotone, probe_noise, summarise
from stagewise._stages.inputs import Floor, checked_per_item, least_loss, require_above_floor
from stagewise._stages.plateau import is_real_fall, plateau
from stagewise._stages.verdict import BEGAN, HALF, LEARNED, WELL_FORMED, Dated, Fall, Stage

# A loss this low leaves 90% of the probability in the right place.
NEGLIGIBLE = -math.log(LEARNED)
# A loss this low leaves half of it there.
HALF_PROBABILITY = math.log(2)
# A curve that was learned, and ends clearly below this progress, has been lost again.
KEPT = 0.8
# "Clearly" is by twice the noise from probe to probe, but by no more than this.
_MOST_NOISE_MARGIN = 0.2
# Noise may shrink a resample's start to no less than this share of it.
_LEAST_START_FACTOR = 0.1

Average = Callable[[np.ndarray], np.ndarray]  # from losses to their means


class Progress(NamedTuple):
    """Curves of progress, and the floor that they are measured against. Where that is None, zero stands in."""

    curves: np.ndarray
    floor: float | None


def date_form(
    steps: np.ndarray,
    loss: np.ndarray,
    well_formed: np.ndarray | None,
    floor: Floor,
    average: Average,
    rng: np.random.Generator,
) -> Dated | None:
    """Date form loss, or return None if no item has one. With `well_formed`, enough answers must be so too."""
    if np.isnan(loss).all():
        return None
    means = average(loss)
    require_above_floor("form", means[0], floor)
    least = least_loss(floor)
    start = means[:, :1]
    first_loss = start[0, 0]

    if well_formed is None:
        if _is_negligible(first_loss, floor):
            # Measured from one nat above the floor, such a loss is learned from the start.
            start = np.full_like(start, least + 1)
        return date_progress(steps, measure_progress(steps, means, start, floor), first_loss, rng)

    # On this scale, being well-formed enough is reaching the level that counts as learned.
    well_formed_progress = (average(well_formed) * LEARNED / WELL_FORMED).clip(max=1)
    # Well-formed answers alone could be a random model's luck, so most of the probability must be there too.
    if _is_learned(well_formed_progress[0, 0]) and first_loss - least <= HALF_PROBABILITY:
        return date_progress(steps, Progress(well_formed_progress, least), first_loss, rng)
    progress = measure_progress(steps, means, start, floor)
    return date_progress(steps, progress, first_loss, rng, also_required=well_formed_progress)


def date_content(
    steps: np.ndarray,
    loss: np.ndarray,
    prior: ArrayLike | None,
    known: ArrayLike | None,
    floor: Floor,
    average: Average,
    rng: np.random.Generator,
) -> Dated | None:
    """Date content loss, or return None if there is nothing to learn. `prior` and `known` are as in `find_stages`."""
    if np.isnan(loss).all():
        return None
    require_above_floor("content", np.nanmean(loss, axis=1), floor)
    least = least_loss(floor)
    loss_and_prior = _with_prior_row(loss, least + 1 if prior is None else prior)
    first_loss, prior_loss = average(loss_and_prior[[0, -1]])[0]
    learnable = prior_loss - least
    if learnable <= 0:
        return None

    if prior is None:
        learned_at_start = _is_negligible(first_loss, floor)
    else:
        learned_at_start = first_loss - least <= (1 - LEARNED) * learnable
    if known is not None and not learned_at_start:
        loss_and_prior = _without_known_items(loss_and_prior, known)

    all_means = average(loss_and_prior)
    means = all_means[:, :-1]
    prior_means = all_means[:, -1:]
    if learned_at_start:
        start = prior_means
    elif prior is None:
        start = means[:, :1]
    else:
        start = np.minimum(means[:, :1], prior_means)
    return date_progress(steps, measure_progress(steps, means, start, floor), start[0, 0], rng)


def _with_prior_row(loss: np.ndarray, prior: ArrayLike) -> np.ndarray:
    """Return the losses with the prior as a last row, so that it is resampled with its items."""
    prior_row = checked_per_item("prior", prior, loss.shape[1])
    has_no_loss = np.isnan(loss[0])
    return np.vstack([loss, np.where(has_no_loss, np.nan, prior_row)])


def _without_known_items(loss_and_prior: np.ndarray, known: ArrayLike) -> np.ndarray:
    """Set the known items to NaN, unless that would leave nothing to learn."""
    is_known = checked_per_item("known", known, loss_and_prior.shape[1]) != 0
    unknown_only = np.where(is_known, np.nan, loss_and_prior)
    remaining_prior = np.nansum(unknown_only[-1])
    return unknown_only if remaining_prior > 0 else loss_and_prior


def _is_negligible(loss: float, floor: Floor) -> bool:
    """Return whether a loss by itself shows a skill to be there.

    Being near a high floor does not show that, since little can be gained there.
    """
    return max(loss, loss - least_loss(floor)) <= NEGLIGIBLE


def _is_learned(progress: float) -> bool:
    return progress >= LEARNED - TOLERANCE


def measure_progress(steps: np.ndarray, means: np.ndarray, start: np.ndarray, floor: Floor) -> Progress:
    """Return how much of the way from `start` to the floor the mean losses have fallen."""
    levels = _floor_levels(steps, means, start, floor)
    least = 0 if levels is None else levels
    share_left = (means - least) / (start - least).clip(min=LEAST_DIVISOR)
    measured_floor = None if levels is None else float(levels[0, 0])
    return Progress(1 - share_left, measured_floor)


def _floor_levels(steps: np.ndarray, means: np.ndarray, start: np.ndarray, floor: Floor) -> np.ndarray | None:
    """Return each resample's floor, or None if there is no plateau, or the fall to the floor is too small to date."""
    if isinstance(floor, str):
        return plateau(steps, means, start)
    # The start is a single probe, and a floor may have been read from another.
    noise_of_a_difference = math.sqrt(2) * probe_noise(steps, means[0])
    if floor > 0 and not is_real_fall(start[0, 0], floor, noise_of_a_difference):
        return None
    return np.full_like(start, floor)


def date_progress(
    steps: np.ndarray,
    progress: Progress,
    start: float,
    rng: np.random.Generator,
    also_required: np.ndarray | None = None,
) -> Dated:
    """Date resampled curves of progress. To be learned, they must reach 90%, and so must those `also_required`."""
    noise = probe_noise(steps, progress.curves[0])
    curves = _with_noise(progress.curves, noise, rng)
    fitted = monotone(curves)
    required = curves[0]
    fitted_required = fitted
    if also_required is not None:
        required = np.minimum(required, also_required[0])
        fitted_required = np.minimum(fitted, monotone(also_required))

    began_steps = crossing_steps(steps, fitted, BEGAN, rng)
    half_steps = crossing_steps(steps, fitted, HALF, rng)
    learned_steps = crossing_steps(steps, fitted_required, LEARNED, rng)
    for crossings in (began_steps, half_steps, learned_steps):
        if _is_learned(required[0]):
            crossings.fill(steps[0])
        elif progress.floor is None:
            crossings.fill(np.inf)

    lost = _is_lost(required, noise)
    stage = Stage(
        start=float(start),
        floor=progress.floor,
        progress=float(curves[0, -1]),
        began=summarise(began_steps),
        half=summarise(half_steps),
        learned=None if lost else summarise(learned_steps),
        lost=lost,
    )
    return Dated(stage, np.ceil(learned_steps[1:]), curves[0], _fall(curves, start, progress.floor))


def _with_noise(curves: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Return the curves with the noise from probe to probe added to each resample. Row 0 stays as it is."""
    noisy = curves.copy()
    resamples = noisy[1:]
    resamples[:, 1:] += noise * rng.standard_normal(resamples[:, 1:].shape)
    # Progress is measured from the first probe, so that probe's noise scales all of the loss that is left.
    start_factors = (1 + noise * rng.standard_normal((len(resamples), 1))).clip(min=_LEAST_START_FACTOR)
    noisy[1:] = 1 - (1 - resamples) / start_factors
    return noisy


def _is_lost(progress: np.ndarray, noise: float) -> bool:
    """Return whether a curve was learned at some probe, and has clearly fallen back by the last."""
    margin = min(2 * noise, _MOST_NOISE_MARGIN)
    return bool(_is_learned(progress.max()) and progress[-1] < KEPT - margin)


def _fall(curves: np.ndarray, start: float, floor: float | None) -> Fall:
    """Turn curves of progress back into losses."""
    whole_fall = start - (floor or 0)
    losses = start - curves * whole_fall
    return Fall(np.full((len(losses), 1), start), losses)
