"""The files of a model or an adapter, from a folder or the hub."""

import json
import os
from pathlib import Path
from typing import Any

from stagewise._errors import InputError

ADAPTER_WEIGHTS = "adapter_model.safetensors"
NO_NETWORK = "Check the name, and that the hub can be reached. With no network, give a folder"


def fetch(name: str, file: str, revision: str | None = None) -> Path | None:
    """None if the model has no such file."""
    if Path(name).exists():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.EntryNotFoundError:  # which covers a file that is not cached, when offline
        return None
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        raise InputError(f"{name} cannot be loaded. {NO_NETWORK}. ({first_line(error)})") from None


def config_file(name: str, revision: str | None) -> Path | None:
    """That of a model, or else of an adapter."""
    return fetch(name, "config.json", revision) or fetch(name, "adapter_config.json", revision)


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf") and not Path(name).is_dir()


def located(name: str, revision: str | None) -> str:
    """A hub model's revision as a folder in the hub's cache, which holds only the files that loading reads."""
    if revision is None:
        return name
    if Path(name).exists():
        raise InputError(f"--revision is for models on the hub, and {name} is on this machine. Drop it.")
    from huggingface_hub import errors, snapshot_download

    wanted = [f"*.{ending}" for ending in ("json", "safetensors", "jinja", "txt", "model", "py")]
    try:
        return snapshot_download(
            name, revision=revision, allow_patterns=wanted, ignore_patterns=["*/*", "consolidated*"]
        )
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        raise InputError(
            f"{name} cannot be loaded at --revision {revision}. {NO_NETWORK}. ({first_line(error)})"
        ) from None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged. Download or save the model again.") from None


def check_folder(name: str) -> None:
    if is_gguf(name):
        raise InputError(f"{name} is a GGUF file, which can only be scored. Give the model's folder.")
    if Path(name, "run.json").is_file():
        raise InputError(f"{name} is a run's folder. Its model, if it saved one, is {Path(name, 'model')}.")
    if Path(name).exists() and not any(Path(name).glob("*config.json")):
        raise InputError(f"{name} is not a model's folder: it has no config.json.")


def read_json(name: str, file: str) -> dict[str, Any]:
    """Empty if the model has no such file."""
    return _json(path) if (path := fetch(name, file)) else {}


def saved_precision(name: str, base: str | None) -> str | None:
    """That of a model's weights on disk, or of an adapter's base."""
    config = read_json(name if adapter_config(name) is None else adapter_base(name, base), "config.json")
    return config.get("dtype") or config.get("torch_dtype")


def read_config(name: str) -> dict[str, Any]:
    if path := fetch(name, "config.json"):
        return _json(path)
    check_folder(name)
    raise InputError(f"{name} cannot be loaded. {NO_NETWORK}.")


def adapter_config(name: str) -> dict[str, Any] | None:
    """None unless this is a peft adapter."""
    if not (path := fetch(name, "adapter_config.json")):
        return None
    if not fetch(name, ADAPTER_WEIGHTS):
        raise InputError(f"{name} has no {ADAPTER_WEIGHTS}, and pickles are never read. Save the adapter again.")
    return _json(path)


def leaves_base_alone(settings: dict[str, Any]) -> bool:
    """PiSSA and its like start by taking a part out of the base's weights."""
    return settings.get("init_lora_weights", True) in (True, False, "gaussian", "eva", "orthogonal")


def adapter_base(name: str, base: str | os.PathLike[str] | None) -> str:
    """The model that an adapter applies to: `base`, or else the one that it names."""
    if named := base or (adapter_config(name) or {}).get("base_model_name_or_path"):
        return os.fspath(named)
    raise InputError(f"The adapter {name} does not name its base model. Give it with --base.")
