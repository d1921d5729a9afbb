"""Optimizer steps on the answers' tokens.

A step's batch and dropout depend only on the seed and the step's number. So the weights and the optimizer's
state are all that a resumed run needs to repeat an unbroken one.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy

from stagewise._errors import InputError
from stagewise._record.files import replacing
from stagewise._scoring.encode import Encoded
from stagewise._scoring.forward import Forward, NotFinite
from stagewise._scoring.models import Model
from stagewise._scoring.packing import Query, Tokens


@contextmanager
def _tied_rows(model: Model) -> Iterator[None]:
    """Add a tied embedding's gradient to a few rows of the head's, where autograd would fill a second matrix."""
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    weight = embedding.weight
    plain = type(embedding) is torch.nn.Embedding and embedding.padding_idx is None
    if not (plain and weight.requires_grad and getattr(head, "weight", None) is weight):
        yield
        return
    looked_up = []

    def detach(_: object, args: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        rows = output.detach().requires_grad_()
        looked_up.append((args[0], rows))
        return rows.clone()  # some models scale it in place

    with embedding.register_forward_hook(detach):
        yield
    for ids, rows in looked_up:
        if rows.grad is not None:
            # Summed by autograd's own kernel, so that repeated tokens add up in a fixed order on any device.
            used, each = ids.unique(return_inverse=True)
            embedding.weight.grad[used] += torch.ops.aten.embedding_dense_backward(
                rows.grad, each, len(used), -1, False
            )


def add_gradients(forward: Forward, examples: Sequence[tuple[Tokens, Tokens]]) -> torch.Tensor:
    """Backpropagate the mean loss over the target tokens of (context, target) pairs, and return it."""
    queries = [Query(context + target[:-1], len(target)) for context, target in examples]
    tokens = sum(query.reads for query in queries)
    total = torch.zeros((), device=forward.device)
    with _tied_rows(forward.model):
        for batch, logits in forward(queries):
            targets = torch.tensor([token for i in batch for token in examples[i][1]], device=logits.device)
            loss = cross_entropy(logits, targets, reduction="sum") / tokens
            loss.backward()
            total += loss.detach()
    return total


class Trainer:
    def __init__(
        self,
        forward: Forward,
        facts: Sequence[Encoded],
        end: int | None,
        lr: float,
        batch_size: int,
        seed: int,
    ) -> None:
        self.forward, self.model, self.seed = forward, forward.model, seed
        closing = () if end is None else (end,)
        self.examples = [(fact.context, answer + closing) for fact in facts for answer in fact.answers]
        self.batch_size = min(batch_size, len(self.examples))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=lr, weight_decay=0, fused=True)
        self._epoch, self._order = -1, np.arange(0)

    def _example(self, n: int) -> tuple[Tokens, Tokens]:
        """The n-th example of the endless stream of shuffled epochs."""
        epoch, place = divmod(n, len(self.examples))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.examples))
        return self.examples[self._order[place]]

    def step(self, step: int) -> float:
        """Take the step numbered `step`, counting from 1, and return its loss per token."""
        torch.manual_seed(int(np.random.default_rng([self.seed, 2, step]).integers(2**62)))
        self.model.train()
        batch = [self._example(n) for n in range((step - 1) * self.batch_size, step * self.batch_size)]
        loss = add_gradients(self.forward, batch)
        gradients = [weight.grad.flatten() for weight in self.model.parameters() if weight.grad is not None]
        norm = torch.stack([gradient @ gradient for gradient in gradients]).sum().sqrt()
        if not math.isfinite(loss + norm):
            raise NotFinite
        # Clips the norm to 1. The fused step divides by this as it goes, which saves a pass over the gradients.
        self.optimizer.grad_scale = norm.clamp(min=1)  # type: ignore[attr-defined]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def save(self, path: Path, step: int) -> None:
        tensors = {f"model/{name}": weight.detach() for name, weight in self.model.named_parameters()}
        for i, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{i}/{name}": value for name, value in state.items()}
        with replacing(path) as scratch:
            save_file({name: t.contiguous() for name, t in tensors.items()}, scratch, {"step": str(step)})

    def restore(self, path: Path) -> int:
        """Load a checkpoint, and return its step."""
        state: dict[int, dict[str, torch.Tensor]] = {}
        try:
            with safe_open(path, "pt") as file, torch.no_grad():
                for key in file.keys():  # noqa: SIM118 (it is not a dict)
                    owner, name = key.split("/", 1)
                    if owner == "model":
                        self.model.get_parameter(name).copy_(file.get_tensor(key))
                    else:
                        state.setdefault(int(owner), {})[name] = file.get_tensor(key).clone()
                step = int(file.metadata()["step"])
        except (SafetensorError, AttributeError, RuntimeError):
            raise InputError(f"{path} is damaged, or is another model's. Delete it to resume from step 0.") from None
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        return step
