"""Date the two stages from their loss curves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stagewise._errors import InputError
from stagewise._stages.crossing import crossing_steps, monotone, plain_means, resampled_means, summarise, wobble
from stagewise._stages.forecast import Forecast, forecast
from stagewise._stages.plateau import is_real_fall, plateau
from stagewise._stages.so_far import SoFar, is_gain, so_far
from stagewise._stages.verdict import LEARNED, UNDETERMINED, WELL_FORMED, Dated, Fall, Stage, decide

# A loss this low leaves 90% of the probability in the right place.
NEGLIGIBLE = -math.log(LEARNED)
# A curve that was learned, and ends clearly below this progress, has been lost again.
KEPT = 0.8

Floor = float | Literal["plateau"]
Array = np.ndarray
Average = Callable[[Array], Array]


@dataclass(frozen=True)
class Stages:
    """The verdict, its reason in words, and each stage. A stage is None if it cannot be measured."""

    verdict: str
    reason: str
    form: Stage | None
    content: Stage | None
    forecast: Forecast | None = None  # of content's `learned` step, while that lies ahead
    so_far: SoFar | None = None  # where a curve has no floor to be dated against

    @property
    def form_step(self) -> int | None:
        return self.form.learned.step if self.form and self.form.learned else None

    @property
    def content_step(self) -> int | None:
        return self.content.learned.step if self.content and self.content.learned else None


def find_stages(
    steps: ArrayLike,
    form: ArrayLike,
    content: ArrayLike,
    *,
    well_formed: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    known: ArrayLike | None = None,
    form_floor: Floor = 0,
    content_floor: Floor = 0,
    seed: int = 0,
) -> Stages:
    """Find when form and content were learned, with 95% intervals, and give a verdict.

    Args:
        steps: The probes' steps, rising whole numbers. The first is the start, from which ratios count.
        form: Form loss, as [probes] or [probes, items]. An item that is NaN throughout has none.
        content: Content loss, likewise.
        well_formed: Shares, or 0 and 1 for each item. Form is learned only at 80% or more.
        prior: The content loss that needs no knowledge: one number, or one for each item.
        known: True for the items to leave out of content's dates, such as those known at the start.
        form_floor: The least that the loss can be, or `"plateau"` for the level at which it has flattened.
            A curve that has not flattened is then not learned. Nor is one that starts hardly above its floor.
        content_floor: Likewise.
        seed: Seeds the resampling.
    """
    at = _numbers("steps", steps)
    whole = at.ndim == 1 and len(at) and np.isfinite(at).all() and not (at % 1).any()
    if not whole or at[0] < 0 or (np.diff(at) <= 0).any():
        raise InputError("steps must be a list of rising whole numbers from 0 up, one for each probe.")
    formed = None if well_formed is None else _curve("well_formed", well_formed, at)
    if formed is not None and ((formed < 0) | (formed > 1)).any():
        raise InputError("well_formed must hold shares from 0 to 1.")
    for floor in (form_floor, content_floor):
        if floor != "plateau" and (isinstance(floor, str) or not math.isfinite(floor)):
            raise InputError(f"A floor is {floor!r}. Give a finite number, or 'plateau'.")
    rng, average = np.random.default_rng([seed, 1]), partial(resampled_means, seed=seed)
    first = _date_form(at, _curve("form", form, at), formed, form_floor, average, rng)
    second = _date_content(at, _curve("content", content, at), prior, known, content_floor, average, rng)
    verdict, reason = decide(first, second, at)
    for name, dated, floor in (("Content", second, content_floor), ("Form", first, form_floor)):
        if dated and dated.stage.floor is None and floor != "plateau":
            verdict = UNDETERMINED
            reason = f"{name} loss starts too near its floor to be dated. A lower floor, or less noise, may settle it."
    stages = _stages(verdict, reason, at, first, second)
    if not (first and second) or None not in (first.stage.floor, second.stage.floor):
        return stages
    compared = so_far(at, first.fall, second.fall)
    said = f" {compared.reason}" if compared.form.half and compared.content.half else ""
    return replace(stages, reason=stages.reason + said, so_far=compared)


def date_against(steps: Array, form: Array, content: Array, baselines: tuple[Array, Array]) -> Stages:
    """Date losses of [probes, items] that cannot reach zero. Each counts from its baseline, or from a lower start."""
    rng, dated, ahead = np.random.default_rng([0, 1]), [], []
    for loss, baseline in zip((form, content), baselines, strict=True):
        means = resampled_means(np.vstack([loss, baseline]), 0)
        start = np.minimum(means[:, :1], means[:, -1:])
        dated.append(_date(steps, _progress(steps, means[:, :-1], start, "plateau"), start[0, 0], rng))
        ahead.append(is_gain(means[:, -1], means[:, 0]))
    first, second = dated
    compared, (verdict, reason) = so_far(steps, first.fall, second.fall), decide(first, second, steps)
    if not (compared.form.half or compared.content.half):
        verdict, reason = "already_known" if all(ahead) else "nothing_yet", compared.reason
    elif not (compared.form.half and compared.content.half):
        verdict, reason = "form_only" if compared.form.half else "content_only", compared.reason
    elif verdict == UNDETERMINED or None in (first.stage.floor, second.stage.floor):
        verdict, reason = compared.order, compared.reason
    return Stages(verdict, reason, first.stage, second.stage, None, compared)


class Dating(NamedTuple):
    """The stages, and the progress at each probe from which they were read."""

    stages: Stages
    form: Array | None
    content: Array | None


def date_sample(
    steps: Array, curves: tuple[Array, Array, Array], prior: Array, known: Array, chance: Array | None, quick: bool
) -> Dating:
    """`find_stages` on the `curves` of form, content and being well-formed, for items that each had a `chance`.

    A `quick` one has the same dates and forecast, but no resampling, and so no intervals or verdict.
    """
    form, content, formed = curves
    rng, weights = np.random.default_rng([0, 1]), 1.0 if chance is None else 1 / chance
    average = partial(plain_means, weights=weights) if quick else partial(resampled_means, seed=0, chance=chance)
    first = _date_form(steps, form, formed, 0, average, rng)
    second = _date_content(steps, content, prior, known, 0, average, rng)
    stages = _stages(*(("", "") if quick else decide(first, second, steps)), steps, first, second)
    return Dating(stages, first.progress if first else None, second.progress if second else None)


def _stages(verdict: str, reason: str, at: Array, first: Dated | None, second: Dated | None) -> Stages:
    awaited = second and second.stage.floor is not None and not (second.stage.learned or second.stage.lost)
    ahead = forecast(at, second.progress) if second and awaited else None
    return Stages(verdict, reason, first.stage if first else None, second.stage if second else None, ahead)


def _numbers(name: str, values: ArrayLike) -> Array:
    try:
        return np.asarray(values, float)
    except (ValueError, TypeError):
        raise InputError(f"{name} must hold numbers, in rows of equal length.") from None


def _check_floor(name: str, means: Array, floor: Floor) -> None:
    """Noise may take a curve a little below its floor, but not far."""
    least = _least(floor)
    if means.min() < least - max(0.25 * (means[0] - least), 1e-6):
        raise InputError(
            f"{name} goes down to {means.min():.3g}, below its floor of {least:g}. Give losses, and a floor under them."
        )


def _curve(name: str, values: ArrayLike, steps: Array) -> Array:
    array = _numbers(name, values)
    if array.ndim not in (1, 2) or len(array) != len(steps):
        raise InputError(f"{name} has shape {array.shape}. It needs one row for each of the {len(steps)} steps.")
    array = array.reshape(len(steps), -1)
    if not (np.isfinite(array).all(0) | np.isnan(array).all(0)).all():
        raise InputError(f"{name} is NaN or infinite at some probes. Leave those probes out.")
    return array


def _each_item(name: str, values: ArrayLike, items: int) -> Array:
    array = _numbers(name, values)
    if array.shape not in ((), (items,)) or not np.isfinite(array).all():
        raise InputError(f"{name} must be one finite value, or one for each of the {items} items.")
    return np.broadcast_to(array, items)


def _date_form(
    steps: Array,
    loss: Array,
    formed: Array | None,
    floor: Floor,
    average: Average,
    rng: np.random.Generator,
) -> Dated | None:
    if np.isnan(loss).all():
        return None
    means = average(loss)
    _check_floor("form", means[0], floor)
    start = means[:, :1]
    if formed is None:
        scale = np.full_like(start, _least(floor) + 1) if _is_negligible(start[0, 0], floor) else start
        return _date(steps, _progress(steps, means, scale, floor), start[0, 0], rng)
    # On this scale, being well-formed enough is reaching the level that counts as learned.
    enough = (average(formed) * LEARNED / WELL_FORMED).clip(max=1)
    # Well-formed answers alone could be a random model's luck, so most of the probability must be there too.
    if enough[0, 0] >= LEARNED - 1e-9 and start[0, 0] - _least(floor) <= math.log(2):
        return _date(steps, (enough, _least(floor)), start[0, 0], rng)
    return _date(steps, _progress(steps, means, start, floor), start[0, 0], rng, enough)


def _date_content(
    steps: Array,
    loss: Array,
    prior: ArrayLike | None,
    known: ArrayLike | None,
    floor: Floor,
    average: Average,
    rng: np.random.Generator,
) -> Dated | None:
    if np.isnan(loss).all():
        return None
    _check_floor("content", np.nanmean(loss, 1), floor)
    # The prior rides along as a last row, to be resampled with its items.
    bound = _each_item("prior", _least(floor) + 1 if prior is None else prior, loss.shape[1])
    rows = np.vstack([loss, np.where(np.isnan(loss[0]), np.nan, bound)])
    first_loss, prior_loss = average(rows[[0, -1]])[0]
    learnable = prior_loss - _least(floor)
    if learnable <= 0:
        return None
    if prior is None:
        there = _is_negligible(first_loss, floor)
    else:
        there = first_loss - _least(floor) <= (1 - LEARNED) * learnable
    if known is not None and not there:
        rest = np.where(_each_item("known", known, loss.shape[1]) != 0, np.nan, rows)
        rows = rest if np.nansum(rest[-1]) > 0 else rows
    means = average(rows)
    means, bounds = means[:, :-1], means[:, -1:]
    start = bounds if there else means[:, :1] if prior is None else np.minimum(means[:, :1], bounds)
    return _date(steps, _progress(steps, means, start, floor), start[0, 0], rng)


def _least(floor: Floor) -> float:
    return 0.0 if isinstance(floor, str) else float(floor)


def _is_negligible(loss: float, floor: Floor) -> bool:
    """Whether a loss by itself shows a skill to be there. Being near a high floor does not: little can be gained."""
    return max(loss, loss - _least(floor)) <= NEGLIGIBLE


def _level(steps: Array, loss: Array, start: Array, floor: Floor) -> Array | None:
    """Each resample's floor, or None if there is no plateau, or the fall to the floor is too small to date."""
    if isinstance(floor, str):
        return plateau(steps, loss, start)
    # The start is a single probe, and a floor may have been read from another.
    noise_of_a_difference = math.sqrt(2) * wobble(steps, loss[0])
    if floor > 0 and not is_real_fall(start[0, 0], floor, noise_of_a_difference):
        return None
    return np.full_like(start, floor)


