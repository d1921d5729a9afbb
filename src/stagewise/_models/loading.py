"""Load a causal model and its tokenizer, without pickles and, unless asked, without remote code."""

import copy
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._files import replacing_folder
from stagewise._models.adapters import with_saved_adapter
from stagewise._models.failures import explain_load_errors, explain_save_errors, quiet_transformers
from stagewise._models.gguf import gguf_tokenizer
from stagewise._models.hub import (
    adapter_base,
    adapter_config,
    check_folder,
    fetch,
    first_line,
    is_gguf,
    resolve_revision,
)
from stagewise._models.options import Loading
from stagewise._models.pretrained import load_any_architecture, load_causal, load_gguf
from stagewise._models.traits import is_coarse
from stagewise._models.types import Model, Tokenizer
from stagewise._paths import PathLike

DEFAULT_LOADING = Loading()

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "vocab.txt", "tokenizer.model")
# Converters and servers read these files of the base model, which `save_pretrained` does not write.
_CARRIED_FILES = (
    "tokenizer.model",
    "tekken.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)


def choose_device(name: str) -> torch.device:
    """Return the device that `--device` names, or raise `InputError` if it cannot be used."""
    if name == "auto":
        name = _fastest_device()
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error)}). Use cpu, cuda, cuda:N, mps or auto."
        ) from None


def _fastest_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def load_model(
    name: PathLike,
    load_options: Loading = DEFAULT_LOADING,
    base: PathLike | None = None,
    merged: bool = False,
    tokenizer: Tokenizer | None = None,
) -> tuple[Model, Tokenizer]:
    """Return a causal model from the hub, a folder or a GGUF file, with its own tokenizer unless one is given.

    Merging an adapter into a `base` of 16 bits or fewer rounds its change, so there it stays apart unless `merged`.
    """
    place = resolve_revision(os.fspath(name), load_options.revision)
    load_options = load_options.changed(revision=None)  # The place is that revision already.
    if _is_adapter(place):
        model = _load_adapted(place, base, load_options)
        if merged or not (is_coarse(model) or load_options.device_map):
            model = model.merge_and_unload()
    else:
        model = load_weights(place, load_options)
    if tokenizer is None:
        tokenizer = saved_tokenizer(place, base, load_options.trust_remote_code)
    if tokenizer is None:
        raise InputError(f"{name} has no tokenizer. Save one there with tokenizer.save_pretrained().")
    return model, tokenizer


def _load_adapted(adapter: str, base: PathLike | None, load_options: Loading) -> Model:
    """Return an adapter's base with the adapter on it, not merged."""
    base_model = load_weights(adapter_base(adapter, base), load_options, adapter)
    return with_saved_adapter(base_model, adapter)


def load_weights(name: str, load_options: Loading, adapter: str | None = None) -> Model:
    """Return a causal model without its tokenizer, in the class that any `adapter` was trained on.

    If `name` is itself an adapter, as when it stands as another's base, it is merged.
    """
    if load_options.revision is None and _is_adapter(name):
        return _load_adapted(name, None, load_options).merge_and_unload()
    device_map = _device_map(load_options)
    model = (
        load_gguf(name, load_options, device_map)
        if is_gguf(name)
        else load_causal(name, load_options, device_map, adapter)
    )
    _fuse_gelu(model)
    return model.eval()


def _device_map(load_options: Loading) -> str | dict[str, Any]:
    """Return transformers' `device_map`: the user's, or one that puts the whole model on the chosen device."""
    if not load_options.device_map:
        return {"": str(choose_device(load_options.device))}
    if isinstance(load_options.device_map, str):
        return load_options.device_map
    return dict(load_options.device_map)


def _fuse_gelu(model: Model) -> None:
    """Replace GPT-2's GELU, which is written out as eight operations, by torch's one with the same formula."""
    from transformers.activations import NewGELUActivation

    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))


def _is_adapter(name: str) -> bool:
    """Return whether a name is an adapter or a whole model, and raise `InputError` if it is neither."""
    if is_gguf(name):
        return False
    check_folder(name)
    with explain_load_errors(name):
        # A name's plain config is asked for first, so that with no network the wait for it is the only one.
        if fetch(name, "config.json") and not Path(name, "adapter_config.json").exists():
            return False
        if adapter_config(name) is None:
            raise OSError("it is neither a folder nor a model that could be fetched")
        return True


def load_as_stored(name: PathLike, trust_remote_code: bool, base: PathLike | None) -> tuple[Model, Tokenizer | None]:
    """Return a model of any sort, in its own class and precision, and its tokenizer if it has one."""
    name = os.fspath(name)
    if _is_adapter(name):
        base_model, _ = load_as_stored(adapter_base(name, base), trust_remote_code, None)
        model = with_saved_adapter(base_model, name).merge_and_unload()
    else:
        model = load_any_architecture(name, trust_remote_code)
    return model, saved_tokenizer(name, base, trust_remote_code)


