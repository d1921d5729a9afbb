"""What to decide at a probe. Decisions follow from the record alone, so every rank and every replay agrees."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stagewise._analysis.sample import Sample, content_is_awaited, date_facts
from stagewise._data.corpus import TRAINED
from stagewise._record.folder import ANNEAL, FOCUS, GIVE_UP, STOP, RunFolder
from stagewise._stages.finder import Stages

ANNEAL_TO = 0.3
# Content is at its floor once this much of its loss is gone.
FLOOR = 0.97
# A fall of this share of the first content loss counts as progress.
PROGRESS = 0.02
# Near the end, `stop` probes whenever the step has grown by this factor.
CLOSE = 1.1
# A curve with this much progress is near its crossing.
NEAR = 0.6


class Instructions(NamedTuple):
    """What the decisions so far ask of a training loop."""

    lr_factor: float = 1
    stop: bool = False
    next_probe: float = math.inf  # besides the scheduled ones
    forecast: str = ""
    near_crossing: bool = False  # form or content is about to be learned, so probes should be dense
    worth_asking: bool = False  # enough content is learned for some probes to generate replies


class Steering:
    """`given_up` gives the `examples` that focus has given up by a step, and for `run` their facts' `items`."""

    def __init__(
        self, methods: Sequence[str], patience: int | None, given_up: Callable[[int], dict[str, Any] | None]
    ) -> None:
        self.methods, self.patience, self.given_up = methods, patience, given_up
        self._sample: Sample | None = None

    def review(self, folder: RunFolder, step: int) -> Instructions:
        """Record what the probes up to this step call for, unless it is recorded already."""
        steer, patience = self.methods, self.patience
        # A run that is taken up again without `stop`, or with another patience, is not bound by an earlier one.
        latest = {
            d["event"]: d
            for d in folder.decisions()
            if d["step"] <= step and (d["event"] != STOP or (STOP in steer and d.get("patience", patience) == patience))
        }

        def decide(event: str, **more: Any) -> None:
            folder.add_event(step, event, **more)
            latest[event] = more

        losses = {p["step"]: p["sample"][TRAINED]["content_loss"] for p in folder.probes() if p["step"] <= step}
        steps = list(losses)
        self._sample = self._sample or Sample(folder, steps[0])
        stages = date_facts(self._sample.at(steps).filter(group=TRAINED), quick=True).stages
        form, content, given_up = stages.form, stages.content, self.given_up(step)
        if FOCUS in steer and FOCUS not in latest:
            decide(FOCUS)
        if given_up and given_up["examples"] != latest.get(GIVE_UP, {}).get("examples", []):
            decide(GIVE_UP, **given_up)
        # Form that was there from the start has no stage whose end could be met.
        if ANNEAL in steer and ANNEAL not in latest and (stages.form_step or 0) > steps[0]:
            decide(ANNEAL, rate=ANNEAL_TO, form_step=stages.form_step)
        next_probe = math.inf
        if STOP in steer and STOP not in latest:
            since = _last_progress(losses)
            if content and content.progress >= FLOOR and (form is None or form.learned) and step > steps[0]:
                decide(STOP, reason="floor")
            elif patience and steps[-1] - since >= patience:
                decide(STOP, reason="stall", since=since, patience=patience)
            else:
                close = content is not None and content.progress >= 0.75
                next_probe = min(math.ceil(CLOSE * step) if close else math.inf, since + (patience or math.inf))
        near = any(stage and stage.progress >= NEAR and not (stage.learned or stage.lost) for stage in (form, content))
        known = content is not None and content.half is not None
        rate = latest.get(ANNEAL, {}).get("rate", 1)
        return Instructions(rate, STOP in latest, next_probe, _forecast(stages), near, known)


def _last_progress(losses: dict[int, float]) -> int:
    first = since = min(losses)
    for step, loss in losses.items():
        if loss < losses[since] - PROGRESS * losses[first]:
            since = step
    return since


def _forecast(stages: Stages) -> str:
    if ahead := stages.forecast:
        return f"forecast: content by step {ahead.step:,} ({ahead.low:,} to {ahead.high:,})"
    return "forecast: too early" if content_is_awaited(stages) else ""
