"""Turn the ways in which the libraries fail into errors with a remedy, and keep them quiet otherwise."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch
from safetensors import SafetensorError

from stagewise._errors import InputError
from stagewise._models.hub import NO_NETWORK, first_line

_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
SMALLER = "--dtype bfloat16, --quantize 4bit, or --device-map auto to use several devices"


class OutOfMemory(OSError):
    def __init__(self, doing: str, remedy: str = SMALLER) -> None:
        super().__init__(f"Memory ran out while {doing}. Try {remedy}.")


def is_out_of_memory(error: BaseException) -> bool:
    """The CPU's and Apple's allocators raise a plain RuntimeError."""
    said = isinstance(error, RuntimeError) and any(text in str(error) for text in ("out of memory", "allocate memory"))
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def extra(package: str, needed_for: str, least: str) -> Any:
    """A package that only some users need."""
    try:
        return import_module(package)
    except ImportError:
        raise InputError(
            f"{needed_for} the {package} package. Install it with: pip install '{package}>={least}'"
        ) from None


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Unless it is told not to, transformers asks the hub to convert a model that has only pickles."""
    before = os.environ.get(_NO_CONVERSION)
    os.environ[_NO_CONVERSION] = "1"
    try:
        with quiet_transformers():
            yield
    except (InputError, OutOfMemory):
        raise
    except (OSError, ValueError, RuntimeError, ImportError, MemoryError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise OutOfMemory(f"loading {name}") from None
        raise InputError(f"{name} cannot be loaded. {_remedy(error)} ({first_line(error)})") from None
    finally:
        del os.environ[_NO_CONVERSION]
        os.environ.update({} if before is None else {_NO_CONVERSION: before})


def _remedy(error: BaseException) -> str:
    text = str(error).lower()
    if "trust_remote_code" in text:
        return "It runs code of its own: pass --trust-remote-code if you trust it."
    if isinstance(error, SafetensorError):
        return "Its weights file is damaged or cut short: download or save it again."
    if "offload" in text or "dispatched on the cpu" in text:
        return "It does not fit on the devices: try --dtype bfloat16 or --quantize 4bit."
    if "safetensors" in text:
        return "Only safetensors weights are read, never pickles: save it again with save_pretrained()."
    if "unrecognized configuration class" in text:
        return "It is not a causal language model: choose one that is."
    if "adapter" in text or "target module" in text or "size mismatch" in text:
        return "It does not fit its base model: give the one that it was tuned from."
    if isinstance(error, ImportError):
        return "It needs a package that is not installed."
    return f"{NO_NETWORK}, or train from scratch with --model tiny --judge none."


@contextmanager
def saving() -> Iterator[None]:
    """safetensors has an error of its own for a full disk."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(str(error)) from error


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
