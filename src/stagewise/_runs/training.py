"""What `run` and `teach` share: set a run up or take it up again, train, and report."""

import json
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import polars as pl
from pydantic import TypeAdapter

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.corpus import Corpus
from stagewise._data.costs.outside import read_outside
from stagewise._data.costs.own_text import read_own_text
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._data.formats.tables import Source
from stagewise._data.pairs import PairSet
from stagewise._data.running_text import RunningText, hold_passages
from stagewise._data.selection import select
from stagewise._data.sources import as_facts, read_corpus
from stagewise._errors import InputError, require_at_least
from stagewise._models.ranks import ALONE, launched
from stagewise._paths import PathLike, is_address
from stagewise._probes.plan import Plan, plan_probes
from stagewise._record.corpus import digest, is_same_data, stored_corpus, stored_pairs, stored_text
from stagewise._record.folder import DIVERGED, STOP, UNFINISHED, RunFolder, reading
from stagewise._record.opening import choose_folder, is_run, open_run
from stagewise._record.replies import stored_outside
from stagewise._runs.reporting import MODEL_RUN, RunType, draw_report, noting_what_is_kept
from stagewise._training.loop import Job, RunOptions, seeded, train
from stagewise._training.settings import DEFAULT_MODEL, Settings


class Method(NamedTuple):
    """A command that trains. `derived` fills in its settings for a number of texts.

    If it `extends`, a finished run can be given more steps.
    """

    name: str
    defaults: Settings
    derived: Callable[[Settings, int], Settings]
    job: Callable[[Settings, Plan, RunOptions], Job]
    extends: bool = True
    run_type: RunType = MODEL_RUN


def carry_out(
    method: Method,
    read: Corpus | RunningText | None,
    given: dict[str, Any],
    out: str | os.PathLike[str] | None,
    options: RunOptions,
    pairs: Source | PairSet | None,
    own_text: str | os.PathLike[str] | None,
    judge: PathLike | None,
    outside: PathLike | None,
) -> FactsResult | TextResult:
    """`given` holds the settings that the user chose."""
    require_at_least("--checkpoint-every", options.checkpoint_every, 0)
    paragraphs, resume = read_own_text(own_text), bool(options.resume)
    outside_prompts = read_outside(outside)
    ranks, device = launched(options.device)
    if options.fsdp and ranks == ALONE:
        raise InputError("--fsdp needs several processes. Start them with torchrun or `accelerate launch`.")
    name = f"{BUILTIN if read is None else Path(read.source).stem}-{Path(given.get('model', DEFAULT_MODEL)).name}"
    path = ranks.first(lambda: choose_folder(out, name, resume))
    if ranks.first(lambda: is_run(path)):
        # Running text lies in a scratch file, which cannot be sent to another rank.
        folder = ranks.first(lambda: open_run(path))
        each = folder.manifest.source == "text" or isinstance(read, RunningText)
        settings, plan, unfinished = (ALONE if each else ranks).first(
            lambda: _taken_up(method, folder, read, pairs, given)
        )
        if paragraphs not in ((), plan.own_text):
            raise InputError(f"{path} was not started with this --own-text. Leave it out, or start a new run.")
        if unfinished:
            plan = _with_replies_as_started(plan, folder, judge, outside_prompts)
    elif resume and read is None:
        raise InputError(f"There is no run to resume in {path}. Check --out, or drop --resume to start one.")
    else:
        (settings, plan), unfinished = _new(method, read, pairs, given, resume), True
        plan = replace(plan, own_text=paragraphs).with_replies(judge, outside_prompts)
    if unfinished:
        options = replace(options, device=device, ranks=ranks)
        command = f"stagewise {method.name} --resume --out {shlex.quote(str(path))}"
        with noting_what_is_kept(path, method.run_type, command, speaks=not ranks.rank), seeded(settings.seed):
            train(path, method.job(settings, replace(plan, every_fact=True), options), options)
    return cast(FactsResult | TextResult, ranks.first(lambda: draw_report(path, method.run_type, judge=judge)))


