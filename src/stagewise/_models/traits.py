"""What a loaded model is like: its limits, its precision, its devices and its weights."""

import hashlib
from collections.abc import Iterable, Iterator

import torch

from stagewise._models.types import Model

_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}


def smallest_setting(model: Model, *names: str) -> int:
    """The least of these lengths in the model's configuration; very large if it sets none."""
    config = model.config.get_text_config()
    lengths = [getattr(config, name, None) for name in names]
    return min((n for n in lengths if isinstance(n, int) and n > 0), default=2**31)


def context_length(model: Model) -> int:
    return smallest_setting(model, "max_position_embeddings", "n_positions", "max_seq_len")


def rope_switch(model: Model) -> int:
    """Under LongRoPE, as in Phi-3, one text past this length changes the position encoding of its whole batch."""
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else context_length(model)


def may_take_a_mask(model: Model) -> bool:
    """Whether to try a mask of our own, which keeps packed texts apart. A trial cannot settle these two cases.

    Flash attention reads such a mask as indices, and the device assert that follows ends the process. A recurrent or
    convolutional layer carries its state past any mask, and on fresh weights that leak is too small to see.
    """
    config = model.config.get_text_config()
    recurrent = any(isinstance(m, torch.nn.Conv1d) or getattr(m, "_is_stateful", False) for m in model.modules())
    attends = _ATTENTION.issuperset(getattr(config, "layer_types", None) or ())
    return attends and not recurrent and getattr(config, "_attn_implementation", None) in (None, "eager", "sdpa")


def is_quantized(model: Model) -> bool:
    return bool(getattr(model, "is_quantized", False))


def half_precision(model: Model) -> torch.dtype | None:
    """The 16-bit type that some of its weights have, if any do."""
    return next((w.dtype for w in model.parameters() if w.dtype in (torch.bfloat16, torch.float16)), None)


def is_coarse(model: Model) -> bool:
    """Whether its products are rounded far more than in float32."""
    tf32 = input_device(model).type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return tf32 or is_quantized(model) or half_precision(model) is not None


def input_device(model: Model) -> torch.device:
    """An embedding that accelerate has offloaded is not on the device that it runs on."""
    embedding = model.get_input_embeddings()
    place = getattr(getattr(embedding, "_hf_hook", None), "execution_device", None)
    return embedding.weight.device if place is None else torch.device(place)


def named_weights(model: Model) -> Iterator[tuple[str, torch.Tensor]]:
    """As `named_parameters`, with any that are offloaded read back one at a time."""
    from accelerate.utils import align_module_device

    for name, weight in model.named_parameters():
        if weight.is_meta:
            with align_module_device(model.get_submodule(name.rpartition(".")[0]), "cpu"):
                yield name, model.get_parameter(name).detach()
        else:
            yield name, weight


def weights_digest(tensors: Iterable[torch.Tensor]) -> str:
    """Tells sets of weights apart, from a sum over each tensor's bits."""
    raw = (t.detach().contiguous().view(torch.uint8).view(-1) for t in tensors if t.ndim)
    words = (t.view(torch.int32) if len(t) % 4 == 0 else t for t in raw)
    # A sum first copies its terms into its own type, so it takes a part at a time.
    sums = [sum(part.sum(dtype=torch.int64).item() for part in t.split(2**22)) for t in words]
    return hashlib.sha256(repr(sums).encode()).hexdigest()
