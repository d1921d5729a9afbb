"""Steps that change a layer's output for the taught texts, and as little as they can for ordinary text.

A linear layer's gradient is multiplied by the inverse second moment of that layer's inputs on ordinary text. Of all
changes that lower the loss equally, this is the one that moves the layer's output on such text least. ROME and MEMIT
(Meng et al. 2022, 2023) edit a model in one solve by the same statistic.

The directions of the layer's output are then given equal sizes, as in Shampoo (Gupta et al. 2018). Otherwise the few
that all facts share, which are their form, take nearly the whole step.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from stagewise._engine.forward import Forward
from stagewise._engine.packing import Query, Tokens
from stagewise._errors import InputError
from stagewise._models.types import Model

# The blocks that are trained: at most so many, between these shares of the model's depth.
MOST_BLOCKS = 8
FIRST_DEPTH = 0.3
LAST_DEPTH = 0.9
LEAST_MLP_SHARE = 0.25  # of the blocks. In a hybrid, many have no MLP.
_MLP_OUTPUT = re.compile(r"(?:down_proj|dense_4h_to_h|fc2|fc_out|w2|output_linear|(?:mlp|ffn)\.c_proj)$")
_OTHER_TOWER = re.compile(r"vis(?:ion|ual)|audio")

# A layer with more inputs is whitened in parts, so that the statistics of a 7B model take 2 GB and not 11.
WIDEST_PART = 4096

# What is added to the diagonal of the inputs' second moment, whose entries are the inputs' mean squares.
RIDGE = 0.6  # times the median entry
LEAST_MEDIAN = 1e-3  # times the mean entry: a smaller median counts as this much
RELATIVE_RIDGE = 1e-4  # times the entry itself

MOMENT_DECAY = 0.8  # of the gradient's running moment
FLOOR = 0.02  # of the mean square: a direction of the output with less than this is not raised to the others' size


class Widths(NamedTuple):
    """The numbers of a linear layer's inputs and outputs."""

    inputs: int
    outputs: int


def widths(module: Module) -> Widths:
    """Return a linear layer's widths, or zeros for any other module.

    GPT-2's Conv1D is a linear layer that stores its weight transposed.
    """
    if isinstance(module, torch.nn.Linear):
        return Widths(module.in_features, module.out_features)
    if type(module).__name__ == "Conv1D":
        return Widths(module.nx, module.nf)  # type: ignore[arg-type]
    return Widths(0, 0)


def taught_layers(model: Model) -> list[str]:
    """Return the name of the last projection of the MLP, in each of some middle blocks.

    Of a mixture of experts, that is the MLP which every token passes through, if it has one.
    """
    names = _mlp_outputs(model)
    block_count = model.config.get_text_config().num_hidden_layers
    if len(names) < LEAST_MLP_SHARE * block_count:
        raise InputError(
            "`teach` trains the MLPs that every token passes through, and this model has too few, as a mixture of "
            "experts with no shared expert does. Tune it with `stagewise run --lora`, or teach a dense model."
        )
    depths = torch.linspace(FIRST_DEPTH, LAST_DEPTH, MOST_BLOCKS) * len(names)
    middle_blocks = set(depths.int().tolist()) - {0, len(names) - 1}
    if not middle_blocks:
        return names[:1]
    return [names[block] for block in sorted(middle_blocks)]


def _mlp_outputs(model: Model) -> list[str]:
    """Return the name of each block's linear layer that maps a dense MLP back to the residual stream."""
    hidden_size = model.config.get_text_config().hidden_size
    name_by_block = {}
    for name, module in model.named_modules():
        numbers = [int(part) for part in name.split(".") if part.isdecimal()]
        is_text = not _OTHER_TOWER.search(name)
        if len(numbers) == 1 and is_text and _MLP_OUTPUT.search(name) and widths(module).outputs == hidden_size:
            name_by_block[numbers[0]] = name
    return list(name_by_block.values())


class LayerStatistics(NamedTuple):
    """What a whitened step needs to know of a layer on ordinary text.

    Attributes:
        inverse_moments: The inverse of the second moment of each of the layer's `input_parts`.
        stream_size: The size of the residual stream that the layer adds to. That is a sum of one such output for each
            block, so it is put at the output's median size times the root of their number.
    """

    inverse_moments: list[Tensor]
    stream_size: Tensor


def input_parts(inputs: Tensor) -> tuple[Tensor, ...]:
    """Split a layer's inputs, along the last axis, into equal parts that are whitened apart. Most layers have one."""
    return inputs.chunk(math.ceil(inputs.shape[-1] / WIDEST_PART), dim=-1)


