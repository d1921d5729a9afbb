"""The gradient of the loss on a batch's answers, on the packed path, in one process or several."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from stagewise._engine.forward import Forward
from stagewise._engine.packing import Query, Tokens
from stagewise._models.ranks import ALONE, Ranks
from stagewise._models.types import Model

Example = tuple[Tokens, Tokens]  # a context, and the target that follows it


class _Pass(NamedTuple):
    """One forward and backward pass, over the examples at these `indices` of a batch.

    Padding is a pass that counts for nothing. All ranks must make equally many passes, so one that has run out of
    examples makes some of these.
    """

    indices: list[int]
    is_padding: bool = False


def add_gradients(
    forward: Forward,
    examples: Sequence[Example],
    accumulate: int = 1,
    mixed_precision: bool = False,
    ranks: Ranks = ALONE,
    wrapper: DistributedDataParallel | None = None,
) -> torch.Tensor:
    """Backpropagate the mean loss over all the target tokens, and return each example's summed loss.

    Each rank takes its share of the examples in `accumulate` parts, through DDP's `wrapper` if there is one.
    """
    queries = [Query(context + target[:-1], len(target)) for context, target in examples]
    target_tokens = sum(query.reads for query in queries)
    passes = _plan_passes(forward, queries, accumulate, ranks)
    example_losses = torch.zeros(len(examples), device=forward.device)
    with _sparse_tied_gradient(forward.model) if ranks == ALONE else nullcontext():
        for number, (indices, is_padding) in enumerate(passes, start=1):
            weight = 0 if is_padding else 1 / target_tokens
            with _sync_only_if_last(wrapper, is_last=number == len(passes)):
                with torch.autocast(forward.device.type, torch.bfloat16, enabled=mixed_precision):
                    ((order, logits),) = forward([queries[index] for index in indices], wrapper)
                packed_indices = [indices[position] for position in order]
                owners, targets = _owners_and_targets(examples, packed_indices, logits.device)
                token_losses = cross_entropy(logits, targets, reduction="none")
                # The ranks' gradients are averaged, and multiplying by their number makes that a sum.
                (token_losses.sum() * weight * ranks.size).backward()
            if not is_padding:
                example_losses.index_add_(0, owners, token_losses.detach())
    if ranks != ALONE:
        torch.distributed.all_reduce(example_losses)
    return example_losses


def _plan_passes(forward: Forward, queries: list[Query], accumulate: int, ranks: Ranks) -> list[_Pass]:
    """Return this rank's passes. The batch's parts are dealt to the ranks in turn, and each takes one pass or more."""
    part_count = ranks.size * min(accumulate, len(queries))
    parts = np.array_split(np.arange(len(queries)), part_count)
    passes_by_rank: list[list[_Pass]] = [[] for _ in range(ranks.size)]
    for number, part in enumerate(parts):
        rank = number % ranks.size
        for positions, _ in forward.plan([queries[index] for index in part]):
            passes_by_rank[rank].append(_Pass(part[positions].tolist()))

    passes = passes_by_rank[ranks.rank]
    most_passes = max(len(rank_passes) for rank_passes in passes_by_rank)
    while len(passes) < most_passes:
        passes.append(_Pass([0], is_padding=True))
    return passes


def _sync_only_if_last(wrapper: DistributedDataParallel | None, *, is_last: bool) -> AbstractContextManager[None]:
    """Return a context that keeps DDP from averaging the ranks' gradients before a batch's last pass."""
    if wrapper is None or is_last:
        return nullcontext()
    return wrapper.no_sync()


def _owners_and_targets(
    examples: Sequence[Example], indices: list[int], device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the index of the example that each target token of these examples belongs to, and those tokens."""
    owners: list[int] = []
    targets: list[int] = []
    for index in indices:
        _, target = examples[index]
        owners += [index] * len(target)
        targets += target
    both = torch.tensor([owners, targets], device=device)
    return both[0], both[1]


@contextmanager
def _sparse_tied_gradient(model: Model) -> Iterator[None]:
    """Add a tied embedding's gradient to a few rows of the head's, where autograd would fill a second matrix."""
    if not _trains_tied_plain_embedding(model):
        yield
        return
    embedding = model.get_input_embeddings()
    weight = embedding.weight
    copies = []

    def look_up_in_copy(_module: object, args: tuple[torch.Tensor], _output: torch.Tensor) -> torch.Tensor:
        """Embed the tokens from a copy of only the rows that they use, which then gathers their gradient."""
        used_tokens, row_of_token = args[0].unique(return_inverse=True)
        rows = weight.detach()[used_tokens].requires_grad_()
        copies.append((used_tokens, rows))
        return torch.nn.functional.embedding(row_of_token, rows)

    with embedding.register_forward_hook(look_up_in_copy):
        yield
    for used_tokens, rows in copies:
        if rows.grad is not None and weight.grad is not None:
            weight.grad[used_tokens] += rows.grad


def _trains_tied_plain_embedding(model: Model) -> bool:
    """Return whether the embedding is trained, shares its weight with the head, and does nothing but look rows up."""
    embedding = model.get_input_embeddings()
    head = model.get_output_embeddings()
    is_plain = type(embedding) is torch.nn.Embedding and embedding.padding_idx is None
    is_tied = getattr(head, "weight", None) is embedding.weight
    return is_plain and is_tied and embedding.weight.requires_grad
