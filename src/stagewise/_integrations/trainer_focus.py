"""Focus inside transformers' Trainer: choose its batches, and read each example's loss as it trains."""

import json
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sized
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
from stagewise._integrations.examples import IGNORED_LABEL
from stagewise._models.ranks import current
from stagewise._training.focus import FocusSampler

# The sampler's state, in a checkpoint's folder.
STATE_FILE = "stagewise_focus.json"

# What our loader takes over from the Trainer's own.
_LOADER_OPTIONS = (
    "collate_fn",
    "num_workers",
    "pin_memory",
    "persistent_workers",
    "prefetch_factor",
    "worker_init_fn",
    "multiprocessing_context",
)


class TrainerFocus:
    """The sampler of a Trainer under focus. Making one replaces the trainer's loader and wraps its loss.

    A row of a batch is told by its tokens, since batches do not carry their indices.
    """

    def __init__(self, trainer: Any, pad_token: int | None) -> None:
        _check_trainer(trainer)
        dataset = trainer.train_dataset
        args = trainer.args
        self._pad_token = pad_token
        self._indices_by_row: dict[Tokens, list[int]] = defaultdict(list)
        for index in range(len(dataset)):
            row = self._unpadded(dataset[index]["input_ids"])
            self._indices_by_row[row].append(index)
        self._telling_lengths = _telling_lengths(self._indices_by_row.keys())

        self._device_batch_size = args.train_batch_size
        examples_per_step = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self._batch_size = min(len(dataset), examples_per_step)
        self.sampler = FocusSampler(len(dataset), self._batch_size, seed=args.seed)
        self._step_losses: dict[int, float] = {}  # by the examples' indices

        self._model = trainer.model
        self._prepare = trainer.accelerator.prepare
        self._trainers_loader = trainer.get_train_dataloader
        self._trainers_loss = trainer.compute_loss
        trainer.get_train_dataloader = self._loader
        trainer.compute_loss = self._watched_loss

    def _loader(self) -> Any:
        """Return a loader like the Trainer's own, whose rows are drawn from here."""
        original = self._trainers_loader()
        options = {name: getattr(original, name) for name in _LOADER_OPTIONS}
        loader = DataLoader(original.dataset, self._device_batch_size, sampler=self, **options)
        return self._prepare(loader)

    def __len__(self) -> int:
        return len(self.sampler) * self._batch_size

    def __iter__(self) -> Iterator[int]:
        return (index for batch in self.sampler for index in batch)

    def _unpadded(self, tokens: Any) -> Tokens:
        return tuple(token for token in torch.as_tensor(tokens).tolist() if token != self._pad_token)

    def _watched_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the trainer's own loss, and note each row's loss from the same forward pass."""
        input_ids = inputs.get("input_ids")
        labels = inputs.get("labels")
        if not model.training or input_ids is None or labels is None:
            return self._trainers_loss(model, inputs, *args, **kwargs)
        hidden_states: list[Tensor] = []

        def keep_hidden_states(_module: object, _inputs: object, output: Any) -> None:
            hidden_states.append(output[0])

        def note_losses(_module: object, _inputs: object, output: Any) -> None:
            self._note_losses(input_ids, labels, getattr(output, "logits", None), hidden_states[-1])

        with (
            self._model.get_decoder().register_forward_hook(keep_hidden_states),
            self._model.register_forward_hook(note_losses),
        ):
            return self._trainers_loss(model, inputs, *args, **kwargs)

    @torch.no_grad()
    def _note_losses(self, input_ids: Tensor, labels: Tensor, logits: Tensor | None, hidden_states: Tensor) -> None:
        """Note the loss of each row of a batch, for every example that has the row's tokens."""
        for place, (tokens, targets) in enumerate(zip(input_ids, labels[:, 1:], strict=True)):
            row = self._unpadded(tokens)
            if row not in self._indices_by_row:
                warnings.warn("stagewise: focus cannot tell some rows, as the collator changes them.", stacklevel=1)
                continue
            counted = self._counted_targets(row, tokens, targets)
            if logits is None:
                # Some trainers never build the logits. These lack any capping or scaling of the model's own.
                head = self._model.get_output_embeddings()
                row_logits = head(hidden_states[place, :-1][counted])
            else:
                row_logits = logits[place, :-1][counted]
            loss = cross_entropy(row_logits.float(), targets[counted], reduction="sum").item()
            for index in self._indices_by_row[row]:
                self._step_losses[index] = loss

    def _counted_targets(self, row: Tokens, tokens: Tensor, targets: Tensor) -> Tensor:
        """Return a mask of the targets whose loss says how well a row is learned.

        Where the prompt is trained too, no model can tell which row is coming, so that loss never goes. There the
        tokens that it takes to tell the row are left out.
        """
        counted = targets != IGNORED_LABEL
        pad_token = -1 if self._pad_token is None else self._pad_token  # No token is -1.
        # The place of each target among the row's unpadded tokens, counted from 1.
        positions = (tokens != pad_token).cumsum(0)[1:]
        is_prompt_trained = counted[positions == 2].any()
        if is_prompt_trained:
            counted &= positions > self._telling_lengths[row]
        return counted

    def save(self, checkpoint: Path) -> None:
        """Write the sampler's state into a checkpoint's folder, if that exists."""
        if checkpoint.is_dir():
            write_json(checkpoint / STATE_FILE, self.sampler.state_dict())

    def restore(self, checkpoint: Path) -> None:
        """Read the sampler's state from a checkpoint's folder, if that holds one."""
        path = checkpoint / STATE_FILE
        if path.is_file():
            self.sampler.load_state_dict(json.loads(path.read_bytes()))

    def end_step(self) -> None:
        """Give the sampler the losses that all ranks noted in this step."""
        losses: dict[int, float] = {}
        for rank_losses in current().each(lambda: self._step_losses):
            losses.update(rank_losses)
        self.sampler.update(list(losses), list(losses.values()))
        self._step_losses = {}


def _check_trainer(trainer: Any) -> None:
    """Raise `InputError` if a trainer's data or devices rule focus out."""
    args = trainer.args
    # Only TRL's arguments have these options.
    is_packed = getattr(args, "packing", False) or getattr(args, "padding_free", False)
    if is_packed or not _has_tokenized_rows(trainer.train_dataset):
        raise InputError("steer='focus' needs a train_dataset with a length and input_ids, and no packing.")
    if args.n_gpu > 1:
        raise InputError("steer='focus' needs one process for each GPU. Start it with torchrun.")


def _has_tokenized_rows(dataset: Any) -> bool:
    has_rows = isinstance(dataset, Sized) and len(dataset) > 0
    return has_rows and "input_ids" in dataset[0]


def _telling_lengths(rows: Collection[Tokens]) -> dict[Tokens, int]:
    """Return how many of each row's first tokens it takes to tell it from every other row."""
    lengths = dict.fromkeys(rows, 0)
    # In sorted order, a row shares its longest opening with one of its neighbours.
    for row, next_row in pairwise(sorted(rows)):
        length = shared_length(row, next_row) + 1
        lengths[row] = max(lengths[row], length)
        lengths[next_row] = max(lengths[next_row], length)
    return lengths
