"""`reproduce`: choose an experiment's data and preset, run it, and report."""

import os
from pathlib import Path

from stagewise._analysis.results import Result
from stagewise._data.corpus import Corpus
from stagewise._data.datasets.named import fetch_dataset
from stagewise._data.formats.tables import Source
from stagewise._errors import InputError
from stagewise._models.hub import resolve_revision
from stagewise._options.config import Config
from stagewise._options.keywords import takes_fields_of
from stagewise._paper.facts.page import REPRODUCTION_RUN
from stagewise._paper.facts.run import reproduce_facts
from stagewise._paper.options import ReproduceOptions
from stagewise._paper.presets import FACTS, GPT2, PROTEINS
from stagewise._paper.proteins.data import read_proteins
from stagewise._paper.proteins.page import PROTEINS_RUN
from stagewise._paper.proteins.run import reproduce_proteins
from stagewise._record.opening import choose_folder
from stagewise._runs.data import FILE_OPTIONS
from stagewise._runs.reporting import draw_report, noting_what_is_kept
from stagewise._training.loop import LoopOptions
from stagewise._training.settings import TINY, Settings, model_name

DEFAULT_CLASSES = 3


@takes_fields_of(ReproduceOptions)
def reproduce(options: ReproduceOptions) -> Result:
    """Run one of the paper's experiments, at a small size or in `full`. docs/reproduction.md describes them."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("reproduce runs in one process. Start it without torchrun.")
    is_proteins = options.experiment == "proteins"
    has_protein_options = options.test is not None or options.classes is not None or options.model == TINY
    if has_protein_options and not is_proteins:
        raise InputError(f"--test, --classes and --model {TINY} are for proteins. Drop them.")

    default_model = TINY if is_proteins else GPT2
    model = resolve_revision(model_name(options.model or default_model), options.revision)
    settings = options.part(Settings, model=model, revision=None, dtype="float32")
    loop_options = options.part(LoopOptions, config=Config.of("reproduce", options, FILE_OPTIONS))
    folder_name = f"{options.experiment}-full" if options.full else options.experiment
    folder = choose_folder(options.out, folder_name, options.resume)

    run_type = PROTEINS_RUN if is_proteins else REPRODUCTION_RUN
    run_experiment = _run_on_proteins if is_proteins else _run_on_facts
    with noting_what_is_kept(folder, run_type, "the same command, and --resume"):
        run_experiment(folder, options, settings, loop_options)
    return draw_report(folder, run_type)


def _run_on_facts(folder: Path, options: ReproduceOptions, settings: Settings, loop_options: LoopOptions) -> None:
    sources: list[Source | Corpus]
    if options.data is not None:
        sources = [options.data]
    elif options.full and options.experiment == "hotpotqa":
        sources = [fetch_dataset("hotpotqa-train"), fetch_dataset("hotpotqa")]
    else:
        sources = [fetch_dataset(options.experiment)]
    preset = FACTS[options.experiment, options.full]
    reproduce_facts(folder, options.experiment, sources, preset, settings, options.full, loop_options)


def _run_on_proteins(folder: Path, options: ReproduceOptions, settings: Settings, loop_options: LoopOptions) -> None:
    source = fetch_dataset("flip") if options.data is None else options.data
    if not isinstance(source, str | os.PathLike):
        raise InputError("Proteins are read from files. Give FLIP's folder, or a NetSurfP table.")
    classes = options.classes or DEFAULT_CLASSES
    chains = read_proteins(source, options.test, classes, options.seed)
    start = "scratch" if settings.model == TINY else "pretrained"
    size = "full" if options.full else "small"
    preset = PROTEINS[start, size]
    reproduce_proteins(folder, chains, classes, preset, settings, loop_options)
