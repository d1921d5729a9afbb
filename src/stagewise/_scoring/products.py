"""Float32 matrix products through oneDNN, for AMD's CPUs. Torch gives them to MKL, which is slower there."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stagewise._models.ranks import is_sharded
from stagewise._models.types import Model

# Smaller products gain less than it takes to prepare a kernel for their shape.
LEAST_WIDTH, LEAST_ROWS = 512, 16


def gains_from_onednn(model: Model) -> bool:
    """It goes by the CPU's maker and not by a timed trial, so that a machine always gives the same bits."""
    embeddings = model.get_input_embeddings().weight
    described: Mapping[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return (
        "AMD" in described.get("cpu_name", "")
        and torch.backends.mkldnn.is_available()
        and _is_plain(embeddings)
        and embeddings.shape[1] >= LEAST_WIDTH
        and not is_sharded(model)
    )


def _is_plain(tensor: object) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cpu and tensor.dtype == torch.float32  # type: ignore[attr-defined]


class OneDnnProducts(TorchFunctionMode):
    """Takes over linear layers, and the `addmm` of GPT-2's Conv1D. It has no gradient."""

    def __init__(self, least_rows: int = LEAST_ROWS) -> None:
        super().__init__()
        self.least_rows = least_rows

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (func is torch.nn.functional.linear or func is torch.addmm) and len(args) == 3 and not kwargs:
            x, weight, bias = (args[1], args[2].T, args[0]) if func is torch.addmm else args
            if (
                _is_plain(x)
                and _is_plain(weight)
                and (weight.ndim, weight.layout) == (2, torch.strided)
                and (bias is None or (_is_plain(bias) and bias.shape == weight.shape[:1] and bias.is_contiguous()))
                and min(weight.shape) >= LEAST_WIDTH
                and x.shape[:-1].numel() >= self.least_rows
                and not torch.is_autocast_enabled("cpu")
            ):
                return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return func(*args, **(kwargs or {}))
