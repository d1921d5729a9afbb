"""Load a causal model and its tokenizer, without pickles and, unless asked, without remote code."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from stagewise._errors import InputError
from stagewise._models.hub import (
    ADAPTER_WEIGHTS,
    NO_NETWORK,
    adapter_base,
    adapter_config,
    check_folder,
    fetch,
    first_line,
)
from stagewise._models.types import Model, Tokenizer
from stagewise._paths import PathLike


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error)}). Use cpu, cuda, cuda:N, mps or auto."
        ) from None


def load_model(
    name: PathLike, device: str, trust_remote_code: bool, base: PathLike | None = None
) -> tuple[Model, Tokenizer]:
    """A causal model from the hub or a folder, in float32. An adapter comes merged into its `base`."""
    model = load_weights(name, device, trust_remote_code, None, base)
    if (tokenizer := _own_tokenizer(os.fspath(name), base, trust_remote_code)) is None:
        raise InputError(f"{name} has no tokenizer. Save one there with tokenizer.save_pretrained().")
    return model, tokenizer


def load_weights(
    name: PathLike, device: str, trust_remote_code: bool, revision: str | None, base: PathLike | None = None
) -> Model:
    place = choose_device(device)
    model = _load(os.fspath(name), base, True, trust_remote_code=trust_remote_code, revision=revision)
    _fuse_gelu(model)
    return model.to(place).eval()


def load_as_stored(name: PathLike, trust_remote_code: bool, base: PathLike | None) -> tuple[Model, Tokenizer | None]:
    """A model of any sort, in its own class and precision."""
    name = os.fspath(name)
    return _load(name, base, False, trust_remote_code=trust_remote_code), _own_tokenizer(name, base, trust_remote_code)


def load_writer(name: str, device: str, trust_remote_code: bool) -> tuple[Model, Tokenizer]:
    """A model that can generate text: a causal one, or an encoder and decoder such as T5."""
    place = choose_device(device)
    model, tokenizer = load_as_stored(name, trust_remote_code, None)
    if tokenizer is None or not model.can_generate():
        raise InputError(f"{name} cannot write text, or has no tokenizer. Give an instruction-tuned model.")
    return model.to(place, torch.float32 if place.type == "cpu" else None).eval(), tokenizer


def _own_tokenizer(name: str, base: PathLike | None, trust_remote_code: bool) -> Tokenizer | None:
    with loading(name):
        tokenizer = load_tokenizer(name, trust_remote_code=trust_remote_code)
        if tokenizer is None and adapter_config(name) is not None:
            return load_tokenizer(adapter_base(name, base), trust_remote_code=trust_remote_code)
        return tokenizer


def _load(name: str, base: PathLike | None, causal: bool, **options: Any) -> Model:
    check_folder(name)
    import transformers

    with loading(name):
        # A name's plain config is asked for first, so that with no network the wait for it is the only one.
        if not fetch(name, "config.json", options.get("revision")) or Path(name, "adapter_config.json").exists():
            if not (Path(name).exists() or fetch(name, "adapter_config.json")):
                raise OSError("it is neither a folder nor a model that could be fetched")
            adapter_config(name)  # refuses pickles
            model = _load(adapter_base(name, base), None, causal, **options)
            fit_vocabulary(model, name)
            return peft().PeftModel.from_pretrained(model, name).merge_and_unload()
        config = transformers.AutoConfig.from_pretrained(name, **options)
        own = None if causal else getattr(transformers, (config.architectures or [""])[0], None)
        model, found = (own or transformers.AutoModelForCausalLM).from_pretrained(
            name, dtype=torch.float32 if causal else "auto", use_safetensors=True, output_loading_info=True, **options
        )
        if found["missing_keys"]:
            raise InputError(
                f"{name} lacks weights such as {min(found['missing_keys'])}, which would be random. Give a whole model."
            )
        return model


def load_tokenizer(name: str, **options: Any) -> Tokenizer | None:
    from transformers import AutoTokenizer

    files = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "vocab.txt", "tokenizer.model")
    if not any(fetch(name, file, options.get("revision")) for file in files):
        return None
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    return tokenizer if tokenizer("a", add_special_tokens=False)["input_ids"] else None


def fit_vocabulary(model: Model, adapter: str) -> None:
    """An adapter that was tuned with added tokens holds the whole embedding, at its new size."""
    embedding = model.get_input_embeddings()
    name = next(name for name, module in model.named_modules() if module is embedding)
    with safe_open(fetch(adapter, ADAPTER_WEIGHTS), "pt") as file:
        keys = {f"base_model.model.{name}.{part}weight" for part in ("", "base_layer.")} & set(file.keys())
        for rows in {file.get_slice(key).get_shape()[0] for key in keys} - {embedding.num_embeddings}:
            model.resize_token_embeddings(rows, mean_resizing=False)


def weights_digest(tensors: Iterable[torch.Tensor]) -> str:
    """Tells sets of weights apart, from a sum over each tensor's bits, at the speed of memory."""
    raw = (t.detach().contiguous().view(torch.uint8).view(-1) for t in tensors if t.ndim)
    sums = [(t.view(torch.int32) if len(t) % 4 == 0 else t).sum(dtype=torch.int64).item() for t in raw]
    return hashlib.sha256(repr(sums).encode()).hexdigest()


