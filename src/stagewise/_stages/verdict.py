"""From two dated curves to a verdict. Two stages is a finding, never an assumption."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stagewise._stages.crossing import Crossing

LEARNED = 0.9
WELL_FORMED = 0.8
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
    stage: Stage
    resampled: np.ndarray  # the step at which each resample is learned
    progress: np.ndarray  # at each probe
    fall: Fall


def decide(form: Dated | None, content: Dated | None, steps: np.ndarray) -> tuple[str, str]:
    """The verdict and its reason."""
    if form is None:
        return UNDETERMINED, "No kind has a form to measure. Listed answers (--answers listed) would settle it."
    if content is None:
        return UNDETERMINED, "No kind has two answers, so there is no content. More answers would settle it."
    for name, dated in (("Form", form), ("Content", content)):
        if dated.stage.lost:
            return UNDETERMINED, f"{name} was there and was lost again. A lower learning rate may settle it."
        if dated.stage.floor is None and dated.stage.progress > 0.1:
            return UNDETERMINED, f"{name} loss has fallen but has not flattened. More steps would settle it."
    first, second = form.stage.learned, content.stage.learned
    if first is None and second is None:
        return "nothing_yet", "Neither form nor content has been learned."
    if first is None:
        return UNDETERMINED, "Content is learned but form is not. Training for longer would settle it."
    if second is None:
        if content.stage.progress < 0.5:
            return "form_only", "Form is learned, but under half of content."
        return "content_partial", "Form is learned, and half or more of content, but not 90%."
    if first.step <= steps[0]:
        if second.step <= steps[0]:
            return "already_known", "Form and content were both there before training."
        return "content_only", "Form was there before training, and content has been learned since."
    return _order(form.resampled - steps[0], content.resampled - steps[0], steps[-1] - steps[0])


def _order(form: np.ndarray, content: np.ndarray, last: float) -> tuple[str, str]:
    # Of a resample that is never learned, we know only that its step is past the last probe.
    content_later = np.minimum(content, last + 1) >= APART * form
    form_later = np.minimum(form, last + 1) >= APART * content
    close = np.maximum(form, content) < APART * np.minimum(form, content)
    for verdict, holds, finding in (
        ("form_then_content", content_later, f"Content took at least {APART} times as many steps as form"),
        ("content_then_form", form_later, f"Form took at least {APART} times as many steps as content"),
        ("together", close, f"Form and content were learned within a factor of {APART} of each other"),
    ):
        if holds.mean() >= CONFIDENCE:
            return verdict, f"{finding}, in {holds.mean():.1%} of resamples."
    return UNDETERMINED, (
        f"Both are learned, but the data cannot say whether their steps are {APART} times apart: they are in "
        f"{max(content_later.mean(), form_later.mean()):.1%} of resamples. More facts, or probing more of them "
        "or more often (--probe-facts, --probes-per-doubling), would settle it."
    )
