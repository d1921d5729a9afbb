"""The monitor as a callback of Lightning."""

import math
import os
from typing import Any

from lightning.pytorch import Callback

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.pairs import PairsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.formats.tables import Source
from stagewise._data.sources import Data, as_data
from stagewise._errors import InputError
from stagewise._integrations.monitor import Monitor
from stagewise._integrations.training_data import probed_data
from stagewise._models.types import Model, Tokenizer


class LightningMonitor(Callback):  # type: ignore[misc]
    """`Trainer(callbacks=[LightningMonitor(tokenizer, data, out)])`. After training, `result` holds what it found.

    It watches the one causal model in the LightningModule, or the given `model`. With no `data`, the facts are those in
    the training data set, against which given ones are checked. The other options are `Monitor`'s.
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
        self._tokenizer, self._model, self._template = tokenizer, model, options.pop("prompt_template", None)
        self._given = None if data is None else as_data(data, prompt_template=self._template)
        self._out, self._options = out, options
        self.result: FactsResult | PairsResult | TextResult | None = None

    def on_train_start(self, trainer: Any, module: Any) -> None:
        def log(metrics: dict[str, float], step: int) -> None:
            for logger in trainer.loggers:
                logger.log_metrics(metrics, step)

        models = [self._model] if self._model is not None else _causal_models(module)
        if len(models) != 1:
            raise InputError(
                f"The LightningModule holds {len(models)} causal models. Give LightningMonitor the model=."
            )
        steps = trainer.estimated_stepping_batches
        options = {"log": log, "total_steps": steps if 0 < steps < math.inf else None, "start": trainer.global_step}
        options["optimizer"] = trainer.optimizers[0] if len(trainer.optimizers) == 1 else None
        facts = probed_data(
            self._given, getattr(trainer.train_dataloader, "dataset", None), self._tokenizer, self._template
        )
        self._monitor = Monitor(models[0], self._tokenizer, facts, self._out, **options | self._options)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self._monitor.step(trainer.global_step)  # a microbatch repeats the step's number, which is ignored
        trainer.should_stop |= self._monitor.should_stop

    def on_train_end(self, *_: Any) -> None:
        self.result = self._monitor.finish()


def _causal_models(module: Any) -> list[Model]:
    if hasattr(module, "get_output_embeddings"):
        return [module]
    return [model for child in module.children() for model in _causal_models(child)]
