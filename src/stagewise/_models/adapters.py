"""Put a saved peft adapter on its base model: all of it, or not at all."""

import warnings
from pathlib import Path
from typing import Any

from stagewise._errors import InputError
from stagewise._models.failures import extra, loading
from stagewise._models.hub import ADAPTER_WEIGHTS, adapter_config, fetch, leaves_base_alone
from stagewise._models.safetensors_files import opened
from stagewise._models.types import Model


def peft() -> Any:
    return extra("peft", "Adapters need", "0.18")


def _weights(name: str) -> Path:
    adapter_config(name)  # refuses pickles, and puts the settings beside the weights in the hub's cache
    path = fetch(name, ADAPTER_WEIGHTS)
    assert path
    return path


def _shapes(name: str) -> dict[str, list[int]]:
    with opened(_weights(name)) as file:
        return {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118 (it is not a dict)


def is_for_wrapper(name: str) -> bool:
    """Whether it was trained on a multimodal model's own class, which gives the language model's layers other names."""
    return any(".language_model." in key for key in _shapes(name))


def is_empty_adapter(name: str) -> bool:
    """Whether this is an adapter that changes nothing."""
    if not (Path(name, ADAPTER_WEIGHTS).is_file() and (settings := adapter_config(name))):
        return False
    with opened(Path(name, ADAPTER_WEIGHTS)) as file:
        keys = [key for key in list(file.keys()) if "lora_A" not in key]
        return leaves_base_alone(settings) and not any(file.get_tensor(key).any() for key in keys)


def is_removable(name: str) -> bool:
    """Whether taking it off again leaves the base as it was. Only low-rank pairs on linear layers are trusted to."""
    settings = adapter_config(name) or {}
    plain = all(".lora_A." in key or ".lora_B." in key or "lora_magnitude" in key for key in _shapes(name))
    return plain and leaves_base_alone(settings) and not settings.get("layer_replication")


def _fit_vocabulary(model: Model, name: str) -> None:
    """An adapter that was tuned with added tokens holds the whole embedding at its new size, or only their rows."""
    embedding, shapes = model.get_input_embeddings(), _shapes(name)
    path = next(path for path, module in model.named_modules() if module is embedding)
    keys = [f"base_model.model.{path}.{part}weight" for part in ("", "base_layer.", "token_adapter.base_layer.")]
    tokens = (adapter_config(name) or {}).get("trainable_token_indices") or []
    tokens = [token for own in tokens.values() for token in own] if isinstance(tokens, dict) else tokens
    needed = max(embedding.num_embeddings, 1 + max(tokens, default=0))
    if (rows := next((shapes[key][0] for key in keys if key in shapes), needed)) != embedding.num_embeddings:
        model.resize_token_embeddings(rows, mean_resizing=False)


def with_saved_adapter(model: Model, name: str) -> Any:
    """peft only warns of weights that have no place, and then the base is what runs."""
    with loading(name), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="(?s).*adapter keys")
        _fit_vocabulary(model, name)
        adapted = peft().PeftModel.from_pretrained(model, folder := str(_weights(name).parent))
        # Only this call tells what it could not place.
        found = adapted.load_adapter(
            folder, "default", key_mapping=getattr(model, "_checkpoint_conversion_mapping", None)
        )
    # peft saves second copies of a trained embedding and head, which it does not load.
    ends = [adapted.get_input_embeddings(), adapted.get_output_embeddings()]
    copies = tuple(f"{path}." for path, module in adapted.named_modules() if module in ends)
    astray = [key for key in found.unexpected_keys if "lora_" in key or not key.startswith(copies)]
    # An adapter with no weights at all is reported as empty.
    if _shapes(name) and (amiss := astray or found.missing_keys):
        raise InputError(
            f"The weights of the adapter {name} do not all fit its base model, so the scores would not be those of "
            f"the tuned model: {min(amiss)} {'has no place in it' if astray else 'is missing'}. Check the base and the "
            "target_modules in its adapter_config.json, or save it again from the model that was trained."
        )
    return adapted.eval()
