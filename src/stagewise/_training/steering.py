"""What to decide at a probe. Decisions follow from the record alone, so every rank and every replay agrees."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stagewise._analysis.sample import Sample, content_is_awaited, date_facts
from stagewise._data.corpus import TRAINED
from stagewise._record.folder import ANNEAL, FOCUS, GIVE_UP, STOP, Line, RunFolder
from stagewise._stages.finder import Stages
from stagewise._stages.verdict import Stage

# Once form is learned, `anneal` multiplies the learning rate by this.
ANNEAL_TO = 0.3
# Content is at its floor once this much of its loss is gone.
AT_FLOOR = 0.97
# Once content has this much progress, `stop` probes whenever the step has grown by the factor below.
NEAR_FLOOR = 0.75
NEAR_FLOOR_GROWTH = 1.1
# A fall of this share of the first content loss counts as progress.
LEAST_FALL = 0.02
# A curve with this much progress is near its crossing.
NEAR_CROSSING = 0.6


class Instructions(NamedTuple):
    """What the decisions so far ask of a training loop.

    Attributes:
        lr_factor: What to multiply the learning rate by.
        stop: Whether to end training.
        next_probe: The step of a further probe, besides the scheduled ones.
        forecast: When content will be learned, in words for the status line.
        near_crossing: Whether form or content is about to be learned, so that probes should be dense.
        should_generate_replies: Whether enough content is learned for some probes to generate replies.
    """

    lr_factor: float = 1
    stop: bool = False
    next_probe: float = math.inf
    forecast: str = ""
    near_crossing: bool = False
    should_generate_replies: bool = False


class _Decisions:
    """The decisions that stand at a step. One that is added is also recorded in the run folder.

    Attributes:
        latest: The latest decision of each sort, by its event.
    """

    def __init__(self, folder: RunFolder, step: int, standing: list[Line]) -> None:
        self.folder = folder
        self.step = step
        self.latest = {decision["event"]: decision for decision in standing}

    def add(self, event: str, **details: Any) -> None:
        """Make a decision at this step."""
        self.folder.add_event(self.step, event, **details)
        self.latest[event] = details


class Steering:
    """The rules that turn a run's probes into decisions.

    Args:
        methods: Those of focus, anneal and stop that are turned on.
        patience: How many steps without progress `stop` waits for, or None if it never stops for that.
        given_up: Returns the `examples` that focus has given up by a step, and for `run` their facts' `items`. It
            returns None if it cannot tell.
    """

    def __init__(
        self, methods: Sequence[str], patience: int | None, given_up: Callable[[int], dict[str, Any] | None]
    ) -> None:
        self.methods = methods
        self.patience = patience
        self.given_up = given_up
        self._sample: Sample | None = None

    def review(self, folder: RunFolder, step: int) -> Instructions:
        """Record what the probes up to this step call for, unless it is recorded already. Return the instructions."""
        standing = [decision for decision in folder.decisions() if self._still_binds(decision, step)]
        decisions = _Decisions(folder, step, standing)
        probes = [probe for probe in folder.probes() if probe["step"] <= step]
        content_losses = {probe["step"]: probe["sample"][TRAINED]["content_loss"] for probe in probes}
        steps = list(content_losses)
        stages = self._quick_stages(folder, steps)

        self._decide_focus(decisions)
        self._decide_anneal(decisions, stages, first_step=steps[0])
        next_probe = self._decide_stop(decisions, stages, content_losses)

        annealing = decisions.latest.get(ANNEAL, {})
        return Instructions(
            lr_factor=annealing.get("rate", 1),
            stop=STOP in decisions.latest,
            next_probe=next_probe,
            forecast=_forecast_text(stages),
            near_crossing=_is_near_crossing(stages.form) or _is_near_crossing(stages.content),
            should_generate_replies=stages.content is not None and stages.content.half is not None,
        )

    def _still_binds(self, decision: Line, step: int) -> bool:
        """Return whether a recorded decision holds at this step.

        A run that is resumed without `stop`, or with another patience, is not bound by an earlier stop.
        """
        if decision["step"] > step:
            return False
        if decision["event"] != STOP:
            return True
        return STOP in self.methods and decision.get("patience", self.patience) == self.patience

    def _quick_stages(self, folder: RunFolder, steps: list[int]) -> Stages:
        """Date the sampled trained facts from the probes at these steps, without intervals or a verdict."""
        if self._sample is None:
            self._sample = Sample(folder, steps[0])
        trained_sample = self._sample.at(steps).filter(group=TRAINED)
        return date_facts(trained_sample, quick=True).stages

    def _decide_focus(self, decisions: _Decisions) -> None:
        """Record that focus is on, and any change in the examples that it has given up."""
        given_up = self.given_up(decisions.step)
        if FOCUS in self.methods and FOCUS not in decisions.latest:
            decisions.add(FOCUS)
        recorded_examples = decisions.latest.get(GIVE_UP, {}).get("examples", [])
        if given_up and given_up["examples"] != recorded_examples:
            decisions.add(GIVE_UP, **given_up)

    def _decide_anneal(self, decisions: _Decisions, stages: Stages, first_step: int) -> None:
        """Lower the learning rate, once, when form is learned."""
        if ANNEAL not in self.methods or ANNEAL in decisions.latest:
            return
        # Form that was there from the start has no stage whose end could be met.
        if stages.form_step is not None and stages.form_step > first_step:
            decisions.add(ANNEAL, rate=ANNEAL_TO, form_step=stages.form_step)

    def _decide_stop(self, decisions: _Decisions, stages: Stages, content_losses: dict[int, float]) -> float:
        """Stop if content is at its floor or has stalled.

        Return the step at which to look again, which is infinite if the scheduled probes will do.
        """
        if STOP not in self.methods or STOP in decisions.latest:
            return math.inf
        if _is_at_floor(stages) and decisions.step > min(content_losses):
            decisions.add(STOP, reason="floor")
            return math.inf

        progress_step = _last_step_with_progress(content_losses)
        stall_step = progress_step + self.patience if self.patience else math.inf
        if max(content_losses) >= stall_step:
            decisions.add(STOP, reason="stall", since=progress_step, patience=self.patience)
            return math.inf
        if stages.content is not None and stages.content.progress >= NEAR_FLOOR:
            return min(math.ceil(NEAR_FLOOR_GROWTH * decisions.step), stall_step)
        return stall_step


def _is_at_floor(stages: Stages) -> bool:
    """Return whether content is at its floor, and form is learned if there is any."""
    if stages.form is not None and stages.form.learned is None:
        return False
    return stages.content is not None and stages.content.progress >= AT_FLOOR


def _is_near_crossing(stage: Stage | None) -> bool:
    if stage is None or stage.learned or stage.lost:
        return False
    return stage.progress >= NEAR_CROSSING


def _last_step_with_progress(losses: dict[int, float]) -> int:
    """Return the last step at which the loss fell clearly below its level at the previous such step."""
    progress_step = min(losses)
    least_fall = LEAST_FALL * losses[progress_step]
    for step, loss in losses.items():
        if loss < losses[progress_step] - least_fall:
            progress_step = step
    return progress_step


def _forecast_text(stages: Stages) -> str:
    """Return the status line's words on when content will be learned. There are none unless it is awaited."""
    forecast = stages.forecast
    if forecast:
        return f"forecast: content by step {forecast.step:,} ({forecast.low:,} to {forecast.high:,})"
    if content_is_awaited(stages):
        return "forecast: too early"
    return ""
