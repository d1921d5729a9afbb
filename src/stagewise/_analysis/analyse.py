"""Choose the analysis that fits the run folder of a language model."""

from collections.abc import Callable

from stagewise._analysis.facts import analyse_facts
from stagewise._analysis.pairs import analyse_pairs
from stagewise._analysis.results import Analysis
from stagewise._analysis.running_text import analyse_text
from stagewise._analysis.served import analyse_served
from stagewise._record.folder import RunFolder

_ANALYSIS_BY_SOURCE: dict[str, Callable[[RunFolder], Analysis]] = {
    "facts": analyse_facts,
    "pairs": analyse_pairs,
    "served": analyse_served,
    "text": analyse_text,
}


def analyse(folder: RunFolder) -> Analysis:
    """Analyse a run on facts, minimal pairs or running text, or a served model's replies."""
    analyse_source = _ANALYSIS_BY_SOURCE[folder.manifest.source]
    return analyse_source(folder)
