"""Steer a training loop that stagewise does not own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from stagewise._errors import InputError, require_count
from stagewise._models.ranks import current
from stagewise._training.focus import FocusSampler
from stagewise._training.settings import methods, usual_patience
from stagewise._training.steering import Course


class Pilot:
    """Holds the course on every rank, and applies its rate.

    The rate is scaled only for the length of each optimizer step. So a scheduler cannot undo the drop, and a
    checkpoint does not hold it: a resumed run takes it from the record, once.
    """

    def __init__(
        self,
        steer: str | Sequence[str] | None,
        optimizer: Any,
        sampler: FocusSampler | None,
        patience: int | None,
        total_steps: int | None,
    ) -> None:
        self.steer = methods([*methods(steer), *["focus"] * (sampler is not None)])
        if "focus" in self.steer and sampler is None:
            raise InputError(
                "steer='focus' needs your loop to draw its batches from a FocusSampler. Give it as sampler=."
            )
        if "anneal" in self.steer and optimizer is None:
            raise InputError("steer='anneal' needs the optimizer=.")
        if patience is not None:
            require_count("patience", patience, 1)
            if "stop" not in self.steer:
                raise InputError("patience needs steer='stop'.")
        # A monitor does not know the epochs, and takes a run to have twenty.
        self.patience = patience or usual_patience((total_steps or 0) / 20)
        self.sampler, self.course = sampler, Course()
        self._due = 0.0
        self._optimizer = optimizer if "anneal" in self.steer else None
        self._hooks: list[Any] = []

    def given_up(self) -> dict[str, Any] | None:
        return None if self.sampler is None else {"examples": self.sampler.given_up}

    def agree(self, step: int, plan: Callable[[], tuple[Course, float]]) -> None:
        """Take the first rank's course and its next probe's step. The ranks meet only at such steps."""
        if not self.steer or step < self._due:
            return
        self.course, self._due = current().first(plan)
        if self.course.rate != 1 and self._optimizer is not None and not self._hooks:
            self._scale(self._optimizer)

    def _scale(self, optimizer: Any) -> None:
        while hasattr(optimizer, "optimizer"):  # accelerate's and Lightning's wrappers
            optimizer = optimizer.optimizer
        rates: list[Any] = []

        def before(*_: Any) -> None:
            after()  # if the last step raised
            for group in optimizer.param_groups:
                rates.append(group["lr"])
                group["lr"] = group["lr"] * self.course.rate

        def after(*_: Any) -> None:
            for group, rate in zip(optimizer.param_groups, rates, strict=False):
                group["lr"] = rate
            rates.clear()

        self._hooks = [optimizer.register_step_pre_hook(before), optimizer.register_step_post_hook(after)]

    def finish(self) -> None:
        self._due = math.inf
        for hook in self._hooks:
            hook.remove()
