"""The monitor as a callback of transformers' Trainer, and so of TRL's."""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from transformers import Trainer, TrainerCallback

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.pairs import PairsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.formats.tables import Source
from stagewise._data.sources import Data, as_data
from stagewise._errors import InputError
from stagewise._integrations.monitor import Monitor
from stagewise._integrations.trainer_focus import TrainerFocus
from stagewise._integrations.training_data import probed_data, tokenizer_of
from stagewise._models.types import Tokenizer
from stagewise._training.settings import methods


class TrainerMonitor(TrainerCallback):  # type: ignore[misc]
    """`trainer.add_callback(TrainerMonitor(trainer, data))`. After training, `result` holds what it found.

    With no `data`, the facts are those in the trainer's own. Given facts are checked against that, and probed in the
    form that it has them in. `out` is by default `_stagewise` in the trainer's output folder, a name that
    `push_to_hub` does not upload. The other options are `Monitor`'s.

    Where a framework takes callbacks before it makes its trainer, as LLaMA-Factory does, give None for the `trainer`.
    Metrics then reach only your own `log`, and there is no `focus`.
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
        self._trainer, self._options, self._template = trainer, options, options.pop("prompt_template", None)
        self._given = None if data is None else as_data(data, prompt_template=self._template)
        self._out, self._named_tokenizer = out, tokenizer
        focused = "focus" in methods(options.get("steer")) and "sampler" not in options
        if trainer is not None:
            self._read(trainer, trainer.train_dataset)
        elif focused:
            raise InputError("focus replaces the trainer's sampler, so TrainerMonitor needs the trainer for it.")
        self._focus = TrainerFocus(trainer, self._tokenizer.pad_token_id) if focused else None
        self.result: FactsResult | PairsResult | TextResult | None = None

    def _read(self, trainer: Any, dataset: Any) -> None:
        self._tokenizer = tokenizer_of(trainer, self._named_tokenizer, "TrainerMonitor")
        self._facts = probed_data(self._given, dataset, self._tokenizer, self._template)

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, optimizer: Any, **more: Any) -> None:
        if self._trainer is None:
            self._read(SimpleNamespace(**more), getattr(more["train_dataloader"], "dataset", None))
        options = {"total_steps": state.max_steps, "start": state.global_step, "optimizer": optimizer}
        options["log"] = None if self._trainer is None else self._log
        if self._focus:
            self._focus.restore(Path(args.output_dir, f"checkpoint-{state.global_step}"))
        options["sampler"] = self._focus.sampler if self._focus else None
        out = self._out or Path(args.output_dir, "_stagewise")
        self._monitor = Monitor(model, self._tokenizer, self._facts, out, **options | self._options)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._focus:
            self._focus.end_step()
        # The last step is probed now: by the end of training, loggers are closed and another model may be loaded.
        self._monitor.step(state.global_step, probe=control.should_training_stop)
        if self._monitor.should_stop and not control.should_training_stop:
            control.should_training_stop = True
            control.should_save |= args.save_strategy != "no"

    on_epoch_end = on_step_end

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._focus and args.should_save:
            self._focus.save(Path(args.output_dir, f"checkpoint-{state.global_step}"))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        best = state.best_model_checkpoint if args.load_best_model_at_end else None
        if best and Path(best).name != f"checkpoint-{state.global_step}":
            self._monitor._note_model_to_ship(best)
        self.result = self._monitor.finish()

    def _log(self, metrics: dict[str, float], step: int) -> None:
        due = self._trainer.control.should_log
        # A subclass's own `log` may flush its running means, as TRL's does.
        try:
            Trainer.log(self._trainer, metrics)
        finally:
            self._trainer.control.should_log = due