def _progress(steps: Array, loss: Array, start: Array, floor: Floor) -> tuple[Array, float | None]:
    """Progress, and the floor that it is measured against. Where that is None, zero stands in."""
    level = _level(steps, loss, start, floor)
    least = 0 if level is None else level
    return 1 - (loss - least) / (start - least).clip(min=1e-12), None if level is None else float(level[0, 0])


def _date(
    steps: Array,
    measured: tuple[Array, float | None],
    start: float,
    rng: np.random.Generator,
    also: Array | None = None,
) -> Dated:
    """Date resampled curves of progress. To be learned, they must reach 90%, and so must `also`."""
    progress, floor = measured
    noise = wobble(steps, progress[0])
    progress = progress.copy()
    progress[1:, 1:] += noise * rng.standard_normal(progress[1:, 1:].shape)
    progress[1:] = 1 - (1 - progress[1:]) / (1 + noise * rng.standard_normal((len(progress) - 1, 1))).clip(0.1)
    fitted = monotone(progress)
    both = progress[0] if also is None else np.minimum(progress[0], also[0])
    lost = bool(both.max() >= LEARNED - 1e-9 and both[-1] < KEPT - min(2 * noise, 0.2))
    began, half = (crossing_steps(steps, fitted, level, rng) for level in (0.1, 0.5))
    learned = crossing_steps(steps, fitted if also is None else np.minimum(fitted, monotone(also)), LEARNED, rng)
    if both[0] >= LEARNED - 1e-9:
        began[:] = half[:] = learned[:] = steps[0]
    elif floor is None:
        began[:] = half[:] = learned[:] = np.inf
    stage = Stage(
        start=float(start),
        floor=floor,
        progress=float(progress[0, -1]),
        began=summarise(began),
        half=summarise(half),
        learned=None if lost else summarise(learned),
        lost=lost,
    )
    losses = start - progress * (start - (floor or 0))
    return Dated(stage, np.ceil(learned[1:]), progress[0], Fall(np.full((len(losses), 1), start), losses))
