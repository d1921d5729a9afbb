"""`run`: check the input, set a run up or take it up again, train, and report."""

import os
import shlex
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, cast

import polars as pl
import torch

from stagewise._data.builtin import BUILTIN
from stagewise._data.facts import TRAINED, FactSet, select
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError, require_at_least
from stagewise._progress import progress_bar
from stagewise._record.folder import UNFINISHED, RunFolder, numbered_folder
from stagewise._record.schedule import probe_steps
from stagewise._record.stored_facts import digest, store_kinds, stored_facts
from stagewise._report.facts.results import FactsResult
from stagewise._report.write import report
from stagewise._scoring.models import Model, Tokenizer, choose_device, load_model
from stagewise._scoring.scorer import describe, prepare
from stagewise._spectra.tracking import tracker
from stagewise._training.loop import train
from stagewise._training.probing import Prober, probe_sample
from stagewise._training.settings import DEFAULT_MODEL, DEMO, TINY, Settings
from stagewise._training.tiny import tiny_model, tiny_tokenizer
from stagewise._training.trainer import Trainer


def run(
    data: Source | FactSet | None = None,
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
    given = {f.name: arguments[f.name] for f in fields(Settings) if arguments[f.name] is not None}
    if model is not None:
        given["model"] = str(Path(model).resolve()) if model != TINY and Path(model).exists() else str(model)
    require_at_least("--checkpoint-every", checkpoint_every, 0)
    whole = None if data is None else as_facts(data)
    name = f"{Path(whole.source).stem if whole else BUILTIN}-{Path(given.get('model', DEFAULT_MODEL)).name}"
    folder = RunFolder(Path(out) if out is not None else numbered_folder(name, resume))
    folder.check_free(resume)

    if folder.started:
        settings, facts, identity = _taken_up(folder, whole, given)
        if folder.status() != UNFINISHED:
            return cast(FactsResult, report(folder.path))
    else:
        settings, facts, identity = _new(whole, given)
    assert settings.steps is not None and settings.lr is not None and settings.probes_per_doubling

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network, tokenizer = _base_model(settings.model, facts, device, trust_remote_code)
        forward, vocabulary, encoded = prepare(network, tokenizer, facts)
        tracked = tracker(network, settings.spectra)
        trained = [fact for fact in encoded if fact.fact.group == TRAINED]
        trainer = Trainer(forward, trained, tokenizer.eos_token_id, settings.lr, settings.batch_size, settings.seed)
        with folder.locked():
            if not (resume and folder.started):
                folder.check_free(resume)  # another run may have taken it while the model loaded
                sample = probe_sample(facts.facts, settings.probe_facts, settings.seed)
                items = describe(encoded).with_columns(sampled=pl.col("item").is_in(sample))
                about = {**store_kinds(folder, facts), "digest": identity}
                folder.start("facts", asdict(settings), items, data=about, device=str(forward.device))
            prober = Prober(folder, forward, vocabulary, encoded, settings.model != TINY, tracked)
            schedule = probe_steps(settings.steps, settings.probes_per_doubling)
            try:
                with progress_bar("Training", settings.steps, progress) as bar:
                    train(folder, trainer, prober, schedule, checkpoint_every, bar)
            except (KeyboardInterrupt, OSError) as error:
                _note_what_is_kept(folder, error)
                raise
    return cast(FactsResult, report(folder.path))


def _new(whole: FactSet | None, given: dict[str, Any]) -> tuple[Settings, FactSet, str]:
    settings = replace(DEMO if whole is None else Settings(), **given)
    whole = whole or as_facts(BUILTIN)
    facts = select(whole, settings.limit, settings.hold_out, settings.seed)
    examples = sum(len(fact.answers) for fact in facts.group(TRAINED))
    if not examples:
        raise InputError(f"{facts.source} has no fact to train on. Set some rows' split to 'train'.")
    return settings.derived(examples), facts, digest(whole)


def _taken_up(folder: RunFolder, whole: FactSet | None, given: dict[str, Any]) -> tuple[Settings, FactSet, str]:
    manifest = folder.manifest()
    if manifest["source"] != "facts":
        raise InputError(f"--out {folder.path} was not made by `stagewise run`. Give another folder.")
    settings = Settings(**manifest["settings"])
    settings.check_unchanged(given)
    identity = manifest["data"]["digest"]
    if whole is not None and digest(whole) != identity:
        raise InputError(
            f"{whole.source} is not the data that {folder.path} was started with, or is read with other "
            "options. Leave it out to resume on the run's own copy, or start a new run."
        )
    return settings, stored_facts(folder), identity


def _base_model(name: str, facts: FactSet, device: str, trust_remote_code: bool) -> tuple[Model, Tokenizer]:
    if name != TINY:
        return load_model(name, device, trust_remote_code)
    tokenizer = tiny_tokenizer(facts)
    return tiny_model(tokenizer).to(choose_device(device)), tokenizer


def _note_what_is_kept(folder: RunFolder, error: BaseException) -> None:
    command = f"stagewise run --resume --out {shlex.quote(str(folder.path))}"
    error.add_note(f"Every finished probe is kept. Continue with: {command}")
    with suppress(OSError, InputError):  # the disk may be full, or no probe finished
        error.add_note(f"Report so far: {report(folder.path).report}")