def load_writer(name: str, load_options: Loading) -> tuple[Model, Tokenizer]:
    """Return a model that can generate text, and its tokenizer: a causal one, or an encoder and decoder such as T5."""
    place = resolve_revision(name, load_options.revision)
    with explain_load_errors(name):
        if not _is_encoder_decoder(place, load_options.trust_remote_code):
            return load_model(name, load_options)
    if load_options.quantize or load_options.device_map:
        raise InputError(f"--quantize and --device-map are for causal models, and {name} is none. Drop them.")
    model, tokenizer = load_as_stored(place, load_options.trust_remote_code, None)
    if tokenizer is None or not model.can_generate():
        raise InputError(f"{name} cannot write text, or has no tokenizer. Give an instruction-tuned model.")
    dtype = torch.float32 if load_options.dtype == "auto" else getattr(torch, load_options.dtype)
    model = model.to(choose_device(load_options.device), dtype)
    return model.eval(), tokenizer


def _is_encoder_decoder(name: str, trust_remote_code: bool) -> bool:
    """Return whether a model has an encoder and a decoder. A GGUF file and an adapter are taken to be causal."""
    from transformers import AutoConfig

    if is_gguf(name) or _is_adapter(name):
        return False
    config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    return config.is_encoder_decoder


def saved_tokenizer(name: str, base: PathLike | None, trust_remote_code: bool) -> Tokenizer | None:
    """Return a model's tokenizer, or None. An adapter that has none takes its base's."""
    with explain_load_errors(name):
        tokenizer = load_tokenizer(name, trust_remote_code=trust_remote_code)
        if tokenizer is None and adapter_config(name) is not None:
            return load_tokenizer(adapter_base(name, base), trust_remote_code=trust_remote_code)
        return tokenizer


def load_tokenizer(name: str, **options: Any) -> Tokenizer | None:
    """Return the tokenizer that is saved under a name, or None if there is none that can encode text.

    The `options` go to transformers' `from_pretrained`.
    """
    from transformers import AutoTokenizer

    if is_gguf(name):
        return gguf_tokenizer(name)
    revision = options.get("revision")
    if not any(fetch(name, file, revision) for file in _TOKENIZER_FILES):
        return None
    # Mistral's own backend, which is chosen if it is installed, has no chat template and gives no offsets.
    tokenizer = AutoTokenizer.from_pretrained(name, mistral_format=False, **options)
    trial_tokens = tokenizer("a", add_special_tokens=False)["input_ids"]
    return tokenizer if trial_tokens else None


def as_tokenizer(tokenizer_or_processor: Any, chat_template: str | None = None) -> Tokenizer:
    """Return a tokenizer, or a processor's, with the chat template that training uses.

    What is given is not changed: a tokenizer that needs another template is copied.
    """
    from transformers import ProcessorMixin

    tokenizer = tokenizer_or_processor
    if isinstance(tokenizer_or_processor, ProcessorMixin):
        tokenizer = tokenizer_or_processor.tokenizer
    if type(tokenizer).__name__ == "MistralCommonBackend":
        raise InputError(
            "Mistral's own tokenizer has no chat template and gives no offsets. Load the same one with "
            "AutoTokenizer.from_pretrained(NAME, mistral_format=False)."
        )
    template = chat_template or tokenizer_or_processor.chat_template or tokenizer.chat_template
    if template != tokenizer.chat_template:
        tokenizer = copy.copy(tokenizer)
        tokenizer.chat_template = template
    return tokenizer


def save_model(model: Model, tokenizer: Tokenizer | None, path: Path, texts: Mapping[str, str] | None = None) -> None:
    """Save to a folder that appears whole or not at all, in place of any model that we saved there before.

    `texts` are further files for it, by name.
    """
    with replacing_folder(path) as scratch, quiet_transformers(), explain_save_errors():
        model.save_pretrained(scratch)
        if tokenizer is not None:
            tokenizer.save_pretrained(scratch)
            _carry_files(tokenizer.name_or_path, scratch)
        for name, text in (texts or {}).items():
            (scratch / name).write_text(text, encoding="utf-8")


def _carry_files(base: str, folder: Path) -> None:
    """Copy those of the base model's further files that it has. A hub that is out of reach loses no training."""
    for file in _CARRIED_FILES if base else ():
        with suppress(InputError):
            source = fetch(base, file)
            if source and not (folder / file).exists():
                shutil.copyfile(source, folder / file)
