"""Did the model learn the facts, or only their form, and when?

The names in `__all__` are the whole public interface. They load on first use, so that importing the
package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stagewise._api.edit import edit
    from stagewise._api.report import compare, report
    from stagewise._api.run import run
    from stagewise._api.scan import scan
    from stagewise._api.score import score
    from stagewise._api.spectrum import spectrum
    from stagewise._data.read import read_facts
    from stagewise._errors import InputError
    from stagewise._integrations.lightning import LightningMonitor as LightningMonitor
    from stagewise._integrations.monitor import Monitor
    from stagewise._integrations.trainer import TrainerMonitor
    from stagewise._paper.reproduce import reproduce
    from stagewise._paper.theory.data import theory_prompts
    from stagewise._paper.theory.plain import ReluAttention
    from stagewise._paper.theory.run import theory
    from stagewise._stages.finder import find_stages
    from stagewise._training.focus import FocusSampler

# LightningMonitor is public too. It is left out here so that `import *` works without Lightning.
__all__ = [
    "FocusSampler",
    "InputError",
    "Monitor",
    "ReluAttention",
    "TrainerMonitor",
    "compare",
    "edit",
    "find_stages",
    "read_facts",
    "report",
    "reproduce",
    "run",
    "scan",
    "score",
    "spectrum",
    "theory",
    "theory_prompts",
]

_HOMES = {
    "FocusSampler": "_training.focus",
    "InputError": "_errors",
    "LightningMonitor": "_integrations.lightning",
    "Monitor": "_integrations.monitor",
    "ReluAttention": "_paper.theory.plain",
    "TrainerMonitor": "_integrations.trainer",
    "compare": "_api.report",
    "edit": "_api.edit",
    "find_stages": "_stages.finder",
    "read_facts": "_data.read",
    "report": "_api.report",
    "reproduce": "_paper.reproduce",
    "run": "_api.run",
    "scan": "_api.scan",
    "score": "_api.score",
    "spectrum": "_api.spectrum",
    "theory": "_paper.theory.run",
    "theory_prompts": "_paper.theory.data",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stagewise' has no attribute {name!r}")
    return getattr(import_module(f"stagewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
