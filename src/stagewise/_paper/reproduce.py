"""`reproduce`: choose an experiment's data and preset, run it, and report."""

import os

from stagewise._analysis.results import Result
from stagewise._data.corpus import Corpus
from stagewise._data.datasets.named import downloaded
from stagewise._data.formats.tables import Source
from stagewise._errors import InputError, require_count, require_one_of, require_seed
from stagewise._models.hub import located
from stagewise._paper.facts.page import REPRODUCTION_RUN
from stagewise._paper.facts.run import reproduce_facts
from stagewise._paper.presets import EXPERIMENTS, FACTS, GPT2, PROTEINS
from stagewise._paper.proteins.data import read_proteins
from stagewise._paper.proteins.page import PROTEINS_RUN
from stagewise._paper.proteins.run import reproduce_proteins
from stagewise._paths import PathLike
from stagewise._record.opening import choose_folder
from stagewise._runs.reporting import draw_report, noting_what_is_kept
from stagewise._training.loop import RunOptions
from stagewise._training.settings import TINY, Settings, model_name


def reproduce(
    experiment: str,
    *,
    full: bool = False,
    data: Source | Corpus | None = None,
    test: PathLike | None = None,
    classes: int | None = None,
    model: PathLike | None = None,
    steps: int | None = None,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    resume: bool = False,
    device: str = "auto",
    revision: str | None = None,
    progress: bool = False,
) -> Result:
    """Run `"counterfact"`, `"hotpotqa"` or `"proteins"`, at a small size or in `full`.

    `data` stands in for the download, and the other arguments for the preset's values. For proteins, `test` holds
    the held-out chains, and `classes` is 3 or 8. docs/reproduction.md has the rest.
    """
    require_one_of("The experiment", experiment := experiment.lower(), EXPERIMENTS)
    require_seed(seed)
    if limit is not None:
        require_count("--limit", limit, 2)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("reproduce runs in one process. Start it without torchrun.")
    proteins = experiment == "proteins"
    if not proteins and (test is not None or classes is not None or model == TINY):
        raise InputError(f"--test, --classes and --model {TINY} are for proteins. Drop them.")
    require_one_of("--classes", str(classes := 3 if classes is None else classes), ("3", "8"))
    name = located(model_name(model or (TINY if proteins else GPT2)), revision)
    settings = Settings(model=name, steps=steps, lr=lr, limit=limit, seed=seed)
    folder = choose_folder(out, f"{experiment}-full" if full else experiment, resume)
    options = RunOptions(device, progress, resume)
    run_type = PROTEINS_RUN if proteins else REPRODUCTION_RUN
    with noting_what_is_kept(folder, run_type, "the same command, and --resume"):
        if not proteins:
            usual = ["hotpotqa-train", experiment] if full and experiment == "hotpotqa" else [experiment]
            sources = list(map(downloaded, usual)) if data is None else [data]
            reproduce_facts(folder, experiment, sources, FACTS[experiment, full], settings, full, options)
        elif data is None or isinstance(data, str | os.PathLike):
            chains = read_proteins(downloaded("flip") if data is None else data, test, classes, seed)
            reproduce_proteins(folder, chains, classes, PROTEINS[name == TINY, full], settings, options)
        else:
            raise InputError("Proteins are read from files. Give FLIP's folder, or a NetSurfP table.")
    return draw_report(folder, run_type)
