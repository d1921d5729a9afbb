"""From a run folder of any sort to its analysis."""

from collections.abc import Callable

from stagewise._analysis.facts import analyse_facts
from stagewise._analysis.pairs import analyse_pairs
from stagewise._analysis.proteins import analyse_proteins
from stagewise._analysis.reproduction import analyse_reproduction
from stagewise._analysis.results import Analysis
from stagewise._analysis.running_text import analyse_text
from stagewise._analysis.served import analyse_served
from stagewise._analysis.spectra import analyse_spectrum
from stagewise._analysis.theory.results import analyse_theory
from stagewise._errors import InputError
from stagewise._record.folder import RunFolder

SOURCES: dict[str, Callable[[RunFolder], Analysis]] = {
    "facts": analyse_facts,
    "pairs": analyse_pairs,
    "proteins": analyse_proteins,
    "served": analyse_served,
    "spectrum": analyse_spectrum,
    "text": analyse_text,
    "theory": analyse_theory,
}


def analyse(folder: RunFolder) -> Analysis:
    source, experiment = folder.manifest.source, folder.manifest.experiment
    if source not in SOURCES:
        raise InputError(f"{folder.path} is a run of {source!r}. Upgrade stagewise to open it.")
    if not folder.probes():
        raise InputError(f"{folder.path} has no finished probe yet. Wait for one, or run it again.")
    return analyse_reproduction(folder, experiment["name"]) if experiment else SOURCES[source](folder)
