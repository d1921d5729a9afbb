"""The probes of a language model. `run`, `scan` and the monitors all take theirs from here."""

from collections.abc import Callable

from stagewise._engine.language_model import LanguageModel
from stagewise._probes.costs import blurting_probe, forgetting_probe
from stagewise._probes.facts import facts_probe
from stagewise._probes.general_loss import general_loss_probe, own_text_probe
from stagewise._probes.interface import Probe
from stagewise._probes.pairs import pairs_probe
from stagewise._probes.plan import Plan
from stagewise._probes.recall import outside_probe, recall_probe
from stagewise._probes.running_text import text_probe
from stagewise._probes.search import search_probe

FeatureProbe = Callable[[LanguageModel], Probe | None]

# Each gives None for a run whose plan does not call for it.
PROBES: list[Callable[[LanguageModel, Plan], Probe | None]] = [
    facts_probe,
    recall_probe,
    outside_probe,
    search_probe,
    text_probe,
    pairs_probe,
    general_loss_probe,
    own_text_probe,
    forgetting_probe,
    blurting_probe,
]


def make_probes(lm: LanguageModel, plan: Plan, *feature_probes: FeatureProbe) -> list[Probe]:
    """Return the probes that the plan calls for, and then those of the features."""
    probes = [make_probe(lm, plan) for make_probe in PROBES]
    probes += [make_probe(lm) for make_probe in feature_probes]
    return [probe for probe in probes if probe is not None]
