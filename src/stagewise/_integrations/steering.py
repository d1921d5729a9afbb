"""Steer a training loop that stagewise does not own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from stagewise._errors import InputError, require_count
from stagewise._models.ranks import current
from stagewise._training.focus import FocusSampler
from stagewise._training.settings import methods, usual_patience
from stagewise._training.steering import Instructions, Steering


class LoopSteering:
    """Holds steering's instructions on every rank, and applies their change to the learning rate.

    That is scaled only for the length of each optimizer step. So a scheduler cannot undo the drop, and a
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
        self.steer = methods([*methods(steer), "" if sampler is None else "focus"])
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
        self.rules = Steering(self.steer, patience or usual_patience((total_steps or 0) / 20), self._given_up)
        self.sampler, self.orders = sampler, Instructions()
        self._due = 0.0
        self._optimizer = optimizer if "anneal" in self.steer else None
        self._hooks: list[Any] = []

    def _given_up(self, step: int) -> dict[str, Any] | None:
        return None if self.sampler is None else {"examples": self.sampler.given_up}

    def agree(self, step: int, plan: Callable[[], tuple[Instructions, float]]) -> None:
        """Take the first rank's instructions and its next probe's step. The ranks meet only at such steps."""
        if not self.steer or step < self._due:
            return
        self.orders, self._due = current().first(plan)
        if self.orders.lr_factor != 1 and self._optimizer is not None and not self._hooks:
            self._scale(self._optimizer)

    def _scale(self, optimizer: Any) -> None:
        while hasattr(optimizer, "optimizer"):  # accelerate's and Lightning's wrappers
            optimizer = optimizer.optimizer
        rates: list[Any] = []

        def before(*_: Any) -> None:
            after()  # if the last step raised
            for group in optimizer.param_groups:
                rates.append(group["lr"])
                group["lr"] = group["lr"] * self.orders.lr_factor

        def after(*_: Any) -> None:
            for group, rate in zip(optimizer.param_groups, rates, strict=False):
                group["lr"] = rate
            rates.clear()

        self._hooks = [optimizer.register_step_pre_hook(before), optimizer.register_step_post_hook(after)]

    def finish(self) -> None:
        self._due = math.inf
        for hook in self._hooks:
            hook.remove()
