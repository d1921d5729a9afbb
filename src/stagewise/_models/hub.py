"""The files of a model or an adapter, from a folder or the hub."""

import json
import os
from pathlib import Path
from typing import Any

from stagewise._errors import InputError

ADAPTER_WEIGHTS = "adapter_model.safetensors"
NETWORK_ADVICE = "Check the name, and that the hub can be reached. With no network, give a folder"

# The files of a hub model that loading reads, and those among them that it does not.
_LOADED_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model", "*.py"]
_SKIPPED_FILES = ["*/*", "consolidated*"]
# The values of peft's `init_lora_weights` that do not touch the base's weights.
_HARMLESS_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal")


def fetch(name: str, file: str, revision: str | None = None) -> Path | None:
    """Return the path of one of a model's files, which is downloaded if need be, or None if it has no such file."""
    if Path(name).exists():
        path = Path(name, file)
        return path if path.is_file() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.EntryNotFoundError:  # Offline, this covers a file that is not cached.
        return None
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        raise InputError(f"{name} cannot be loaded. {NETWORK_ADVICE}. ({first_line(error)})") from None


def config_file(name: str, revision: str | None) -> Path | None:
    """Return the path of a model's config, or else of an adapter's, or None."""
    return fetch(name, "config.json", revision) or fetch(name, "adapter_config.json", revision)


def is_gguf(name: str) -> bool:
    """Return whether a name is that of a GGUF file, whether or not the file exists."""
    return name.lower().endswith(".gguf") and not Path(name).is_dir()


def resolve_revision(name: str, revision: str | None) -> str:
    """Return a name that loads this revision of a model. With no revision, that is the name itself.

    Otherwise it is a folder in the hub's cache, which holds only the files that loading reads.
    """
    if revision is None:
        return name
    if Path(name).exists():
        raise InputError(f"--revision is for models on the hub, and {name} is on this machine. Drop it.")
    from huggingface_hub import errors, snapshot_download

    try:
        return snapshot_download(name, revision=revision, allow_patterns=_LOADED_FILES, ignore_patterns=_SKIPPED_FILES)
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        raise InputError(
            f"{name} cannot be loaded at --revision {revision}. {NETWORK_ADVICE}. ({first_line(error)})"
        ) from None


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message."""
    return str(error).strip().partition("\n")[0]


def _parse_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged. Download or save the model again.") from None


def check_folder(name: str) -> None:
    """Raise `InputError` if a name is a GGUF file, or a place on this machine that is not a model's folder."""
    path = Path(name)
    if is_gguf(name):
        raise InputError(f"{name} is a GGUF file, which can only be scored. Give the model's folder.")
    if (path / "run.json").is_file():
        raise InputError(f"{name} is a run's folder. Its model, if it saved one, is {path / 'model'}.")
    if path.exists() and not any(path.glob("*config.json")):
        raise InputError(f"{name} is not a model's folder: it has no config.json.")


def read_json(name: str, file: str) -> dict[str, Any]:
    """Return the contents of one of a model's JSON files, which are empty if it has no such file."""
    path = fetch(name, file)
    if path is None:
        return {}
    return _parse_json(path)


def saved_precision(name: str, base: str | None) -> str | None:
    """Return the precision of a model's weights on disk, or that of an adapter's base."""
    config = read_json(whole_model_name(name, base), "config.json")
    return config.get("dtype") or config.get("torch_dtype")


def read_config(name: str) -> dict[str, Any]:
    """Return a model's config, or raise `InputError` if it has none."""
    path = fetch(name, "config.json")
    if path is None:
        check_folder(name)
        raise InputError(f"{name} cannot be loaded. {NETWORK_ADVICE}.")
    return _parse_json(path)


def adapter_config(name: str) -> dict[str, Any] | None:
    """Return a peft adapter's settings, or None if this is no adapter. One that is saved as a pickle is refused."""
    path = fetch(name, "adapter_config.json")
    if path is None:
        return None
    if fetch(name, ADAPTER_WEIGHTS) is None:
        raise InputError(f"{name} has no {ADAPTER_WEIGHTS}, and pickles are never read. Save the adapter again.")
    return _parse_json(path)


def leaves_base_alone(settings: dict[str, Any]) -> bool:
    """Return whether an adapter with these settings leaves the base's weights as they are.

    PiSSA and its like start by taking a part out of them.
    """
    return settings.get("init_lora_weights", True) in _HARMLESS_INITIALISATIONS


def adapter_base(name: str, base: str | os.PathLike[str] | None) -> str:
    """Return the model that an adapter applies to: `base`, or else the one that it names."""
    if base:
        return os.fspath(base)
    settings = adapter_config(name) or {}
    named_base = settings.get("base_model_name_or_path")
    if not named_base:
        raise InputError(f"The adapter {name} does not name its base model. Give it with --base.")
    return os.fspath(named_base)


def whole_model_name(name: str, base: str | None) -> str:
    """Return a whole model's own name, or for an adapter the name of its base."""
    if adapter_config(name) is None:
        return name
    return adapter_base(name, base)
