"""Steps that change a layer's output for the taught texts, and as little as they can for ordinary text.

A linear layer's gradient is multiplied by the inverse second moment of that layer's inputs on ordinary text. Of all
changes that lower the loss equally, this is the one that moves the layer's output on such text least. ROME and MEMIT
(Meng et al. 2022, 2023) edit a model in one solve by the same statistic.

The directions of the layer's output are then given equal sizes, as in Shampoo (Gupta et al. 2018). Otherwise the few
that all facts share, which are their form, take nearly the whole step.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from stagewise._engine.forward import Forward
from stagewise._engine.packing import Query, Tokens
from stagewise._errors import InputError
from stagewise._models.types import Model

# The blocks that are trained: at most so many, between these shares of the model's depth.
MOST, FIRST, LAST = 8, 0.3, 0.9
RIDGE = 0.05  # times an input's median square
MEMORY = 0.8  # of the gradient's running moment
FLOOR = 0.02  # of the mean square: a direction of the output with less than this is not raised to the others' size


def widths(module: Module) -> tuple[int, int] | None:
    """A linear layer's input and output. GPT-2's Conv1D stores its weight transposed."""
    if isinstance(module, torch.nn.Linear):
        return module.in_features, module.out_features
    return (module.nx, module.nf) if type(module).__name__ == "Conv1D" else None  # type: ignore[return-value]


def taught_layers(model: Model) -> list[str]:
    """The name of the last projection, which is the MLP's, in some middle blocks."""
    hidden, last = model.get_input_embeddings().weight.shape[1], dict[int, str]()
    for name, module in model.named_modules():
        numbers, (inputs, outputs) = [part for part in name.split(".") if part.isdecimal()], widths(module) or (0, 0)
        if len(numbers) == 1 and inputs >= outputs == hidden:
            last[int(numbers[0])] = name
    if not (names := list(last.values())):
        raise InputError("`teach` finds no linear layer that ends a block of this model. Use `run` for it.")
    depths = torch.linspace(FIRST, LAST, MOST) * len(names)
    return [names[n] for n in sorted(set(depths.int().tolist()) - {0, len(names) - 1}) or [0]]


class Usual(NamedTuple):
    """A layer on ordinary text: the `inverse` of its inputs' second moment, and the `size` of what it adds to.

    That is the residual stream, a sum of one such output for each block. It is put at the output's median size times
    the root of their number.
    """

    inverse: Tensor
    size: Tensor


def usual_activity(forward: Forward, layers: Sequence[Module], texts: Sequence[Tokens]) -> list[Usual]:
    moments: list[Any] = [0] * len(layers)
    sizes: list[list[Tensor]] = [[] for _ in layers]
    seen = [0] * len(layers)

    def watch(n: int, _: object, args: tuple[Tensor, ...], output: Tensor) -> None:
        inputs = args[0].flatten(0, -2).float()
        with torch.autocast(inputs.device.type, enabled=False):
            moments[n] += inputs.T @ inputs
        seen[n] += len(inputs)
        sizes[n].append(output.float().abs().median())

    with ExitStack() as hooks:
        for n, layer in enumerate(layers):
            hooks.enter_context(layer.register_forward_hook(partial(watch, n)))
        for _ in forward([Query(text, 1) for text in texts]):
            pass
    root = forward.model.config.get_text_config().num_hidden_layers ** 0.5
    return [
        Usual(_inverse(m / n), root * torch.stack(s).median()) for m, n, s in zip(moments, seen, sizes, strict=True)
    ]


def _solvable(matrix: Tensor) -> Tensor:
    """Apple's GPUs lack the decompositions."""
    return matrix.cpu() if matrix.is_mps else matrix


def _inverse(moment: Tensor) -> Tensor:
    """The floor keeps it invertible in float32, where a few inputs are thousands of times the size of the others."""
    squares = moment.diagonal()
    squares += 1e-4 * squares + (RIDGE * squares.median()).clamp(min=1e-3 * RIDGE * squares.mean())
    return torch.cholesky_inverse(torch.linalg.cholesky(_solvable(moment))).to(moment.device).contiguous()


class Whitened(torch.optim.Optimizer):
    """A step moves each layer's output on ordinary text by about `lr` times the residual stream's size."""

    def __init__(self, layers: Iterable[Module], usual: Sequence[Usual], lr: float, mixed_precision: bool) -> None:
        self.layers, self.usual, self.mixed_precision = list(layers), usual, mixed_precision
        super().__init__([layer.get_parameter("weight") for layer in self.layers], {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for layer, weight, usual in zip(self.layers, group["params"], self.usual, strict=True):
            linear, state = isinstance(layer, torch.nn.Linear), self.state[weight]
            gradient = weight.grad if linear else weight.grad.T
            with torch.autocast(weight.device.type, torch.bfloat16, enabled=self.mixed_precision):
                change = (gradient @ usual.inverse).float()
            state["moment"] = MEMORY * state.get("moment", 0) + (1 - MEMORY) * change @ gradient.T
            state["share"] = MEMORY * state.get("share", change.new_zeros(())) + (1 - MEMORY)
            parts = torch.linalg.eigh(_solvable(state["moment"] / state["share"]))
            squares, directions = (part.to(change.device) for part in parts)
            squares = squares.clamp(min=0)
            scales = (squares + FLOOR * squares.mean() + 1e-30).rsqrt()
            scales *= group["lr"] * usual.size / ((scales**2 * squares).mean().sqrt() + 1e-12)
            change = (directions * scales) @ directions.T @ change
            weight -= change if linear else change.T
