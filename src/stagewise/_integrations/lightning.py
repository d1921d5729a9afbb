"""The monitor as a callback of Lightning."""

import math
import os
from functools import partial
from typing import Any

from lightning.pytorch import Callback

from stagewise._data.formats.tables import Source
from stagewise._data.sources import Data, as_data
from stagewise._errors import InputError
from stagewise._integrations.monitor import Monitor, MonitorResult
from stagewise._integrations.training_data import probed_data
from stagewise._models.borrowing import offers_method
from stagewise._models.types import Model, Tokenizer


class LightningMonitor(Callback):  # type: ignore[misc]
    """A callback that probes the model while Lightning trains it.

    Add it with `Trainer(callbacks=[LightningMonitor(tokenizer, data, out)])`.

    Args:
        tokenizer: The model's tokenizer.
        data: The facts to probe, which are checked against the training data set. By default they are the facts in
            that data set. Minimal pairs also do, or running text that is not trained on.
        out: The run folder, as for `Monitor`.
        model: The model to watch. By default it is the one causal model in the LightningModule.
        **options: Further options of `Monitor`.

    Attributes:
        result: What the monitor found, once training has ended.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        data: Source | Data | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        model: Model | None = None,
        **options: Any,
    ) -> None:
        self._tokenizer = tokenizer
        self._model = model
        self._out = out
        self._prompt_template = options.pop("prompt_template", None)
        self._user_options = options
        self._user_data = None if data is None else as_data(data, prompt_template=self._prompt_template)
        self.result: MonitorResult | None = None

    def on_train_start(self, trainer: Any, module: Any) -> None:
        """Start the monitor, which probes the model before its first step."""
        model = _only_causal_model(module) if self._model is None else self._model
        total_steps = trainer.estimated_stepping_batches
        trainer_options = {
            "log": partial(_log_metrics, trainer),
            "total_steps": total_steps if 0 < total_steps < math.inf else None,
            "start": trainer.global_step,
            "optimizer": trainer.optimizers[0] if len(trainer.optimizers) == 1 else None,
        }
        options = trainer_options | self._user_options
        dataset = getattr(trainer.train_dataloader, "dataset", None)
        data = probed_data(self._user_data, dataset, self._tokenizer, self._prompt_template)
        self._monitor = Monitor(model, self._tokenizer, data, self._out, **options)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        """Tell the monitor the step, and stop the trainer if steering has decided to."""
        # A microbatch repeats the step's number, which is ignored.
        self._monitor.step(trainer.global_step)
        if self._monitor.should_stop:
            trainer.should_stop = True

    def on_train_end(self, *_: Any) -> None:
        """Probe the last step, write the report and set `result`."""
        self.result = self._monitor.finish()


def _log_metrics(trainer: Any, metrics: dict[str, float], step: int) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(metrics, step)


def _only_causal_model(module: Any) -> Model:
    """Return the causal model in a LightningModule, or raise `InputError` if it does not hold exactly one."""
    models = _causal_models(module)
    if len(models) != 1:
        raise InputError(f"The LightningModule holds {len(models)} causal models. Give LightningMonitor the model=.")
    return models[0]


def _causal_models(module: Any) -> list[Model]:
    """Return the outermost causal models in a module, which may be one itself."""
    if offers_method(module, "get_output_embeddings"):
        return [module]
    return [model for child in module.children() for model in _causal_models(child)]
