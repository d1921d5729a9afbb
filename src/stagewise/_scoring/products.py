"""Run a model's large matrix products on oneDNN, where that beats torch's default.

Torch sends float32 products to MKL, which is slow on AMD's processors. The choice follows from the processor's
name and never from a timing, so one machine always gives the same bits.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# In a narrower model, watching every call costs more than the products save.
LEAST_WIDTH = 256


def suits_one_dnn(device: torch.device, width: int) -> bool:
    if device.type != "cpu" or width < LEAST_WIDTH or not torch.backends.mkl.is_available():
        return False
    cpu = torch.cpu.get_capabilities()
    return bool(torch.backends.mkldnn.enabled) and "AMD" in cpu["cpu_name"] and cpu.get("avx512_f", False)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `linear`, without a gradient. The weight may be stored either way round."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(context: Any, output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        inputs, outputs = (t.reshape(-1, t.shape[-1]).contiguous() for t in (x, output))
        needs_x, needs_weight, needs_bias = context.needs_input_grad
        of_weight = None
        if needs_weight:  # laid out as the weight is, or autograd would copy it
            of_weight = product(outputs.T, inputs.T) if weight.is_contiguous() else product(inputs.T, outputs.T).T
        return product(output, weight.T) if needs_x else None, of_weight, outputs.sum(0) if needs_bias else None


def _plain(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    tensors = (x, weight) if bias is None else (x, weight, bias)
    return (
        all(type(t) in (Tensor, torch.nn.Parameter) and t.dtype == torch.float32 and t.is_cpu for t in tensors)
        and x.ndim >= weight.ndim == 2
        and (weight.is_contiguous() or weight.T.is_contiguous())
        and (bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous()))
        and not torch.is_autocast_enabled("cpu")
    )


class OneDnn(TorchFunctionMode):
    """While this is open, `Linear` layers and GPT-2's `Conv1D` use oneDNN, in both directions."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and func in (torch.nn.functional.linear, torch.addmm):
            x, weight, *rest = (args[1], args[2].T, args[0]) if func is torch.addmm else args
            bias = rest[0] if rest else None
            if _plain(x, weight, bias):
                return _Linear.apply(x, weight, bias)
        return func(*args, **kwargs or {})
