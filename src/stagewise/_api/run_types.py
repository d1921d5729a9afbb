"""Which analysis and page a run folder gets. Each feature that writes runs has a line here."""

from stagewise._errors import InputError
from stagewise._paper.facts.page import REPRODUCTION_RUN
from stagewise._paper.proteins.page import PROTEINS_RUN
from stagewise._paper.theory.run_type import THEORY_RUN
from stagewise._record.folder import RunFolder
from stagewise._runs.reporting import MODEL_RUN, RunType
from stagewise._spectra.page import MODEL_RUN_WITH_SPECTRA, SPECTRUM_RUN

# By the `source` in the folder's manifest.
RUN_TYPES = {
    "facts": MODEL_RUN_WITH_SPECTRA,
    "pairs": MODEL_RUN,
    "proteins": PROTEINS_RUN,
    "served": MODEL_RUN,
    "spectrum": SPECTRUM_RUN,
    "text": MODEL_RUN_WITH_SPECTRA,
    "theory": THEORY_RUN,
}


def run_type_of(folder: RunFolder) -> RunType:
    """Return the type of the run in this folder."""
    source = folder.manifest.source
    if source not in RUN_TYPES:
        raise InputError(f"{folder.path} is a run of {source!r}. Upgrade stagewise to open it.")
    if folder.manifest.experiment:
        return REPRODUCTION_RUN
    return RUN_TYPES[source]
