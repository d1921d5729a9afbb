"""The gradient of the loss on a batch's answers, on the packed path, in one process or several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from stagewise._engine.forward import Forward
from stagewise._engine.packing import Query, Tokens
from stagewise._models.ranks import ALONE, Ranks
from stagewise._models.types import Model

Example = tuple[Tokens, Tokens]  # a context, and the target that follows it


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

    def from_copy(_: object, args: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        used, each = args[0].unique(return_inverse=True)
        looked_up.append((used, rows := weight.detach()[used].requires_grad_()))
        return torch.nn.functional.embedding(each, rows)

    with embedding.register_forward_hook(from_copy):
        yield
    for used, rows in looked_up:
        if rows.grad is not None and weight.grad is not None:
            weight.grad[used] += rows.grad


def add_gradients(
    forward: Forward,
    examples: Sequence[Example],
    accumulate: int = 1,
    mixed_precision: bool = False,
    ranks: Ranks = ALONE,
    wrapper: torch.nn.parallel.DistributedDataParallel | None = None,
) -> torch.Tensor:
    """Backpropagate the mean loss over all the target tokens, and return each example's summed loss.

    Each rank takes its share of the examples in `accumulate` parts, through DDP's `wrapper` if there is one.
    """
    queries = [Query(context + target[:-1], len(target)) for context, target in examples]
    tokens = sum(query.reads for query in queries)
    passes: list[list[list[int]]] = [[] for _ in range(ranks.size)]
    for n, part in enumerate(np.array_split(np.arange(len(queries)), ranks.size * min(accumulate, len(queries)))):
        passes[n % ranks.size] += [part[batch].tolist() for batch, _ in forward.plan([queries[i] for i in part])]
    own, most = passes[ranks.rank], max(map(len, passes))
    losses = torch.zeros(len(examples), device=forward.device)
    with _tied_rows(forward.model) if ranks == ALONE else nullcontext():
        for n in range(most):
            # All ranks must make equally many passes, so one that has run out makes some of no weight.
            chosen, weight = (own[n], 1 / tokens) if n < len(own) else ([0], 0)
            with wrapper.no_sync() if wrapper is not None and n + 1 < most else nullcontext():
                with torch.autocast(forward.device.type, torch.bfloat16, enabled=mixed_precision):
                    ((batch, logits),) = forward([queries[i] for i in chosen], wrapper)
                pairs = [(chosen[i], token) for i in batch for token in examples[chosen[i]][1]]
                owners, targets = torch.tensor(pairs, device=logits.device).T
                each = cross_entropy(logits, targets, reduction="none")
                (each.sum() * weight * ranks.size).backward()  # the ranks' gradients are averaged
            losses.index_add_(0, owners, each.detach() * bool(weight))
    if ranks != ALONE:
        torch.distributed.all_reduce(losses)
    return losses
