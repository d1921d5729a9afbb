"""`run`: check the input, set a run up or take it up again, train, and report."""

import os
import shlex
from contextlib import ExitStack, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, cast

import torch

from stagewise._data.builtin import BUILTIN
from stagewise._data.facts import FactSet, select
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError, require_at_least
from stagewise._progress import progress_bar
from stagewise._record.folder import UNFINISHED, RunFolder, numbered_folder
from stagewise._record.schedule import probe_steps
from stagewise._record.stored_facts import digest, stored_facts
from stagewise._report.facts.results import FactsResult
from stagewise._report.write import report
from stagewise._scoring.forward import Forward
from stagewise._scoring.models import choose_device, weights_digest
from stagewise._scoring.probing import Prober, probe_sample, start_run
from stagewise._scoring.ranks import ALONE, launched, whole
from stagewise._spectra.tracking import tracker
from stagewise._training.examples import count_examples, training_examples
from stagewise._training.loop import train
from stagewise._training.network import make_network, save_network
from stagewise._training.parallel import shard
from stagewise._training.settings import DEFAULT_MODEL, DEMO, TINY, Settings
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
    lora: bool | None = None,
    lora_rank: int | None = None,
    mixed_precision: bool | None = None,
    accumulate: int | None = None,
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
    given = {f.name: arguments[f.name] for f in fields(Settings) if arguments[f.name] is not None}
    if model is not None:
        given["model"] = str(Path(model).resolve()) if model != TINY and Path(model).exists() else str(model)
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
    settings, facts, identity = _taken_up(folder, read, given) if taken_up else _new(read, given)
    if resume and not taken_up:
        facts = replace(facts, notes=(*facts.notes, "There was no run to resume, so this one began at step 0."))
    assert settings.steps and settings.probes_per_doubling
    if taken_up and ranks.agree(folder.status() != UNFINISHED):
        return cast(FactsResult, ranks.first(lambda: report(folder.path)))
    items = folder.items() if taken_up else probe_sample(facts, settings.probe_facts, settings.seed)

    with torch.random.fork_rng(devices=[]), ExitStack() as stack:
        torch.manual_seed(settings.seed)
        network, tokenizer = make_network(settings, facts, "cpu" if fsdp else device, trust_remote_code)
        own = (weight for name, weight in network.named_parameters() if "lora_" not in name)
        weights = None if settings.model == TINY else weights_digest(own)
        if taken_up and folder.manifest()["weights"] != weights:
            raise InputError(
                f"{settings.model} has changed since {folder.path} was started. Restore it, or start a new run."
            )
        if fsdp:
            shard(network, choose_device(device), ranks)
        forward = Forward(network)
        prober = Prober(
            forward,
            tokenizer,
            facts,
            items,
            everything=True,
            general=settings.model != TINY,
            tracker=tracker(network, settings.spectra),
            ranks=ALONE if fsdp else ranks,
        )
        examples = training_examples(facts, prober.encoded.values(), prober.vocabulary, forward.length)
        trainer = Trainer(forward, examples, settings, ranks)

        def begin() -> None:
            stack.enter_context(folder.locked())
            if not (resume and folder.started):
                folder.check_free(resume)  # another run may have taken it while the model loaded
                start_run(folder, "run", asdict(settings), prober, identity, weights=weights)

        def save() -> None:
            gathered = {name: whole(weight.detach()).cpu() for name, weight in trainer.trained.items()} if fsdp else {}

            def write() -> None:
                plain = make_network(settings, facts, "cpu", trust_remote_code)[0] if fsdp else network
                plain.load_state_dict(gathered, strict=False)
                save_network(plain, tokenizer, settings, folder.path)

            ranks.first(write)

        ranks.first(begin)
        try:
            with progress_bar("Training", settings.steps, progress and not ranks.rank) as bar:
                schedule = probe_steps(settings.steps, settings.probes_per_doubling)
                train(folder, trainer, prober, schedule, checkpoint_every, save, bar)
        except (KeyboardInterrupt, OSError) as error:
            if not ranks.rank:
                _note_what_is_kept(folder, error)
            raise
    return cast(FactsResult, ranks.first(lambda: report(folder.path)))


def _new(read: FactSet | None, given: dict[str, Any]) -> tuple[Settings, FactSet, str]:
    settings = replace(DEMO if read is None else Settings(), **given)
    read = read or as_facts(BUILTIN)
    facts = select(read, settings.limit, settings.hold_out, settings.seed)
    return settings.derived(count_examples(facts)), facts, digest(read)


def _taken_up(folder: RunFolder, read: FactSet | None, given: dict[str, Any]) -> tuple[Settings, FactSet, str]:
    manifest = folder.manifest()
    if manifest.get("made_by") != "run":
        raise InputError(f"--out {folder.path} was not made by `stagewise run`. Give another folder.")
    settings = Settings(**manifest["settings"])
    settings.check_unchanged(given)
    identity = manifest["data"]["digest"]
    if read is not None and digest(read) != identity:
        raise InputError(
            f"{read.source} is not the data that {folder.path} was started with, or is read with other "
            "options. Leave it out to resume on the run's own copy, or start a new run."
        )
    return settings, stored_facts(folder), identity


def _note_what_is_kept(folder: RunFolder, error: BaseException) -> None:
    command = f"stagewise run --resume --out {shlex.quote(str(folder.path))}"
    error.add_note(f"Every finished probe is kept. Continue with: {command}")
    with suppress(OSError, InputError):  # the disk may be full, or no probe finished
        error.add_note(f"Report so far: {report(folder.path).report}")
