"""The probes of a language model. `run`, `scan` and the monitors all take theirs from here."""

from collections.abc import Callable

from stagewise._probes.asides import blurting_probe, forgetting_probe
from stagewise._probes.facts import facts_probe
from stagewise._probes.general_loss import general_loss_probe, own_text_probe
from stagewise._probes.interface import Probe
from stagewise._probes.pairs import pairs_probe
from stagewise._probes.plan import Plan
from stagewise._probes.recall import outside_probe, recall_probe
from stagewise._probes.running_text import text_probe
from stagewise._probes.spectra import spectra_probe
from stagewise._scoring.language_model import LanguageModel

# Each gives None for a run whose plan does not call for it.
PROBES: list[Callable[[LanguageModel, Plan], Probe | None]] = [
    facts_probe,
    recall_probe,
    outside_probe,
    text_probe,
    pairs_probe,
    spectra_probe,
    general_loss_probe,
    own_text_probe,
    forgetting_probe,
    blurting_probe,
]


def make_probes(lm: LanguageModel, plan: Plan) -> list[Probe]:
    return [probe for make in PROBES if (probe := make(lm, plan))]
