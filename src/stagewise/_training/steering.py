"""What to decide at a probe. Decisions follow from the record alone, so every rank and every replay agrees."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stagewise._analysis.facts import gather
from stagewise._data.facts import TRAINED
from stagewise._record.folder import ANNEAL, FOCUS, GIVE_UP, STOP, RunFolder
from stagewise._report.facts.steering import forecast_status

ANNEAL_TO = 0.3
# Content is at its floor once this much of its loss is gone.
FLOOR = 0.97
# A fall of this share of the first content loss counts as progress.
PROGRESS = 0.02
# Near the end, `stop` probes whenever the step has grown by this factor.
CLOSE = 1.1


class Course(NamedTuple):
    """Where the decisions so far leave a run."""

    rate: float = 1  # times the run's own
    stop: bool = False
    next_probe: float = math.inf  # besides the scheduled ones
    forecast: str = ""


def review(
    folder: RunFolder, step: int, steer: Sequence[str], patience: int | None, given_up: dict[str, Any] | None = None
) -> Course:
    """Record what the probes up to this step call for, unless it is recorded already.

    `given_up` holds the `examples` that focus has given up, and for `run` their facts' `items`.
    """
    made = [decision for decision in folder.decisions() if decision["step"] <= step]
    # A run that is taken up again without `stop`, or with another patience, is not bound by an earlier one.
    made = [d for d in made if d["event"] != STOP or (STOP in steer and d.get("patience", patience) == patience)]

    def decide(event: str, at: int, **more: Any) -> None:
        folder.add_event(at, event, **more)
        made.append({"step": at, "event": event, **more})

    def latest(event: str) -> dict[str, Any]:
        return next((decision for decision in reversed(made) if decision["event"] == event), {})

    run = gather(folder, until=step)
    form, content = run.stages.form, run.stages.content
    if FOCUS in steer and not latest(FOCUS):
        decide(FOCUS, step)
    if given_up and given_up["examples"] != latest(GIVE_UP).get("examples", []):
        decide(GIVE_UP, step, **given_up)
    # Form that was there from the start has no stage whose end could be met.
    if ANNEAL in steer and not latest(ANNEAL) and (run.stages.form_step or 0) > run.steps[0]:
        decide(ANNEAL, step, rate=ANNEAL_TO, form_step=run.stages.form_step)
    next_probe = math.inf
    if STOP in steer and not latest(STOP):
        losses = np.array([probe["sample"][TRAINED]["content_loss"] for probe in run.probes])
        since = _last_progress(run.steps, losses)
        if content and content.progress >= FLOOR and (form is None or form.learned) and step > run.steps[0]:
            decide(STOP, step, reason="floor")
        elif patience and run.steps[-1] - since >= patience:
            decide(STOP, step, reason="stall", since=since, patience=patience)
        else:
            close = content is not None and content.progress >= 0.75
            next_probe = min(math.ceil(CLOSE * step) if close else math.inf, since + (patience or math.inf))
    return Course(latest(ANNEAL).get("rate", 1), bool(latest(STOP)), next_probe, forecast_status(run))


def _last_progress(steps: list[int], losses: np.ndarray) -> int:
    since, best = steps[0], losses[0]
    for step, loss in zip(steps, losses, strict=True):
        if loss < best - PROGRESS * losses[0]:
            since, best = step, loss
    return since