def peft() -> Any:
    try:
        import peft
    except ImportError:
        raise InputError("Adapters need the peft package. Install it with: pip install peft") from None
    return peft


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the ways in which loading fails into one error with a remedy."""
    try:
        with quiet_transformers():
            yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise InputError(f"{name} cannot be loaded. {_remedy(error)} ({first_line(error)})") from None


@contextmanager
def saving() -> Iterator[None]:
    """safetensors has an error of its own for a full disk."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(str(error)) from error


def save_model(model: Model, tokenizer: Tokenizer | None, path: Path) -> None:
    """The folder appears whole or not at all, in place of any that is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", dir=path.parent) as scratch, quiet_transformers(), saving():
        model.save_pretrained(Path(scratch, "model"))
        if tokenizer is not None:
            tokenizer.save_pretrained(Path(scratch, "model"))
        shutil.rmtree(path, ignore_errors=True)
        Path(scratch, "model").rename(path)


def _fuse_gelu(model: Model) -> None:
    """GPT-2's GELU is written out as eight operations. Torch has the same formula as one."""
    from transformers.activations import NewGELUActivation

    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))


def _remedy(error: BaseException) -> str:
    text = str(error).lower()
    if "trust_remote_code" in text:
        return "It runs code of its own: pass --trust-remote-code if you trust it."
    if isinstance(error, SafetensorError):
        return "Its weights file is damaged or cut short: download or save it again."
    if "safetensors" in text:
        return "Only safetensors weights are read, never pickles: save it again with save_pretrained()."
    if "unrecognized configuration class" in text:
        return "It is not a causal language model: choose one that is."
    if "adapter" in text or "target module" in text or "size mismatch" in text:
        return "It does not fit its base model: give the one that it was tuned from."
    return f"{NO_NETWORK}, or train from scratch with --model tiny."


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hold back the library's own progress bars and advice, which would break up ours."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """No dropout and no gradients; afterwards each module is back in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode
            if reshard := getattr(module, "reshard", None):  # FSDP2 keeps its root gathered until a backward pass
                reshard()


def smallest_setting(model: Model, *names: str) -> int:
    """The least of these lengths in the model's configuration; very large if it sets none."""
    config = model.config.get_text_config()
    lengths = [getattr(config, name, None) for name in names]
    return min((n for n in lengths if isinstance(n, int) and n > 0), default=2**31)


def context_length(model: Model) -> int:
    return smallest_setting(model, "max_position_embeddings", "n_positions", "max_seq_len")
