"""Load a causal model and its tokenizer, without pickles and, unless asked, without remote code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from stagewise._errors import InputError

# transformers' models and tokenizers have no common type that says what we use of them.
Model = Any
Tokenizer = Any


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({_first_line(error)}). Use cpu, cuda, cuda:N, mps or auto."
        ) from None


def load_model(name: str | os.PathLike[str], device: str, trust_remote_code: bool) -> tuple[Model, Tokenizer]:
    """A model from the hub or a folder, in float32."""
    name, place = os.fspath(name), choose_device(device)
    if Path(name).exists() and not any(Path(name).glob("*config.json")):
        raise InputError(f"--model {name} is not a model's folder: it has no config.json.")
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    try:
        with quiet_transformers():
            options: dict[str, Any] = {"trust_remote_code": trust_remote_code}
            AutoConfig.from_pretrained(name, **options)
            tokenizer = AutoTokenizer.from_pretrained(name, **options)
            model, loading = AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
            )
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise InputError(f"--model {name} cannot be loaded. {_remedy(error)} ({_first_line(error)})") from None
    if loading["missing_keys"]:
        raise InputError(
            f"--model {name} lacks weights such as {min(loading['missing_keys'])}, which would be random. "
            "Give a complete causal language model."
        )
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise InputError(f"--model {name} has no tokenizer. Save one there with tokenizer.save_pretrained().")
    _fuse_gelu(model)
    return model.to(place).eval(), tokenizer


def _fuse_gelu(model: Model) -> None:
    """GPT-2's GELU is written out as eight operations. Torch has the same formula as one."""
    from transformers.activations import NewGELUActivation

    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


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
    return (
        "Check the name, and that the hub can be reached. With no network, give a folder, "
        "or train from scratch with --model tiny."
    )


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


def smallest_setting(model: Model, *names: str) -> int:
    """The least of these lengths in the model's configuration; very large if it sets none."""
    config = model.config.get_text_config()
    lengths = [getattr(config, name, None) for name in names]
    return min((n for n in lengths if isinstance(n, int) and n > 0), default=2**31)


def context_length(model: Model) -> int:
    return smallest_setting(model, "max_position_embeddings", "n_positions", "max_seq_len")
