"""From two dated curves to a verdict. Two stages is a finding, never an assumption."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stagewise._stages.crossing import Crossing

# The levels of progress at which a stage has begun, is half done, and is learned.
BEGAN = 0.1
HALF = 0.5
LEARNED = 0.9
# Form is learned only once this share of the answers is well-formed.
WELL_FORMED = 0.8
# Two stages are apart if one took this many times the steps of the other, in this share of the resamples.
APART = 1.5
CONFIDENCE = 0.95
UNDETERMINED = "undetermined"


@dataclass(frozen=True)
class Stage:
    """One curve: the loss at its start and its floor, its progress at the last probe, and its 10%, 50% and 90% steps.

    A curve that was learned and then fell back is `lost`, and has no `learned` step. `floor` is None where a
    plateau was asked for and there is none, or where the curve starts too near the given floor to be dated.
    """

    start: float
    floor: float | None
    progress: float
    began: Crossing | None
    half: Crossing | None
    learned: Crossing | None
    lost: bool


class Fall(NamedTuple):
    """A curve's start and its losses at each probe. Row 0 is the curve itself, and the others are resamples."""

    start: np.ndarray
    losses: np.ndarray


class Dated(NamedTuple):
    """A stage, with the curves and resamples from which it was read."""

    stage: Stage
    learned_steps: np.ndarray  # the step at which each resample is learned
    progress: np.ndarray  # at each probe
    fall: Fall


class Decision(NamedTuple):
    """A verdict, and its reason in words."""

    verdict: str
    reason: str


def decide(form: Dated | None, content: Dated | None, steps: np.ndarray) -> Decision:
    """Return the verdict on two dated curves. A curve is None if it cannot be measured."""
    if form is None:
        return _undetermined("No kind has a form to measure. Listed answers (--answers listed) would settle it.")
    if content is None:
        return _undetermined("No kind has two answers, so there is no content. More answers would settle it.")
    for name, stage in (("Form", form.stage), ("Content", content.stage)):
        if stage.lost:
            return _undetermined(f"{name} was there and was lost again. A lower learning rate may settle it.")
        if stage.floor is None and stage.progress > BEGAN:
            return _undetermined(f"{name} loss has fallen but has not flattened. More steps would settle it.")
    return _decide_by_dates(form, content, steps)


def _undetermined(reason: str) -> Decision:
    return Decision(UNDETERMINED, reason)


def _decide_by_dates(form: Dated, content: Dated, steps: np.ndarray) -> Decision:
    """Return the verdict from whether and when each curve was learned."""
    form_learned = form.stage.learned
    content_learned = content.stage.learned
    if form_learned is None:
        if content_learned is None:
            return Decision("nothing_yet", "Neither form nor content has been learned.")
        return _undetermined("Content is learned but form is not. Training for longer would settle it.")
    if content_learned is None:
        if content.stage.progress < HALF:
            return Decision("form_only", "Form is learned, but under half of content.")
        return Decision("content_partial", "Form is learned, and half or more of content, but not 90%.")

    first_step = steps[0]
    if form_learned.step <= first_step:
        if content_learned.step <= first_step:
            return Decision("already_known", "Form and content were both there before training.")
        return Decision("content_only", "Form was there before training, and content has been learned since.")
    return _decide_order(form.learned_steps - first_step, content.learned_steps - first_step, steps[-1] - first_step)


def _decide_order(form_steps: np.ndarray, content_steps: np.ndarray, last_step: float) -> Decision:
    """Return which was learned first, from each resample's steps. All steps count from the first probe."""
    # Of a resample that is never learned, we know only that its step is past the last probe.
    content_later = np.minimum(content_steps, last_step + 1) >= APART * form_steps
    form_later = np.minimum(form_steps, last_step + 1) >= APART * content_steps
    close = np.maximum(form_steps, content_steps) < APART * np.minimum(form_steps, content_steps)
    for verdict, holds, finding in (
        ("form_then_content", content_later, f"Content took at least {APART} times as many steps as form"),
        ("content_then_form", form_later, f"Form took at least {APART} times as many steps as content"),
        ("together", close, f"Form and content were learned within a factor of {APART} of each other"),
    ):
        share = holds.mean()
        if share >= CONFIDENCE:
            return Decision(verdict, f"{finding}, in {share:.1%} of resamples.")
    share_apart = max(content_later.mean(), form_later.mean())
    return _undetermined(
        f"Both are learned, but the data cannot say whether their steps are {APART} times apart: they are in "
        f"{share_apart:.1%} of resamples. More facts, or probing more of them "
        "or more often (--probe-facts, --probes-per-doubling), would settle it."
    )
