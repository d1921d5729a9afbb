"""Where each family of models keeps its matrices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stagewise._errors import InputError, require_one_of

ATTENTION = ("q", "k", "v", "o")
MLP = ("gate", "up", "down")
# These are not stored. Each is named for its two factors.
PRODUCTS = ("qk", "ov")


@dataclass(frozen=True)
class Family:
    """How a family of models stores its matrices.

    Attributes:
        modules: Maps a module's name within its layer to the matrices that its rows hold, in order, as in "q+k+v".
            `-` marks rows that are none of them.
        by_head: Whether such matrices lie in one set of blocks for each head, and not in one block each.
        transposed: Whether a module is stored as [in, out].
    """

    modules: Mapping[str, str]
    by_head: bool = False
    transposed: bool = False


_LLAMA = {
    "self_attn.q_proj": "q",
    "self_attn.k_proj": "k",
    "self_attn.v_proj": "v",
    "self_attn.o_proj": "o",
    "mlp.gate_proj": "gate",
    "mlp.up_proj": "up",
    "mlp.down_proj": "down",
}
_BERT = {
    "attention.self.query": "q",
    "attention.self.key": "k",
    "attention.self.value": "v",
    "attention.output.dense": "o",
    "intermediate.dense": "up",
    "output.dense": "down",
}
FAMILIES = {
    "gpt2": Family(
        {"attn.c_attn": "q+k+v", "attn.c_proj": "o", "mlp.c_fc": "up", "mlp.c_proj": "down"}, transposed=True
    ),
    "gpt_neox": Family(
        {
            "attention.query_key_value": "q+k+v",
            "attention.dense": "o",
            "mlp.dense_h_to_4h": "up",
            "mlp.dense_4h_to_h": "down",
        },
        by_head=True,
    ),
    "phi3": Family(
        {"self_attn.qkv_proj": "q+k+v", "self_attn.o_proj": "o", "mlp.gate_up_proj": "gate+up", "mlp.down_proj": "down"}
    ),
    "qwen3_5_text": Family({**_LLAMA, "self_attn.q_proj": "q+-"}, by_head=True),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"), Family(_LLAMA)),
    **dict.fromkeys(("bert", "roberta", "esm"), Family(_BERT)),
}


def family_of(config: Mapping[str, Any], names: Mapping[str, str] | None) -> Family:
    """Return the model's family, or the one that the user describes with `names`, from matrix to module."""
    if names:
        return _described_family(config, names)
    model_type = config.get("model_type")
    if model_type not in FAMILIES:
        raise InputError(
            f"The layout of {model_type!r} models is unknown; those of {', '.join(FAMILIES)} are known. Name the "
            "modules within a layer, as in --name q=attn.wq --name v=attn.wv, or --name q+k+v=attn.qkv for blocks of "
            "rows."
        )
    return FAMILIES[model_type]


def _described_family(config: Mapping[str, Any], names: Mapping[str, str]) -> Family:
    modules = {}
    has_fused_attention = False
    for joined_matrices, module in names.items():
        matrices = joined_matrices.split("+")
        for matrix in matrices:
            require_one_of("A matrix in --name", matrix, ATTENTION + MLP)
        if "q" in matrices and "v" in matrices:
            has_fused_attention = True
        modules[module] = joined_matrices
    return Family(modules, by_head=has_fused_attention and _is_by_head(config))


def _is_by_head(config: Mapping[str, Any]) -> bool:
    """Return whether a fused matrix has Q, K and V together for each head.

    Its shape cannot tell, since thirds of it would have the right shape either way.
    """
    model_type = config.get("model_type")
    if model_type == "codegen" or (model_type == "falcon" and config.get("new_decoder_architecture")):
        raise InputError(f"This {model_type} model keeps Q, K and V in groups of heads, which --name cannot describe.")
    if model_type in ("falcon", "gpt_bigcode"):
        return not config.get("multi_query", True)
    return model_type in ("bloom", "gpt_neox", "gpt_neox_japanese", "persimmon")