class _ActivityHook:
    """A forward hook that sums the outer products of a layer's inputs, and keeps its output's size in each pass."""

    def __init__(self) -> None:
        self.outer_products: list[Tensor] = []
        self.token_count = 0
        self.output_sizes: list[Tensor] = []

    def __call__(self, _layer: Module, args: tuple[Tensor, ...], output: Tensor) -> None:
        inputs = args[0].flatten(0, -2).float()
        parts = input_parts(inputs)
        if not self.outer_products:
            self.outer_products = [part.new_zeros(part.shape[1], part.shape[1]) for part in parts]
        with torch.autocast(inputs.device.type, enabled=False):
            for total, part in zip(self.outer_products, parts, strict=True):
                total.addmm_(part.T, part)
        self.token_count += len(inputs)
        self.output_sizes.append(output.float().abs().median())

    def statistics(self, block_count: int) -> LayerStatistics:
        """Return the statistics of all passes, for a model of `block_count` blocks. They take the sums' memory."""
        for total in self.outer_products:
            total.copy_(_regularised_inverse(total.div_(self.token_count)))
        stream_size = block_count**0.5 * torch.stack(self.output_sizes).median()
        return LayerStatistics(self.outer_products, stream_size)


def layer_statistics(forward: Forward, layers: Sequence[Module], texts: Sequence[Tokens]) -> list[LayerStatistics]:
    """Run the model on the texts, and return each layer's statistics."""
    hooks = [_ActivityHook() for _ in layers]
    with ExitStack() as registered:
        for layer, hook in zip(layers, hooks, strict=True):
            registered.enter_context(layer.register_forward_hook(hook))
        for _ in forward([Query(text, 1) for text in texts]):
            pass
    block_count = forward.model.config.get_text_config().num_hidden_layers
    return [hook.statistics(block_count) for hook in hooks]


def _decomposable(matrix: Tensor) -> Tensor:
    """Return the matrix on a device that can decompose it, which Apple's GPUs cannot."""
    return matrix.cpu() if matrix.is_mps else matrix


def _regularised_inverse(moment: Tensor) -> Tensor:
    """Add a ridge to a second moment, in place, and return its inverse.

    The ridge's floor keeps it invertible in float32, where a few inputs are thousands of times the size of the others.
    """
    diagonal = moment.diagonal()
    least_ridge = LEAST_MEDIAN * RIDGE * diagonal.mean()
    ridge = (RIDGE * diagonal.median()).clamp(min=least_ridge)
    diagonal += RELATIVE_RIDGE * diagonal + ridge
    factor = torch.linalg.cholesky(_decomposable(moment))
    return torch.cholesky_inverse(factor)


class Whitened(torch.optim.Optimizer):
    """An optimizer that moves each layer's output on ordinary text by about `lr` times the residual stream's size."""

    def __init__(
        self, layers: Iterable[Module], statistics: Sequence[LayerStatistics], lr: float, mixed_precision: bool
    ) -> None:
        self.layers = list(layers)
        self.statistics = statistics
        self.mixed_precision = mixed_precision
        super().__init__([layer.get_parameter("weight") for layer in self.layers], {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move each layer's weight against its whitened gradient."""
        (group,) = self.param_groups
        for layer, weight, statistics in zip(self.layers, group["params"], self.statistics, strict=True):
            is_transposed = not isinstance(layer, torch.nn.Linear)
            gradient = weight.grad.T if is_transposed else weight.grad
            with torch.autocast(weight.device.type, torch.bfloat16, enabled=self.mixed_precision):
                pairs = zip(input_parts(gradient), statistics.inverse_moments, strict=True)
                whitened = torch.cat([part @ inverse for part, inverse in pairs], dim=1).float()
            output_moment = _update_output_moment(self.state[weight], whitened, gradient)
            change = _equalised(whitened, output_moment, group["lr"] * statistics.stream_size)
            weight.sub_(change.T if is_transposed else change)


def _update_output_moment(state: dict[str, Any], whitened: Tensor, gradient: Tensor) -> Tensor:
    """Update and return the running second moment of what the whitened gradient does to the output on ordinary text.

    The running mean starts at zero. `share` is the weight that it has gathered so far, which corrects for that.
    """
    newest = ((1 - MOMENT_DECAY) * whitened) @ gradient.T
    state["moment"] = MOMENT_DECAY * state.get("moment", 0) + newest
    state["share"] = MOMENT_DECAY * state.get("share", whitened.new_zeros(())) + (1 - MOMENT_DECAY)
    return state["moment"] / state["share"]


def _equalised(whitened: Tensor, output_moment: Tensor, size: Tensor) -> Tensor:
    """Return the whitened gradient with its output's directions made equal, and their root mean square `size`."""
    eigenvalues, eigenvectors = torch.linalg.eigh(_decomposable(output_moment))
    squares = eigenvalues.to(whitened.device).clamp(min=0)
    directions = eigenvectors.to(whitened.device)
    scales = (squares + FLOOR * squares.mean() + 1e-30).rsqrt()
    scaled_size = (scales**2 * squares).mean().sqrt()
    scales *= size / (scaled_size + 1e-12)
    return (directions * scales) @ directions.T @ whitened
