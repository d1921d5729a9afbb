"""Focus inside transformers' Trainer: choose its batches, and read each example's loss as it trains."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sized
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from stagewise._errors import InputError
from stagewise._scoring.ranks import current
from stagewise._steering.focus import FocusSampler

IGNORED = -100


class TrainerFocus:
    """The Trainer's sampler. A row of a batch is told by its tokens, since batches do not carry their indices."""

    def __init__(self, trainer: Any, pad: int | None) -> None:
        data, args = trainer.train_dataset, trainer.args
        packed = getattr(args, "packing", False) or getattr(args, "padding_free", False)
        if packed or not (isinstance(data, Sized) and len(data) and "input_ids" in trainer.train_dataset[0]):
            raise InputError("steer='focus' needs a train_dataset with a length and input_ids, and no packing.")
        self._pad, self._indices = pad, defaultdict(list)
        for i in range(len(data)):
            self._indices[self._key(trainer.train_dataset[i]["input_ids"])].append(i)
        self._batch_size = min(len(data), args.train_batch_size * args.gradient_accumulation_steps * args.world_size)
        self.sampler = FocusSampler(len(data), self._batch_size, seed=args.seed)
        self._losses: dict[int, float] = {}
        self._model, self._compute_loss = trainer.model, trainer.compute_loss
        trainer._get_train_sampler = lambda *_, **__: self
        trainer.compute_loss = self._watched_loss

    def __len__(self) -> int:
        return len(self.sampler) * self._batch_size

    def __iter__(self) -> Iterator[int]:
        return (i for batch in self.sampler for i in batch)

    def _key(self, ids: Any) -> int:
        return hash(tuple(token for token in torch.as_tensor(ids).tolist() if token != self._pad))

    def _watched_loss(self, model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
        ids, labels = inputs.get("input_ids"), inputs.get("labels")
        if not model.training or ids is None or labels is None:
            return self._compute_loss(model, inputs, *more, **options)
        # Some trainers never build the logits, so they are made here from the last hidden states.
        hook = self._model.get_decoder().register_forward_hook(lambda _, __, output: self._read(ids, labels, output[0]))
        with hook:
            return self._compute_loss(model, inputs, *more, **options)

    @torch.no_grad()
    def _read(self, ids: torch.Tensor, labels: torch.Tensor, hidden: torch.Tensor) -> None:
        head = self._model.get_output_embeddings()
        for tokens, targets, states in zip(ids, labels[:, 1:], hidden[:, :-1], strict=True):
            trained = targets != IGNORED
            loss = cross_entropy(head(states[trained]).float(), targets[trained], reduction="sum").item()
            if not (indices := self._indices.get(self._key(tokens))):
                warnings.warn("stagewise: focus cannot tell some rows, as the collator changes them.", stacklevel=1)
            self._losses.update(dict.fromkeys(indices or (), loss))

    def end_step(self) -> None:
        losses = {i: loss for part in current().each(lambda: self._losses) for i, loss in part.items()}
        self.sampler.update(list(losses), list(losses.values()))
        self._losses = {}
