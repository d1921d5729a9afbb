"""Turn the ways in which the libraries fail into errors with a remedy, and keep them quiet otherwise."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

import torch
from packaging.version import Version
from safetensors import SafetensorError

from stagewise._errors import InputError
from stagewise._models.hub import NETWORK_ADVICE, first_line

# The ways to make a model take less memory.
MEMORY_REMEDY = (
    "--dtype bfloat16, --quantize 4bit for a model with no experts, or --device-map auto to use several devices"
)

_NO_CONVERSION_VARIABLE = "DISABLE_SAFETENSORS_CONVERSION"


class OutOfMemory(OSError):
    """Memory ran out. The message says during what, and what to try."""

    def __init__(self, doing: str, remedy: str = MEMORY_REMEDY) -> None:
        super().__init__(f"Memory ran out while {doing}. Try {remedy}.")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error says that memory ran out, on any device."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # The CPU's and Apple's allocators raise a plain RuntimeError, so only its message tells.
    if isinstance(error, RuntimeError):
        message = str(error)
        return "out of memory" in message or "allocate memory" in message
    return False


def optional_package(package: str, needed_for: str, least_version: str) -> Any:
    """Import and return a package that only some users need, or raise `InputError` with how to install it.

    `needed_for` opens the message, as in "Adapters need".
    """
    remedy = f"Install it with: pip install '{package}>={least_version}'"
    try:
        module = import_module(package)
    except ImportError:
        raise InputError(f"{needed_for} the {package} package. {remedy}") from None
    if Version(version(package)) < Version(least_version):
        raise InputError(f"{needed_for} {package} {least_version} or later, and this is {version(package)}. {remedy}")
    return module


@contextmanager
def explain_load_errors(name: str) -> Iterator[None]:
    """Run a block that loads this model quietly, and turn the libraries' errors into ones with a remedy."""
    try:
        with _no_conversion_on_hub(), quiet_transformers():
            yield
    except (InputError, OutOfMemory):
        raise
    except (OSError, ValueError, RuntimeError, ImportError, MemoryError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise OutOfMemory(f"loading {name}") from None
        raise InputError(f"{name} cannot be loaded. {_remedy(error)} ({first_line(error)})") from None


@contextmanager
def _no_conversion_on_hub() -> Iterator[None]:
    """Keep transformers from asking the hub to convert a model that has only pickles, as it otherwise does."""
    earlier_value = os.environ.get(_NO_CONVERSION_VARIABLE)
    os.environ[_NO_CONVERSION_VARIABLE] = "1"
    try:
        yield
    finally:
        if earlier_value is None:
            del os.environ[_NO_CONVERSION_VARIABLE]
        else:
            os.environ[_NO_CONVERSION_VARIABLE] = earlier_value


def _remedy(error: BaseException) -> str:
    """Return the advice for an error in loading. The libraries give most causes no type of their own."""
    message = str(error).lower()
    if "trust_remote_code" in message:
        return "It runs code of its own: pass --trust-remote-code if you trust it."
    if isinstance(error, SafetensorError):
        return "Its weights file is damaged or cut short: download or save it again."
    if "offload" in message or "dispatched on the cpu" in message:
        return "It does not fit on the devices: try --dtype bfloat16 or --quantize 4bit."
    if "safetensors" in message:
        return "Only safetensors weights are read, never pickles: save it again with save_pretrained()."
    if "unrecognized configuration class" in message:
        return "It is not a causal language model: choose one that is."
    if "adapter" in message or "target module" in message or "size mismatch" in message:
        return "It does not fit its base model: give the one that it was tuned from."
    if isinstance(error, ImportError):
        return "It needs a package that is not installed."
    return f"{NETWORK_ADVICE}, or train from scratch with --model tiny --judge none."


@contextmanager
def explain_save_errors() -> Iterator[None]:
    """Run a block that saves weights, and raise `OSError` in place of safetensors' own error for a full disk."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(str(error)) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hold back the library's own progress bars and advice, which would break up ours."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
