"""Tiny random models of today's architectures, with the chat templates that their real ones have."""

from importlib.resources import files

from helpers import SIZES, random_model, tokenizer_for

GROUPED = {**SIZES, "num_key_value_heads": 2, "head_dim": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 16}
CHATML = ["<|im_start|>", "<|im_end|>"]
HARMONY = ["<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|return|>"]

# By family: its settings, its template in TRL, and its special tokens, of which the last ends a reply.
MODELS = {
    "qwen3": (GROUPED, "qwen3", CHATML),
    "qwen3_moe": (GROUPED | EXPERTS, "qwen3", CHATML),
    "qwen3_5_moe_text": (
        GROUPED | EXPERTS | LINEAR_ATTENTION | {"shared_expert_intermediate_size": 24},
        "qwen3_5_think",
        CHATML,
    ),
    "gpt_oss": (GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8}, "gptoss", HARMONY),
    "gemma3_text": (GROUPED | {"sliding_window": 8}, "gemma3", ["<start_of_turn>", "<end_of_turn>"]),
    "falcon_h1": (GROUPED | MAMBA | {"mamba_d_ssm": 64}, "qwen2_5", CHATML),
    "granitemoehybrid": (
        {
            **SIZES,
            **MAMBA,
            "layer_types": ["mamba", "attention"],
            "shared_intermediate_size": 48,
            "num_local_experts": 2,
        },
        "qwen2_5",
        CHATML,
    ),
    "lfm2": ({**SIZES, "num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]}, "lfm2", CHATML),
}


def template(name):
    return files("trl").joinpath("chat_templates", f"{name}.jinja").read_text("utf-8")


def chat_tokenizer(records, template_name, special):
    """Only the end token has a role, as in the real tokenizers."""
    from tokenizers import AddedToken

    tokenizer = tokenizer_for(records)
    tokenizer.add_tokens([AddedToken(token, special=True) for token in special], special_tokens=True)
    tokenizer.eos_token = special[-1]
    tokenizer.chat_template = template(template_name)
    return tokenizer


def todays_model(family, records):
    settings, template_name, special = MODELS[family]
    tokenizer = chat_tokenizer(records, template_name, special)
    return random_model(family, tokenizer, **settings, eos_token_id=tokenizer.eos_token_id), tokenizer
