"""How a run of the theory is reported."""

from stagewise._paper.theory.analysis.results import TheoryAnalysis, analyse_theory
from stagewise._paper.theory.page import setting_page
from stagewise._paper.theory.sweep_page import sweep_page
from stagewise._report.page import Page
from stagewise._runs.reporting import RunType


def theory_page(run: TheoryAnalysis) -> Page:
    """Return the page of a sweep, or of one setting."""
    if run.history.manifest.vary:
        return sweep_page(run)
    return setting_page(run)


THEORY_RUN = RunType(analyse_theory, theory_page)
