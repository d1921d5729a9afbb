"""Spare a model's last modules the positions whose logits nobody reads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.nn import Module


@contextmanager
def trimmed(wanted: Tensor, head: Module, last_mlp: Module | None) -> Iterator[None]:
    """Give the head and the last block's MLP only the `wanted` positions.

    `wanted` indexes the flattened [rows × width] positions, so the head's logits come as one row.
    Trimming the head's input, and not calling the head ourselves, keeps the
    model's own capping and scaling. With no `last_mlp`, only the head is trimmed.
    """
    input_shapes: list[torch.Size] = []  # [rows, width] of each input that was narrowed

    def narrow_input(_module: Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        hidden, *other_args = args
        input_shapes.append(hidden.shape[:2])
        kept = hidden.flatten(0, 1).index_select(0, wanted.to(hidden.device))
        return kept[None], *other_args

    def widen_output(_module: Module, _args: object, output: Tensor) -> Tensor:
        shape = input_shapes[-1]
        zeros = output.new_zeros(shape.numel(), output.shape[-1])
        widened = zeros.index_copy(0, wanted.to(zeros.device), output[0])
        return widened.unflatten(0, shape)

    with ExitStack() as hooks:
        hooks.enter_context(head.register_forward_pre_hook(narrow_input))
        if last_mlp is not None:
            hooks.enter_context(last_mlp.register_forward_pre_hook(narrow_input))
            hooks.enter_context(last_mlp.register_forward_hook(widen_output))
        yield
