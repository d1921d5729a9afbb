"""The tokens at which a model stops writing."""

from typing import Any

from stagewise._models.gguf import header
from stagewise._models.hub import adapter_base, adapter_config, is_gguf, read_json
from stagewise._models.types import Model, Tokenizer


def _with_the_tokenizers(own: Any, tokenizer: Tokenizer) -> set[int]:
    return {
        token for token in (tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])) if token is not None
    }


def end_tokens(model: Model, tokenizer: Tokenizer) -> set[int]:
    return _with_the_tokenizers(getattr(getattr(model, "generation_config", None), "eos_token_id", None), tokenizer)


def saved_end_tokens(name: str, base: str | None, tokenizer: Tokenizer) -> set[int]:
    """The same, without loading the model."""
    if is_gguf(name):
        return _with_the_tokenizers(list(header(name).ends), tokenizer)
    name = name if adapter_config(name) is None else adapter_base(name, base)
    settings = read_json(name, "generation_config.json") or read_json(name, "config.json")
    return _with_the_tokenizers(settings.get("eos_token_id"), tokenizer)
