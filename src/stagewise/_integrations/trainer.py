"""The monitor as a callback of transformers' Trainer, and so of TRL's."""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from transformers import Trainer, TrainerCallback

from stagewise._data.formats.tables import Source
from stagewise._data.sources import Data, as_data
from stagewise._errors import InputError
from stagewise._integrations.monitor import Monitor, MonitorResult
from stagewise._integrations.trainer_focus import TrainerFocus
from stagewise._integrations.training_data import probed_data, tokenizer_of
from stagewise._models.types import Tokenizer
from stagewise._training.settings import methods


class TrainerMonitor(TrainerCallback):  # type: ignore[misc]
    """A callback that probes the model while transformers' Trainer, or one of TRL's, trains it.

    Add it with `trainer.add_callback(TrainerMonitor(trainer, data))`.

    Args:
        trainer: Your trainer. Where a framework takes callbacks before it makes its trainer, as LLaMA-Factory does,
            give None. Metrics then reach only your own `log`, and there is no `focus`.
        data: The facts to probe. They are checked against the trainer's own data, and probed in the form that it has
            them in. By default they are the facts in that data. Minimal pairs also do, or running text that is not
            trained on.
        out: The run folder. By default it is `_stagewise` in the trainer's output folder, a name that `push_to_hub`
            does not upload.
        tokenizer: The model's tokenizer. By default it is the trainer's `processing_class`.
        **options: Further options of `Monitor`.

    Attributes:
        result: What the monitor found, once training has ended.
    """

    def __init__(
        self,
        trainer: Any,
        data: Source | Data | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        tokenizer: Tokenizer | None = None,
        **options: Any,
    ) -> None:
        self._trainer = trainer
        self._out = out
        self._prompt_template = options.pop("prompt_template", None)
        self._user_options = options
        self._user_tokenizer = tokenizer
        self._user_data = None if data is None else as_data(data, prompt_template=self._prompt_template)

        needs_sampler = "focus" in methods(options.get("steer")) and "sampler" not in options
        if trainer is not None:
            self._read_training_data(trainer, trainer.train_dataset)
        elif needs_sampler:
            raise InputError("focus replaces the trainer's sampler, so TrainerMonitor needs the trainer for it.")
        self._focus = TrainerFocus(trainer, self._tokenizer.pad_token_id) if needs_sampler else None
        self.result: MonitorResult | None = None

    def _read_training_data(self, trainer: Any, dataset: Any) -> None:
        """Settle the tokenizer and the facts to probe, from what the trainer trains with."""
        self._tokenizer = tokenizer_of(trainer, self._user_tokenizer, "TrainerMonitor")
        self._facts = probed_data(self._user_data, dataset, self._tokenizer, self._prompt_template)

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, optimizer: Any, **parts: Any) -> None:
        """Start the monitor, which probes the model before its first step."""
        if self._trainer is None:
            # A callback is handed the trainer's parts, such as its `processing_class`, and they stand in for it.
            dataset = getattr(parts["train_dataloader"], "dataset", None)
            self._read_training_data(SimpleNamespace(**parts), dataset)
        sampler = None
        if self._focus is not None:
            self._focus.restore(_checkpoint_folder(args, state))
            sampler = self._focus.sampler
        trainer_options = {
            "total_steps": state.max_steps,
            "start": state.global_step,
            "optimizer": optimizer,
            "log": None if self._trainer is None else self._log,
            "sampler": sampler,
        }
        options = trainer_options | self._user_options
        out = self._out or Path(args.output_dir, "_stagewise")
        self._monitor = Monitor(model, self._tokenizer, self._facts, out, **options)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Tell the monitor the step. If steering has decided to stop, have the trainer save and stop."""
        if self._focus is not None:
            self._focus.end_step()
        # The last step is probed now: by the end of training, loggers are closed and another model may be loaded.
        self._monitor.step(state.global_step, probe=control.should_training_stop)
        if self._monitor.should_stop and not control.should_training_stop:
            control.should_training_stop = True
            if args.save_strategy != "no":
                control.should_save = True

    on_epoch_end = on_step_end

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Add the state of focus to the checkpoint that the trainer has saved."""
        if self._focus is not None and args.should_save:
            self._focus.save(_checkpoint_folder(args, state))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Write the report and set `result`. If the trainer went back to its best checkpoint, record that."""
        best_checkpoint = state.best_model_checkpoint if args.load_best_model_at_end else None
        if best_checkpoint and Path(best_checkpoint).name != _checkpoint_folder(args, state).name:
            self._monitor._note_model_to_ship(best_checkpoint)
        self.result = self._monitor.finish()

    def _log(self, metrics: dict[str, float], step: int) -> None:
        """Hand metrics to the trainer's loggers, and leave its own logging as it was."""
        log_was_due = self._trainer.control.should_log
        try:
            # A subclass's own `log` may flush its running means, as TRL's does.
            Trainer.log(self._trainer, metrics)
        finally:
            self._trainer.control.should_log = log_was_due


def _checkpoint_folder(args: Any, state: Any) -> Path:
    """Return the folder in which the trainer would save the current step."""
    return Path(args.output_dir, f"checkpoint-{state.global_step}")
