"""Put a saved peft adapter on its base model: all of it, or not at all."""

import warnings
from pathlib import Path
from typing import Any

from stagewise._errors import InputError
from stagewise._models.failures import explain_load_errors, optional_package
from stagewise._models.hub import ADAPTER_WEIGHTS, adapter_config, fetch, leaves_base_alone
from stagewise._models.safetensors_files import open_safetensors
from stagewise._models.types import Model


def peft() -> Any:
    """Return the peft package, or raise `InputError` if it is not installed."""
    return optional_package("peft", "Adapters need", "0.22")


def _weights_file(name: str) -> Path:
    # Reading the settings refuses pickles, and puts the settings beside the weights in the hub's cache.
    adapter_config(name)
    path = fetch(name, ADAPTER_WEIGHTS)
    assert path
    return path


def _weight_shapes(name: str) -> dict[str, list[int]]:
    """Return the shape of each of an adapter's tensors, by its key, without reading their values."""
    with open_safetensors(_weights_file(name)) as file:
        keys = file.keys()
        return {key: file.get_slice(key).get_shape() for key in keys}


def is_for_wrapper(name: str) -> bool:
    """Return whether an adapter was trained on a multimodal model's own class.

    That class wraps the language model, and so gives its layers other names.
    """
    return any(".language_model." in key for key in _weight_shapes(name))


def is_empty_adapter(name: str) -> bool:
    """Return whether a folder holds an adapter that changes nothing."""
    path = Path(name, ADAPTER_WEIGHTS)
    if not path.is_file():
        return False
    settings = adapter_config(name)
    if not settings:
        return False
    with open_safetensors(path) as file:
        if not leaves_base_alone(settings):
            return False
        keys = file.keys()
        # LoRA's change is the product of B and A, so it is zero if B is, whatever A holds.
        has_nonzero_weight = any(file.get_tensor(key).any() for key in keys if "lora_A" not in key)
    return not has_nonzero_weight


def is_removable(name: str) -> bool:
    """Return whether taking an adapter off again leaves the base as it was.

    Only low-rank pairs on linear layers are trusted to.
    """
    settings = adapter_config(name) or {}
    is_low_rank_only = all(_is_low_rank_weight(key) for key in _weight_shapes(name))
    return is_low_rank_only and leaves_base_alone(settings) and not settings.get("layer_replication")


def _is_low_rank_weight(key: str) -> bool:
    return ".lora_A." in key or ".lora_B." in key or "lora_magnitude" in key


def with_saved_adapter(model: Model, name: str) -> Any:
    """Return the model with a saved adapter on it, or raise `InputError` if the adapter's weights do not all fit.

    peft only warns of weights that have no place, and then the base is what runs.
    """
    with explain_load_errors(name), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="(?s).*adapter keys")
        _fit_vocabulary(model, name)
        peft_model_class = peft().PeftModel
        folder = str(_weights_file(name).parent)
        adapted = peft_model_class.from_pretrained(model, folder)
        # Only this call tells what it could not place.
        key_mapping = getattr(model, "_checkpoint_conversion_mapping", None)
        outcome = adapted.load_adapter(folder, "default", key_mapping=key_mapping)
    unplaced_keys = _without_embedding_copies(adapted, outcome.unexpected_keys)
    # An adapter with no weights at all is reported as empty.
    if _weight_shapes(name):
        _require_fit(name, unplaced_keys, outcome.missing_keys)
    return adapted.eval()


def _fit_vocabulary(model: Model, name: str) -> None:
    """Resize the model's embedding for an adapter that was tuned with added tokens.

    Such an adapter holds the whole embedding at its new size, or only the rows of those tokens.
    """
    embedding = model.get_input_embeddings()
    rows = _saved_embedding_rows(model, name)
    if rows is None:
        last_token = max(_trained_tokens(name), default=0)
        rows = max(embedding.num_embeddings, last_token + 1)
    if rows != embedding.num_embeddings:
        model.resize_token_embeddings(rows, mean_resizing=False)


def _saved_embedding_rows(model: Model, name: str) -> int | None:
    """Return the number of rows in the embedding that an adapter holds, or None if it holds none."""
    embedding = model.get_input_embeddings()
    embedding_path = next(path for path, module in model.named_modules() if module is embedding)
    shapes = _weight_shapes(name)
    for wrapper in ("", "base_layer.", "token_adapter.base_layer."):
        key = f"base_model.model.{embedding_path}.{wrapper}weight"
        if key in shapes:
            return shapes[key][0]
    return None


def _trained_tokens(name: str) -> list[int]:
    """Return the tokens whose rows an adapter trains. peft lists them once, or once for each layer."""
    settings = adapter_config(name) or {}
    tokens = settings.get("trainable_token_indices") or []
    if isinstance(tokens, dict):
        return [token for layer_tokens in tokens.values() for token in layer_tokens]
    return tokens


def _without_embedding_copies(adapted: Any, keys: list[str]) -> list[str]:
    """Return the keys without those of the second copies of a trained embedding and head.

    peft saves such copies, and does not load them.
    """
    embeddings = [adapted.get_input_embeddings(), adapted.get_output_embeddings()]
    prefixes = tuple(f"{path}." for path, module in adapted.named_modules() if module in embeddings)
    return [key for key in keys if "lora_" in key or not key.startswith(prefixes)]


def _require_fit(name: str, unplaced_keys: list[str], missing_keys: list[str]) -> None:
    """Raise `InputError` if one of an adapter's weights has no place in the model, or is missing."""
    if unplaced_keys:
        fault = f"{min(unplaced_keys)} has no place in it"
    elif missing_keys:
        fault = f"{min(missing_keys)} is missing"
    else:
        return
    raise InputError(
        f"The weights of the adapter {name} do not all fit its base model, so the scores would not be those of "
        f"the tuned model: {fault}. Check the base and the "
        "target_modules in its adapter_config.json, or save it again from the model that was trained."
    )
