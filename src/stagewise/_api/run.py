"""`run`: check the input, set a run up or take it up again, train, and report."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

from stagewise._api.report import report
from stagewise._data.builtin import BUILTIN
from stagewise._data.facts import Corpus, select
from stagewise._data.pairs import PairSet
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError, require_at_least
from stagewise._models.ranks import ALONE, launched
from stagewise._probes.facts import Watched, watch
from stagewise._record.corpus import digest, stored_facts, stored_pairs
from stagewise._record.folder import UNFINISHED, RunFolder, numbered_folder
from stagewise._report.facts.results import FactsResult
from stagewise._training.examples import count_examples
from stagewise._training.loop import noting_what_is_kept
from stagewise._training.settings import DEFAULT_MODEL, DEMO, Settings, methods, model_name
from stagewise._training.tuning import Machinery, Purpose, tune


def run(
    data: Source | Corpus | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    limit: int | None = None,
    hold_out: float | None = None,
    probe_facts: int | None = None,
    probes_per_doubling: int | None = None,
    spectra: str | None = None,
    lora: bool | None = None,
    lora_rank: int | None = None,
    mixed_precision: bool | None = None,
    accumulate: int | None = None,
    pairs: Source | PairSet | None = None,
    probe_pairs: int | None = None,
    steer: str | Sequence[str] | None = None,
    patience: int | None = None,
    fsdp: bool = False,
    resume: bool = False,
    checkpoint_every: float = 300,
    device: str = "auto",
    trust_remote_code: bool = False,
    progress: bool = False,
) -> FactsResult:
    """Fine-tune a model on facts, date the stages, and write a run folder with its report.

    With no `data`, it draws a few hundred of the built-in facts. A setting left as None takes its default,
    or with `resume` the value that the run was started with. docs/reference.md lists them.
    """
    arguments = locals()
    given = {f.name: arguments[f.name] for f in fields(Settings) if arguments.get(f.name) is not None}
    if steer is not None:
        given["steer"] = ",".join(methods(steer)) or None
    if model is not None:
        given["model"] = model_name(model)
    require_at_least("--checkpoint-every", checkpoint_every, 0)
    read = None if data is None else as_facts(data)
    ranks, device = launched(device)
    if fsdp and ranks == ALONE:
        raise InputError("--fsdp needs several processes. Start them with torchrun or `accelerate launch`.")
    name = f"{Path(read.source).stem if read else BUILTIN}-{Path(given.get('model', DEFAULT_MODEL)).name}"
    folder = RunFolder(Path(out) if out is not None else ranks.first(lambda: numbered_folder(name, resume)))
    ranks.first(lambda: folder.check_free(resume))
    taken_up = ranks.agree(folder.started)
    if resume and not taken_up and read is None and not given:
        raise InputError(f"There is no run to resume in {folder.path}. Check --out, or drop --resume to start one.")
    settings, watched = _taken_up(folder, read, pairs, given) if taken_up else _new(read, pairs, given)
    if resume and not taken_up:
        note = "There was no run to resume, so this one began at step 0."
        watched = replace(watched, facts=replace(watched.facts, notes=(*watched.facts.notes, note)))
    if not taken_up or ranks.agree(folder.status() == UNFINISHED):
        how = Machinery(device, progress, resume, checkpoint_every, trust_remote_code, fsdp, ranks)
        command = f"stagewise run --resume --out {shlex.quote(str(folder.path))}"
        with noting_what_is_kept(folder, command, speaks=not ranks.rank):
            tune(folder, settings, watched, how, Purpose())
    return cast(FactsResult, ranks.first(lambda: report(folder.path)))


def _new(read: Corpus | None, pairs: Source | PairSet | None, given: dict[str, Any]) -> tuple[Settings, Watched]:
    settings = replace(DEMO if read is None else Settings(), **given)
    read = read or as_facts(BUILTIN)
    facts = select(read, settings.limit, settings.hold_out, settings.seed)
    watched = watch(facts, pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
    return settings.derived(count_examples(facts)), replace(watched, digest=digest(read))


def _taken_up(
    folder: RunFolder, read: Corpus | None, pairs: Source | PairSet | None, given: dict[str, Any]
) -> tuple[Settings, Watched]:
    manifest = folder.manifest()
    if manifest.get("made_by") != "run":
        raise InputError(f"--out {folder.path} was not made by `stagewise run`. Give another folder.")
    settings = Settings(**manifest["settings"])
    settings.check_unchanged(given)
    watched = Watched(stored_facts(folder), folder.items(), stored_pairs(folder), manifest["data"]["digest"])
    if read is not None and digest(read) != watched.digest:
        raise InputError(
            f"{read.source} is not the data that {folder.path} was started with, or is read with other "
            "options. Leave it out to resume on the run's own copy, or start a new run."
        )
    if pairs is not None:
        again = watch(watched.facts, pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
        if again.digest != digest(watched.facts, watched.pairs):
            raise InputError(f"{folder.path} was not started with these --pairs. Leave them out, or start a new run.")
    return settings, watched
