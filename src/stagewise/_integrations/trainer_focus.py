"""Focus inside transformers' Trainer: choose its batches, and read each example's loss as it trains."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sized
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from stagewise._engine.packing import Tokens, shared_length
from stagewise._errors import InputError
from stagewise._files import write_json
from stagewise._models.ranks import current
from stagewise._training.focus import FocusSampler

IGNORED = -100
STATE = "stagewise_focus.json"


class TrainerFocus:
    """The Trainer's sampler. A row of a batch is told by its tokens, since batches do not carry their indices."""

    def __init__(self, trainer: Any, pad: int | None) -> None:
        data, args = trainer.train_dataset, trainer.args
        packed = getattr(args, "packing", False) or getattr(args, "padding_free", False)
        if packed or not (isinstance(data, Sized) and len(data) and "input_ids" in trainer.train_dataset[0]):
            raise InputError("steer='focus' needs a train_dataset with a length and input_ids, and no packing.")
        if args.n_gpu > 1:
            raise InputError("steer='focus' needs one process for each GPU. Start it with torchrun.")
        self._pad = pad
        self._indices: dict[Tokens, list[int]] = defaultdict(list)
        for i in range(len(data)):
            self._indices[self._key(trainer.train_dataset[i]["input_ids"])].append(i)
        # How many of a row's tokens it takes to tell it from every other.
        self._opening = dict.fromkeys(self._indices, 0)
        for a, b in pairwise(sorted(self._indices)):
            for row in (a, b):
                self._opening[row] = max(self._opening[row], shared_length(a, b) + 1)
        self._batch_size = min(len(data), args.train_batch_size * args.gradient_accumulation_steps * args.world_size)
        self.sampler = FocusSampler(len(data), self._batch_size, seed=args.seed)
        self._losses: dict[int, float] = {}
        self._model, self._compute_loss = trainer.model, trainer.compute_loss
        self._usual_loader, self._prepare = trainer.get_train_dataloader, trainer.accelerator.prepare
        self._device_batch, trainer.get_train_dataloader = args.train_batch_size, self._loader
        trainer.compute_loss = self._watched_loss

    def _loader(self) -> Any:
        """The Trainer's own loader, with its rows drawn from here."""
        usual = self._usual_loader()
        names = ("collate_fn", "num_workers", "pin_memory", "persistent_workers", "prefetch_factor", "worker_init_fn")
        options = {name: getattr(usual, name) for name in (*names, "multiprocessing_context")}
        return self._prepare(DataLoader(usual.dataset, self._device_batch, sampler=self, **options))

    def __len__(self) -> int:
        return len(self.sampler) * self._batch_size

    def __iter__(self) -> Iterator[int]:
        return (i for batch in self.sampler for i in batch)

    def _key(self, ids: Any) -> Tokens:
        return tuple(token for token in torch.as_tensor(ids).tolist() if token != self._pad)

    def _watched_loss(self, model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
        ids, labels = inputs.get("input_ids"), inputs.get("labels")
        if not model.training or ids is None or labels is None:
            return self._compute_loss(model, inputs, *more, **options)
        hidden: list[Tensor] = []

        def read(_: object, args: object, output: Any) -> None:
            self._read(ids, labels, getattr(output, "logits", None), hidden[-1])

        with (
            self._model.get_decoder().register_forward_hook(lambda _, args, output: hidden.append(output[0])),
            self._model.register_forward_hook(read),
        ):
            return self._compute_loss(model, inputs, *more, **options)

    @torch.no_grad()
    def _read(self, ids: Tensor, labels: Tensor, logits: Tensor | None, hidden: Tensor) -> None:
        for n, (tokens, targets) in enumerate(zip(ids, labels[:, 1:], strict=True)):
            if (key := self._key(tokens)) not in self._indices:
                warnings.warn("stagewise: focus cannot tell some rows, as the collator changes them.", stacklevel=1)
                continue
            counted = targets != IGNORED
            seen = (tokens != (-1 if self._pad is None else self._pad)).cumsum(0)[1:]
            # Where the prompt is trained too, no model can tell which row is coming, so that loss never goes.
            if counted[seen == 2].any():
                counted &= seen > self._opening[key]
            # Some trainers never build the logits. These lack any capping or scaling of the model's own.
            own = (
                self._model.get_output_embeddings()(hidden[n, :-1][counted])
                if logits is None
                else logits[n, :-1][counted]
            )
            loss = cross_entropy(own.float(), targets[counted], reduction="sum").item()
            self._losses.update(dict.fromkeys(self._indices[key], loss))

    def save(self, checkpoint: Path) -> None:
        if checkpoint.is_dir():
            write_json(checkpoint / STATE, self.sampler.state_dict())

    def restore(self, checkpoint: Path) -> None:
        if (checkpoint / STATE).is_file():
            self.sampler.load_state_dict(json.loads((checkpoint / STATE).read_bytes()))

    def end_step(self) -> None:
        losses = {i: loss for part in current().each(lambda: self._losses) for i, loss in part.items()}
        self.sampler.update(list(losses), list(losses.values()))
        self._losses = {}
