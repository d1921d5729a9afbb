"""Where each family of models keeps its matrices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stagewise._errors import InputError, require_one_of

ATTENTION, MLP, PRODUCTS = ("q", "k", "v", "o"), ("gate", "up", "down"), ("qk", "ov")


@dataclass(frozen=True)
class Family:
    """`modules` maps a module's name within its layer to the matrices that its rows hold, in order.

    They lie in blocks, or if `by_head` in one set of blocks for each head. `-` marks rows that are none of them.
    """

    modules: Mapping[str, str]
    by_head: bool = False
    transposed: bool = False  # stored as [in, out]


_GATED = {"mlp.gate_proj": "gate", "mlp.up_proj": "up", "mlp.down_proj": "down"}
_LLAMA = {**{f"self_attn.{name}_proj": name for name in ATTENTION}, **_GATED}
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


def _is_by_head(config: Mapping[str, Any]) -> bool:
    """Whether a fused matrix has Q, K and V together for each head. Thirds of it would have the right shape."""
    name = config.get("model_type")
    if name == "codegen" or (name == "falcon" and config.get("new_decoder_architecture")):
        raise InputError(f"This {name} model keeps Q, K and V in groups of heads, which --name cannot describe.")
    if name in ("falcon", "gpt_bigcode"):
        return not config.get("multi_query", True)
    return name in ("bloom", "gpt_neox", "gpt_neox_japanese", "persimmon")


def family_of(config: Mapping[str, Any], names: Mapping[str, str] | None) -> Family:
    """The model's family, or the one that the user describes with `names`, from matrix to module."""
    if names:
        for part in (part for held in names for part in held.split("+")):
            require_one_of("A matrix in --name", part, ATTENTION + MLP)
        fused = any({"q", "v"} <= set(held.split("+")) for held in names)
        return Family({module: held for held, module in names.items()}, by_head=fused and _is_by_head(config))
    if (name := config.get("model_type")) not in FAMILIES:
        raise InputError(
            f"The layout of {name!r} models is unknown; those of {', '.join(FAMILIES)} are known. Name the modules "
            "within a layer, as in --name q=attn.wq --name v=attn.wv, or --name q+k+v=attn.qkv for blocks of rows."
        )
    return FAMILIES[name]
