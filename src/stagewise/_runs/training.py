"""What `run` and `teach` share: start a run or resume it, train, and report."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.corpus import Corpus
from stagewise._data.costs.outside import read_outside
from stagewise._data.costs.own_text import read_own_text
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._data.options import Reading
from stagewise._data.pairs import PairSet
from stagewise._data.running_text import RunningText
from stagewise._data.selection import select
from stagewise._data.sources import as_facts
from stagewise._errors import InputError
from stagewise._models.ranks import ALONE, Ranks, join_process_group
from stagewise._options.config import CONFIG_FOLDER, Config
from stagewise._probes.plan import Plan, plan_probes
from stagewise._record.corpus import digest
from stagewise._record.opening import choose_folder, is_run
from stagewise._runs.data import FILE_OPTIONS
from stagewise._runs.options import TrainingCommand
from stagewise._runs.reporting import MODEL_RUN, RunType, draw_report, noting_what_is_kept
from stagewise._runs.resuming import Inputs, Setup, resumed_setup
from stagewise._training.loop import Job, LoopOptions, seeded, train
from stagewise._training.settings import DEFAULT_MODEL, Settings, model_name


class Method(NamedTuple):
    """A command that trains.

    Attributes:
        name: The command's name.
        defaults: Its settings, before the user's choices.
        for_facts: Fills in the settings that depend on the number of texts.
        job: Loads the model, and returns what the loop runs.
        extends: Whether a finished run can be given more steps.
        run_type: How its runs are reported.
        prepare: Turns the facts that are chosen into those that are trained, if the two differ.
    """

    name: str
    defaults: Settings
    for_facts: Callable[[Settings, int], Settings]
    job: Callable[[Settings, Plan, LoopOptions], Job]
    extends: bool = True
    run_type: RunType = MODEL_RUN
    prepare: Callable[[Corpus], Corpus] | None = None


def train_and_report(
    method: Method, options: TrainingCommand, data: Corpus | RunningText | None, pairs: PairSet | None = None
) -> FactsResult | TextResult:
    """Train on the data, or with none on that of the run to resume or the built-in facts, and draw the report."""
    inputs = Inputs(
        chosen=_chosen_settings(options),
        data=data,
        pairs=pairs,
        own_text=read_own_text(options.own_text),
        outside=read_outside(options.outside),
        judge=options.judge,
    )
    ranks, device = join_process_group(options.device)
    loop_options = options.part(LoopOptions, device=device, ranks=ranks)
    if loop_options.fsdp and ranks == ALONE:
        raise InputError("--fsdp needs several processes. Start them with torchrun or `accelerate launch`.")

    path = ranks.first(lambda: choose_folder(options.out, _folder_name(inputs), options.resume))
    if ranks.first(lambda: is_run(path)):
        setup = resumed_setup(path, method.name, method.extends, inputs, ranks)
    elif options.resume and options.data is None:
        raise InputError(f"There is no run to resume in {path}. Check --out, or drop --resume to start one.")
    else:
        setup = _new_setup(method, inputs, options.resume)
        loop_options = loop_options.changed(config=_config(method, options, setup))

    if setup.has_steps_left:
        _train(method, setup, path, loop_options, ranks)
    result = ranks.first(lambda: draw_report(path, method.run_type, judge=options.judge))
    return cast(FactsResult | TextResult, result)


def _chosen_settings(options: TrainingCommand) -> dict[str, Any]:
    """Return the settings that the user set. A resumed run must agree with these, and ignores the defaults."""
    chosen = options.chosen(Settings)
    for name in ("model", "writer"):
        if name in chosen:
            chosen[name] = model_name(chosen[name])
    return chosen


def _folder_name(inputs: Inputs) -> str:
    data_name = BUILTIN if inputs.data is None else Path(inputs.data.source).stem
    model = inputs.chosen.get("model", DEFAULT_MODEL)
    return f"{data_name}-{Path(model).name}"


def _new_setup(method: Method, inputs: Inputs, asked_to_resume: bool) -> Setup:
    """Return the settings and the plan of a run that starts at step 0."""
    settings = method.defaults.changed(**inputs.chosen)
    settings.check_combination()
    if isinstance(inputs.data, RunningText):
        plan = plan_probes(inputs.data, inputs.pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
        settings = settings.for_text(len(inputs.data))
        data_digest = inputs.data.digest
    else:
        whole_corpus = inputs.data or as_facts(BUILTIN)
        corpus = _to_train(whole_corpus, method, settings)
        if asked_to_resume:
            corpus = replace(corpus, notes=(*corpus.notes, "There was no run to resume, so this one began at step 0."))
        plan = plan_probes(corpus, inputs.pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
        settings = method.for_facts(settings, len(corpus.texts))
        data_digest = digest(whole_corpus)
    plan = replace(plan, digest=data_digest, own_text=inputs.own_text)
    return Setup(settings, plan.with_replies(inputs.judge, inputs.outside), has_steps_left=True)


def _to_train(data: Corpus, method: Method, settings: Settings) -> Corpus:
    """Return the corpus that is trained. It is chosen first, so that no part of a held-out text is."""
    if method.prepare is None:
        return select(data, settings.limit, settings.hold_out, settings.seed)
    if settings.limit or settings.hold_out:
        data = select(data, settings.limit, settings.hold_out, settings.seed)
    return method.prepare(data)


def _config(method: Method, options: TrainingCommand, setup: Setup) -> Config:
    """Return the config that repeats a new run, with every default filled in."""
    settings = {name: value for name, value in setup.settings if name in type(options).model_fields}
    if not setup.settings.lora:
        settings["lora_rank"] = None
    if "patience" not in options.chosen():
        settings["patience"] = None  # It follows from the data, and would stand in the way of another --steer.
    config = Config.of(method.name, options, FILE_OPTIONS).with_values(**settings)
    if "data" in config.in_memory and setup.plan.corpus:
        # The run folder holds the facts, as they were read and chosen.
        done_already = dict.fromkeys([*Reading.model_fields, "limit", "hold_out"])
        return config.with_values(data=CONFIG_FOLDER, **done_already)
    return config


def _train(method: Method, setup: Setup, path: Path, options: LoopOptions, ranks: Ranks) -> None:
    how_to_continue = f"stagewise {method.name} --resume --out {shlex.quote(str(path))}"
    with (
        noting_what_is_kept(path, method.run_type, how_to_continue, speaks=ranks.rank == 0),
        seeded(setup.settings.seed),
    ):
        job = method.job(setup.settings, replace(setup.plan, every_fact=True), options)
        train(path, job, options)
