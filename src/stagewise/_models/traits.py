"""What a loaded model is like: its limits, its precision, its devices and its weights."""

import hashlib
from collections.abc import Iterable, Iterator

import torch

from stagewise._models.types import Model

# The length that stands for no limit.
_UNLIMITED = 2**31
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_MASKABLE_IMPLEMENTATIONS = (None, "eager", "sdpa")
# A sum first copies its terms into its own type, so it takes only this many at a time.
_TERMS_AT_ONCE = 2**22


def smallest_setting(model: Model, *names: str) -> int:
    """Return the least of these lengths in the model's configuration, or a very large one if it sets none."""
    config = model.config.get_text_config()
    settings = [getattr(config, name, None) for name in names]
    lengths = [setting for setting in settings if isinstance(setting, int) and setting > 0]
    return min(lengths, default=_UNLIMITED)


def context_length(model: Model) -> int:
    """Return the most tokens that the model can read at once."""
    return smallest_setting(model, "max_position_embeddings", "n_positions", "max_seq_len")


def rope_switch(model: Model) -> int:
    """Return the length up to which the position encoding stays the same.

    Under LongRoPE, as in Phi-3, one text past this length changes the position encoding of its whole batch.
    """
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return context_length(model)


def may_take_packing_mask(model: Model) -> bool:
    """Return whether to try a mask of our own, which keeps packed texts apart.

    A trial cannot settle these two cases. Flash attention reads such a mask as indices, and the device assert that
    follows ends the process. A recurrent or convolutional layer carries its state past any mask, and on fresh weights
    that leak is too small to see.
    """
    config = model.config.get_text_config()
    layer_types = getattr(config, "layer_types", None) or ()
    if not _ATTENTION_LAYERS.issuperset(layer_types):
        return False
    if any(_carries_state(module) for module in model.modules()):
        return False
    return getattr(config, "_attn_implementation", None) in _MASKABLE_IMPLEMENTATIONS


def _carries_state(module: torch.nn.Module) -> bool:
    """Return whether a module is convolutional or recurrent."""
    return isinstance(module, torch.nn.Conv1d) or getattr(module, "_is_stateful", False)


def is_quantized(model: Model) -> bool:
    """Return whether transformers loaded the model with quantised weights."""
    return bool(getattr(model, "is_quantized", False))


def half_precision(model: Model) -> torch.dtype | None:
    """Return the 16-bit type that some of the model's weights have, or None if none has one."""
    for weight in model.parameters():
        if weight.dtype in (torch.bfloat16, torch.float16):
            return weight.dtype
    return None


def is_coarse(model: Model) -> bool:
    """Return whether the model's products are rounded far more than in float32."""
    uses_tf32 = input_device(model).type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return uses_tf32 or is_quantized(model) or half_precision(model) is not None


def input_device(model: Model) -> torch.device:
    """Return the device on which the model takes its tokens.

    An embedding that accelerate has offloaded is not on the device that it runs on.
    """
    embedding = model.get_input_embeddings()
    offloading_hook = getattr(embedding, "_hf_hook", None)
    execution_device = getattr(offloading_hook, "execution_device", None)
    if execution_device is None:
        return embedding.weight.device
    return torch.device(execution_device)


def named_weights(model: Model) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield the model's `named_parameters`, with any that are offloaded read back one at a time."""
    from accelerate.utils import align_module_device

    for name, weight in model.named_parameters():
        if weight.is_meta:
            module_name, _, _ = name.rpartition(".")
            with align_module_device(model.get_submodule(module_name), "cpu"):
                yield name, model.get_parameter(name).detach()
        else:
            yield name, weight


def weights_digest(tensors: Iterable[torch.Tensor]) -> str:
    """Return a digest that tells sets of weights apart, from a sum over each tensor's bits."""
    sums = [_sum_of_bits(tensor) for tensor in tensors if tensor.ndim > 0]
    return hashlib.sha256(repr(sums).encode()).hexdigest()


def _sum_of_bits(tensor: torch.Tensor) -> int:
    """Return the sum of a tensor's memory, read as 32-bit integers where its size allows, and otherwise as bytes."""
    terms = tensor.detach().contiguous().view(torch.uint8).view(-1)
    if len(terms) % torch.int32.itemsize == 0:
        terms = terms.view(torch.int32)
    return sum(int(part.sum(dtype=torch.int64)) for part in terms.split(_TERMS_AT_ONCE))
