"""The monitor as a callback of transformers' Trainer, and so of TRL's."""

import os
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback

from stagewise._data.facts import FactSet
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError
from stagewise._report.facts.results import FactsResult
from stagewise._scoring.models import Tokenizer
from stagewise._watching.monitor import Monitor


class TrainerMonitor(TrainerCallback):  # type: ignore[misc]
    """`trainer.add_callback(TrainerMonitor(trainer, data))`. After training, `result` holds what it found.

    It takes the trainer because only that reaches its loggers. `out` is by default `_stagewise` in the
    trainer's output folder, a name that `push_to_hub` does not upload. The other options are `Monitor`'s.
    """

    def __init__(
        self,
        trainer: Any,
        data: Source | FactSet,
        out: str | os.PathLike[str] | None = None,
        *,
        tokenizer: Tokenizer | None = None,
        **options: Any,
    ) -> None:
        self._trainer, self._facts, self._options = trainer, as_facts(data), options
        self._out = out or Path(trainer.args.output_dir, "_stagewise")
        self._tokenizer = trainer.processing_class if tokenizer is None else tokenizer
        if self._tokenizer is None:
            raise InputError("The trainer has no processing_class. Give TrainerMonitor the tokenizer=.")
        self.result: FactsResult | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        options = {"log": self._log, "total_steps": state.max_steps, "start": state.global_step} | self._options
        self._monitor = Monitor(model, self._tokenizer, self._facts, self._out, **options)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The last step is probed now: by the end of training, loggers are closed and another model may be loaded.
        self._monitor.step(state.global_step, probe=control.should_training_stop)

    on_epoch_end = on_step_end

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.result = self._monitor.finish()

    def _log(self, metrics: dict[str, float], step: int) -> None:
        due = self._trainer.control.should_log
        # A subclass's own `log` may flush its running means, as TRL's does.
        try:
            Trainer.log(self._trainer, metrics)
        finally:
            self._trainer.control.should_log = due
