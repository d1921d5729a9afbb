"""The tokens at which a model stops writing."""

from stagewise._models.gguf import header
from stagewise._models.hub import is_gguf, read_json, whole_model_name
from stagewise._models.types import Model, Tokenizer


def end_tokens(model: Model, tokenizer: Tokenizer) -> set[int]:
    """Return the tokens that end a loaded model's reply."""
    generation_config = getattr(model, "generation_config", None)
    model_ends = getattr(generation_config, "eos_token_id", None)
    return _with_tokenizers_end(model_ends, tokenizer)


def saved_end_tokens(name: str, base: str | None, tokenizer: Tokenizer) -> set[int]:
    """Return the tokens that end a saved model's reply, without loading the model."""
    if is_gguf(name):
        return _with_tokenizers_end(list(header(name).ends), tokenizer)
    model_name = whole_model_name(name, base)
    settings = read_json(model_name, "generation_config.json") or read_json(model_name, "config.json")
    return _with_tokenizers_end(settings.get("eos_token_id"), tokenizer)


def _with_tokenizers_end(model_ends: int | list[int] | None, tokenizer: Tokenizer) -> set[int]:
    """Return the tokenizer's end token together with the model's, which may be one, several or none."""
    tokens = [tokenizer.eos_token_id]
    if isinstance(model_ends, list):
        tokens.extend(model_ends)
    else:
        tokens.append(model_ends)
    return {token for token in tokens if token is not None}
