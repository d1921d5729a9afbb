"""`run`: plain fine-tuning, with its stages dated."""

from functools import partial

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._data.sources import as_trainable
from stagewise._options.keywords import takes_fields_of
from stagewise._probes.plan import Plan
from stagewise._runs.data import read_data, read_probed_pairs
from stagewise._runs.options import RunOptions
from stagewise._runs.training import Method, train_and_report
from stagewise._spectra.page import MODEL_RUN_WITH_SPECTRA
from stagewise._spectra.probe import spectra_probe
from stagewise._training.loop import Job, LoopOptions
from stagewise._training.settings import Settings
from stagewise._training.tuning import fine_tuning_job

# What a run with no data draws from the built-in facts.
DEMO = Settings(limit=200, hold_out=0.2, probe_facts=64)


@takes_fields_of(RunOptions)
def run(options: RunOptions) -> FactsResult | TextResult:
    """Fine-tune a model on facts or running text, date the stages, and write a run folder with its report.

    A setting that is left out takes its default, or with `resume` the value that the run was started with.
    """
    if options.data is not None:
        data = as_trainable(read_data(options.data, options))
    elif options.has_reading_options:
        data = as_trainable(read_data(BUILTIN, options))
    else:
        data = None
    defaults = DEMO if options.data is None else Settings()
    method = Method("run", defaults, Settings.for_facts, _tuning_with_spectra, run_type=MODEL_RUN_WITH_SPECTRA)
    return train_and_report(method, options, data, read_probed_pairs(options.pairs, options))


def _tuning_with_spectra(settings: Settings, plan: Plan, options: LoopOptions) -> Job:
    """Return the job of plain fine-tuning, with a probe of the spectra."""
    return fine_tuning_job(settings, plan, options, partial(spectra_probe, layers=settings.spectra))
