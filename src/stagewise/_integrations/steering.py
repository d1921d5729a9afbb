"""Steer a training loop that stagewise does not own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from stagewise._errors import InputError, require_count
from stagewise._models.ranks import current
from stagewise._record.folder import RunFolder
from stagewise._training.focus import FocusSampler
from stagewise._training.settings import methods, usual_patience
from stagewise._training.steering import Instructions, Steering

# A monitor does not know the epochs, and takes a run to have this many.
ASSUMED_EPOCHS = 20


class LoopSteering:
    """Holds steering's instructions on every rank, and applies their change to the learning rate.

    That is scaled only for the length of each optimizer step. So a scheduler cannot undo the drop, and a
    checkpoint does not hold it: a resumed run takes it from the record, once.

    Attributes:
        methods: The ways of steering that are in use, if any.
        rules: What decides the instructions, from the run's record.
        instructions: What the decisions so far ask of the loop.
    """

    def __init__(
        self,
        steer: str | Sequence[str] | None,
        optimizer: Any,
        sampler: FocusSampler | None,
        patience: int | None,
        total_steps: int | None,
    ) -> None:
        self.methods = methods(steer)
        if sampler is not None:
            self.methods = methods([*self.methods, "focus"])
        _check_options(self.methods, optimizer, sampler, patience)
        if patience is None:
            steps_per_epoch = (total_steps or 0) / ASSUMED_EPOCHS
            patience = usual_patience(steps_per_epoch)

        self.rules = Steering(self.methods, patience, self._given_up)
        self.instructions = Instructions()
        self._sampler = sampler
        self._annealed_optimizer = optimizer if "anneal" in self.methods else None
        self._hooks: list[Any] = []
        self._next_review_step = 0.0

    def _given_up(self, step: int) -> dict[str, Any] | None:
        """Return the examples that the sampler has given up, or None if there is no sampler."""
        if self._sampler is None:
            return None
        return {"examples": self._sampler.given_up}

    def agree(self, step: int, review: Callable[[], tuple[Instructions, float]]) -> None:
        """Take the instructions and the next probe's step from the first rank's `review`.

        The ranks meet only at such steps.
        """
        if not self.methods or step < self._next_review_step:
            return
        self.instructions, self._next_review_step = current().first(review)
        changes_rate = self.instructions.lr_factor != 1
        if changes_rate and self._annealed_optimizer is not None and not self._hooks:
            self._scale_each_step(_innermost(self._annealed_optimizer))

    def _scale_each_step(self, optimizer: Any) -> None:
        """Hook the optimizer, so that its learning rates are scaled before each step and restored after it."""
        unscaled_rates: list[Any] = []

        def scale_rates(*_: Any) -> None:
            restore_rates()  # They are still scaled if the last step raised.
            for group in optimizer.param_groups:
                unscaled_rates.append(group["lr"])
                group["lr"] = group["lr"] * self.instructions.lr_factor

        def restore_rates(*_: Any) -> None:
            for group, rate in zip(optimizer.param_groups, unscaled_rates, strict=False):
                group["lr"] = rate
            unscaled_rates.clear()

        self._hooks = [optimizer.register_step_pre_hook(scale_rates), optimizer.register_step_post_hook(restore_rates)]

    def record_given_up(self, run: RunFolder, step: int) -> None:
        """Record the examples that any sampler has given up by this step, and decide nothing else."""
        if self._sampler is not None:
            Steering((), None, self._given_up).review(run, step)

    def finish(self) -> None:
        """Stop steering, and take the hooks off the optimizer."""
        self._next_review_step = math.inf
        for hook in self._hooks:
            hook.remove()


def _check_options(steer: Sequence[str], optimizer: Any, sampler: FocusSampler | None, patience: int | None) -> None:
    """Raise `InputError` if a way of steering lacks what it needs, or a patience has no use."""
    if "focus" in steer and sampler is None:
        raise InputError("steer='focus' needs your loop to draw its batches from a FocusSampler. Give it as sampler=.")
    if "anneal" in steer and optimizer is None:
        raise InputError("steer='anneal' needs the optimizer=.")
    if patience is not None:
        require_count("patience", patience, 1)
        if "stop" not in steer:
            raise InputError("patience needs steer='stop'.")


def _innermost(optimizer: Any) -> Any:
    """Return the optimizer inside accelerate's and Lightning's wrappers, each of which offers it as `optimizer`."""
    wrapped = getattr(optimizer, "optimizer", None)
    if wrapped is None:
        return optimizer
    return _innermost(wrapped)
