"""Did the model learn the facts, or only their form, and when?

The names in `__all__` are the whole public interface. They load on first use, so that importing the
package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stagewise._data.read import read_facts
    from stagewise._errors import InputError
    from stagewise._report.write import compare, report
    from stagewise._reproduce.reproduce import reproduce
    from stagewise._scoring.score import score
    from stagewise._spectra.edit import edit
    from stagewise._spectra.spectrum import spectrum
    from stagewise._stages.finder import find_stages
    from stagewise._steering.focus import FocusSampler
    from stagewise._theory.data import theory_prompts
    from stagewise._theory.plain import ReluAttention
    from stagewise._theory.run import theory
    from stagewise._training.run import run
    from stagewise._watching.lightning import LightningMonitor as LightningMonitor
    from stagewise._watching.monitor import Monitor
    from stagewise._watching.scan import scan
    from stagewise._watching.trainer import TrainerMonitor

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
    "FocusSampler": "_steering.focus",
    "InputError": "_errors",
    "LightningMonitor": "_watching.lightning",
    "Monitor": "_watching.monitor",
    "ReluAttention": "_theory.plain",
    "TrainerMonitor": "_watching.trainer",
    "compare": "_report.write",
    "edit": "_spectra.edit",
    "find_stages": "_stages.finder",
    "read_facts": "_data.read",
    "report": "_report.write",
    "reproduce": "_reproduce.reproduce",
    "run": "_training.run",
    "scan": "_watching.scan",
    "score": "_scoring.score",
    "spectrum": "_spectra.spectrum",
    "theory": "_theory.run",
    "theory_prompts": "_theory.data",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stagewise' has no attribute {name!r}")
    return getattr(import_module(f"stagewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
