"""Did the model learn the facts, or only their form, and when?

The names below are the whole public interface. They load on first use, so that importing the
package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stagewise._api.report import compare as compare
    from stagewise._api.report import report as report
    from stagewise._api.run import run as run
    from stagewise._api.score import score as score
    from stagewise._asking.ask import ask as ask
    from stagewise._data.read import read_facts as read_facts
    from stagewise._data.sources import read_corpus as read_corpus
    from stagewise._errors import InputError as InputError
    from stagewise._export.compare_models import compare_models as compare_models
    from stagewise._integrations.lightning import LightningMonitor as LightningMonitor
    from stagewise._integrations.monitor import Monitor as Monitor
    from stagewise._integrations.trainer import TrainerMonitor as TrainerMonitor
    from stagewise._integrations.trainer_teacher import TrainerTeacher as TrainerTeacher
    from stagewise._paper.reproduce import reproduce as reproduce
    from stagewise._paper.theory.data import theory_prompts as theory_prompts
    from stagewise._paper.theory.plain import ReluAttention as ReluAttention
    from stagewise._paper.theory.run import theory as theory
    from stagewise._runs.scan import scan as scan
    from stagewise._spectra.edit import edit as edit
    from stagewise._spectra.spectrum import spectrum as spectrum
    from stagewise._stages.finder import find_stages as find_stages
    from stagewise._teaching.teach import teach as teach
    from stagewise._training.focus import FocusSampler as FocusSampler

_HOMES = {
    "FocusSampler": "_training.focus",
    "InputError": "_errors",
    "LightningMonitor": "_integrations.lightning",
    "Monitor": "_integrations.monitor",
    "ReluAttention": "_paper.theory.plain",
    "TrainerMonitor": "_integrations.trainer",
    "TrainerTeacher": "_integrations.trainer_teacher",
    "ask": "_asking.ask",
    "compare": "_api.report",
    "compare_models": "_export.compare_models",
    "edit": "_spectra.edit",
    "find_stages": "_stages.finder",
    "read_corpus": "_data.sources",
    "read_facts": "_data.read",
    "report": "_api.report",
    "reproduce": "_paper.reproduce",
    "run": "_api.run",
    "scan": "_runs.scan",
    "score": "_api.score",
    "spectrum": "_spectra.spectrum",
    "teach": "_teaching.teach",
    "theory": "_paper.theory.run",
    "theory_prompts": "_paper.theory.data",
}
# LightningMonitor is left out so that `import *` works without Lightning.
__all__ = [name for name in _HOMES if name != "LightningMonitor"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stagewise' has no attribute {name!r}")
    return getattr(import_module(f"stagewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
