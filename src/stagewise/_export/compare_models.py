"""`compare_models`: ask a chain of models for the same facts, and find the step that lost each one."""

import os
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from stagewise._data.corpus import Corpus
from stagewise._data.sources import Data
from stagewise._errors import InputError
from stagewise._export.analysis import Step
from stagewise._export.chain import AskedRun, Chain
from stagewise._export.options import CompareModelsOptions
from stagewise._export.page import with_steps
from stagewise._models.ranks import join_process_group
from stagewise._options.keywords import takes_fields_of
from stagewise._progress import progress_bar
from stagewise._record.opening import open_run
from stagewise._runs.comparing import COMPARISON, Comparison, draw_comparison
from stagewise._runs.data import read_data
from stagewise._runs.regrading import with_one_judge
from stagewise._runs.reporting import MODEL_RUN, RunReport, check_outputs, read_report


@takes_fields_of(CompareModelsOptions)
def compare_models(options: CompareModelsOptions) -> Comparison:
    """Compare models in the order in which they were made, and say in `steps` why each lost facts.

    If there are adapters, `quantize` is for their base alone, as in QLoRA.
    """
    names = [os.fspath(name) for name in options.models]
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError("A comparison needs two or more different models.")
    check_outputs(options.out or COMPARISON, options.charts)
    data = read_data(options.data, options)
    chain = Chain(names, options)
    folders = chain.record(data, options.data)
    ranks, _ = join_process_group(options.device)
    return ranks.first(partial(_comparison, chain, data, folders))


def _comparison(chain: Chain, data: Data, paths: dict[str, Path]) -> Comparison:
    """Draw the comparison of the models' run folders, with the steps from each model to the next."""
    folders = with_one_judge([open_run(path) for path in paths.values()], None)
    reports = {name: read_report(folder, MODEL_RUN) for name, folder in zip(paths, folders, strict=True)}
    steps = _steps(chain, data, reports) if isinstance(data, Corpus) else []
    last_page = reports[chain.names[-1]].page
    comparison = draw_comparison(
        reports, chain.options.out, chain.options.charts, lambda page: with_steps(page, steps, last_page)
    )
    return replace(comparison, steps=tuple(steps))


def _steps(chain: Chain, corpus: Corpus, reports: dict[str, RunReport]) -> list[Step]:
    """Return what each model lost and gained against the one before it, and why."""
    runs = {name: report.analysis for name, report in reports.items() if isinstance(report.analysis, AskedRun)}
    steps = []
    with progress_bar("Finding causes", len(chain.names) - 1, chain.options.progress) as bar:
        for before, after in pairwise(runs):
            steps.append(chain.step(corpus, before, after, runs))
            bar.reach(len(steps))
    return steps