def _with_replies_as_started(plan: Plan, folder: RunFolder, judge: PathLike | None, outside: Sequence[str]) -> Plan:
    """The plan of a resumed run, with the questions outside the data that it had, and by default its judge."""
    started_with = folder.manifest.judge
    if judge is None and is_address(started_with):
        # A run folder may come from anyone, so it never decides where data and keys are sent.
        raise InputError(f"The judge of {folder.path} is a server. To use it again, add --judge {started_with}")
    plan = plan.with_replies(judge or started_with, outside)
    stored = stored_outside(folder)
    if outside and tuple(plan.outside) != stored:
        raise InputError(f"{folder.path} was not started with this --outside. Leave it out, or start a new run.")
    return replace(plan, outside=stored or plan.outside)


def _new(
    method: Method,
    read: Corpus | RunningText | None,
    pairs: Source | PairSet | None,
    given: dict[str, Any],
    resume: bool,
) -> tuple[Settings, Plan]:
    settings = replace(replace(method.defaults, dtype="auto"), **given)
    if isinstance(read, RunningText):
        plan = plan_probes(read, pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
        return settings.for_text(len(read)), replace(plan, digest=read.digest)
    read = read or as_facts(BUILTIN)
    corpus = select(read, settings.limit, settings.hold_out, settings.seed)
    if resume:
        corpus = replace(corpus, notes=(*corpus.notes, "There was no run to resume, so this one began at step 0."))
    plan = plan_probes(corpus, pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
    return method.derived(settings, len(corpus.texts)), replace(plan, digest=digest(read))


def _taken_up(
    method: Method,
    folder: RunFolder,
    read: Corpus | RunningText | None,
    pairs: Source | PairSet | None,
    given: dict[str, Any],
) -> tuple[Settings, Plan, bool]:
    """The run's own settings and plan, and whether it has steps left to take."""
    if folder.manifest.made_by != method.name:
        raise InputError(f"--out {folder.path} was not made by `stagewise {method.name}`. Give another folder.")
    with reading(folder.path / "run.json"):
        started = TypeAdapter(Settings).validate_python(folder.manifest.settings)
    settings, identity = started.resumed(given), folder.manifest.origin.digest or ""
    if settings != started and not method.extends:
        raise InputError(
            f"{folder.path} planned its learning rate for {started.steps:,} steps. Start a new run for more."
        )
    corpus: Corpus | RunningText
    if folder.manifest.source == "text":
        read = corpus = read if isinstance(read, RunningText) else _text_again(folder)
        plan = Plan(
            None,
            pl.DataFrame(),
            stored_pairs(folder),
            identity,
            text=hold_passages(corpus, settings.probe_facts, settings.seed),
        )
    else:
        plan = Plan(corpus := stored_corpus(folder), folder.items(), stored_pairs(folder), identity)
    plan = replace(plan, own_text=stored_text(folder, "own_text_loss")[1])
    if isinstance(read, RunningText) and read.digest != identity:
        raise InputError(
            f"{read.source} is not the text that {folder.path} was started with. Give that, or start a new run."
        )
    if isinstance(read, Corpus) and not is_same_data(folder, read):
        raise InputError(
            f"{read.source} is not the data that {folder.path} was started with, or is read with other "
            "options. Leave it out to resume on the run's own copy, or start a new run."
        )
    if pairs is not None:
        again = plan_probes(corpus, pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
        if digest(None, again.pairs) != digest(None, plan.pairs):
            raise InputError(f"{folder.path} was not started with these --pairs. Leave them out, or start a new run.")
    if settings != started and (folder.status() == DIVERGED or any(d["event"] == STOP for d in folder.decisions())):
        ending = "diverged" if folder.status() == DIVERGED else "was ended by --steer stop"
        raise InputError(f"The run in {folder.path} {ending}, so more --steps would not be taken. Start a new run.")
    return settings, plan, settings != started or folder.status() == UNFINISHED


def _text_again(folder: RunFolder) -> RunningText:
    """A corpus may be large, so the run folder has only its path."""
    with reading(path := folder.path / "text.json"):
        file = json.loads(path.read_bytes())
    if not (file.get("path") and Path(file["path"]).exists()):
        raise InputError(f"{folder.path} holds no copy of its running text. Give the same text again, with --resume.")
    return read_corpus(file["path"], encoding=file["encoding"])
