"""Date the two stages from their loss curves."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stagewise._stages.crossing import plain_means, resampled_means
from stagewise._stages.dating import Average, date_content, date_form, date_progress, measure_progress
from stagewise._stages.forecast import Forecast, forecast
from stagewise._stages.inputs import Floor, checked_curve, checked_shares, checked_steps, require_floor
from stagewise._stages.so_far import SoFar, is_gain, so_far
from stagewise._stages.verdict import UNDETERMINED, Dated, Decision, Stage, decide

# This keeps the draws of dating apart from those of resampling with the same seed.
_RANDOM_STREAM = 1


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
        """The step at which form was learned, if it was."""
        return _learned_step(self.form)

    @property
    def content_step(self) -> int | None:
        """The step at which content was learned, if it was."""
        return _learned_step(self.content)


class Dating(NamedTuple):
    """The stages, and the progress at each probe from which they were read."""

    stages: Stages
    form: np.ndarray | None
    content: np.ndarray | None


def _learned_step(stage: Stage | None) -> int | None:
    if stage is None or stage.learned is None:
        return None
    return stage.learned.step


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
    steps = checked_steps(steps)
    if well_formed is not None:
        well_formed = checked_shares("well_formed", well_formed, steps)
    require_floor(form_floor)
    require_floor(content_floor)

    rng = np.random.default_rng([seed, _RANDOM_STREAM])
    average = partial(resampled_means, seed=seed)
    form_loss = checked_curve("form", form, steps)
    dated_form = date_form(steps, form_loss, well_formed, form_floor, average, rng)
    content_loss = checked_curve("content", content, steps)
    dated_content = date_content(steps, content_loss, prior, known, content_floor, average, rng)

    if _starts_too_near_floor(dated_form, form_floor):
        decision = _too_near_floor_decision("Form")
    elif _starts_too_near_floor(dated_content, content_floor):
        decision = _too_near_floor_decision("Content")
    else:
        decision = decide(dated_form, dated_content, steps)
    stages = _stages(decision, steps, dated_form, dated_content)

    if dated_form and dated_content and _either_lacks_floor(dated_form, dated_content):
        return _with_comparison(stages, so_far(steps, dated_form.fall, dated_content.fall))
    return stages


def _starts_too_near_floor(dated: Dated | None, floor: Floor) -> bool:
    """Return whether a curve was given a number as its floor, and could not be dated against it."""
    return dated is not None and dated.stage.floor is None and floor != "plateau"


def _too_near_floor_decision(name: str) -> Decision:
    reason = f"{name} loss starts too near its floor to be dated. A lower floor, or less noise, may settle it."
    return Decision(UNDETERMINED, reason)


def _either_lacks_floor(form: Dated, content: Dated) -> bool:
    return form.stage.floor is None or content.stage.floor is None


def _with_comparison(stages: Stages, comparison: SoFar) -> Stages:
    """Add the comparison of the gains so far. Its reason is given too, if both curves have gained."""
    reason = stages.reason
    if comparison.form.half and comparison.content.half:
        reason += f" {comparison.reason}"
    return replace(stages, reason=reason, so_far=comparison)


def _stages(decision: Decision, steps: np.ndarray, form: Dated | None, content: Dated | None) -> Stages:
    """Return the stages of two dated curves, with a forecast if content is still to be learned."""
    content_forecast = None
    if content is not None and _is_still_to_be_learned(content.stage):
        content_forecast = forecast(steps, content.progress)
    form_stage = form.stage if form else None
    content_stage = content.stage if content else None
    return Stages(decision.verdict, decision.reason, form_stage, content_stage, content_forecast)


def _is_still_to_be_learned(stage: Stage) -> bool:
    return stage.floor is not None and stage.learned is None and not stage.lost


def date_sample(
    steps: np.ndarray,
    curves: tuple[np.ndarray, np.ndarray, np.ndarray],
    prior: np.ndarray,
    known: np.ndarray,
    chance: np.ndarray | None,
    quick: bool,
) -> Dating:
    """Find the stages as `find_stages` does, for items that each had a `chance` of being drawn.

    The `curves` are those of form loss, content loss and being well-formed. A `quick` dating has the same dates and
    forecast, but no resampling, and so no intervals or verdict.
    """
    form_loss, content_loss, well_formed = curves
    average: Average
    if quick:
        weights = 1.0 if chance is None else 1 / chance
        average = partial(plain_means, weights=weights)
    else:
        average = partial(resampled_means, seed=0, chance=chance)

    rng = np.random.default_rng([0, _RANDOM_STREAM])
    form = date_form(steps, form_loss, well_formed, floor=0, average=average, rng=rng)
    content = date_content(steps, content_loss, prior, known, floor=0, average=average, rng=rng)
    decision = Decision(verdict="", reason="") if quick else decide(form, content, steps)
    return Dating(
        stages=_stages(decision, steps, form, content),
        form=form.progress if form else None,
        content=content.progress if content else None,
    )


def date_against(
    steps: np.ndarray, form: np.ndarray, content: np.ndarray, baselines: tuple[np.ndarray, np.ndarray]
) -> Stages:
    """Date losses of [probes, items] that cannot reach zero. Each counts from its baseline, or from a lower start."""
    form_baseline, content_baseline = baselines
    rng = np.random.default_rng([0, _RANDOM_STREAM])
    dated_form, form_starts_ahead = _date_against_baseline(steps, form, form_baseline, rng)
    dated_content, content_starts_ahead = _date_against_baseline(steps, content, content_baseline, rng)
    comparison = so_far(steps, dated_form.fall, dated_content.fall)

    form_has_gained = comparison.form.half is not None
    content_has_gained = comparison.content.half is not None
    if form_has_gained and content_has_gained:
        decision = decide(dated_form, dated_content, steps)
        if decision.verdict == UNDETERMINED or _either_lacks_floor(dated_form, dated_content):
            decision = Decision(comparison.order, comparison.reason)
    elif form_has_gained:
        decision = Decision("form_only", comparison.reason)
    elif content_has_gained:
        decision = Decision("content_only", comparison.reason)
    elif form_starts_ahead and content_starts_ahead:
        decision = Decision("already_known", comparison.reason)
    else:
        decision = Decision("nothing_yet", comparison.reason)
    return Stages(decision.verdict, decision.reason, dated_form.stage, dated_content.stage, so_far=comparison)


def _date_against_baseline(
    steps: np.ndarray, loss: np.ndarray, baseline: np.ndarray, rng: np.random.Generator
) -> tuple[Dated, bool]:
    """Return the dated curve, and whether its first probe is clearly below the baseline."""
    # The baseline is added as a last row, to be resampled with its items.
    all_means = resampled_means(np.vstack([loss, baseline]), seed=0)
    means = all_means[:, :-1]
    baseline_means = all_means[:, -1:]
    start = np.minimum(means[:, :1], baseline_means)
    progress = measure_progress(steps, means, start, "plateau")
    starts_ahead = is_gain(baseline_means[:, 0], means[:, 0])
    return date_progress(steps, progress, start[0, 0], rng), starts_ahead
