"""`scan`: the stages of a training run, from checkpoints that already exist."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from stagewise._data.facts import FactSet, select
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError, require_at_least
from stagewise._paths import PathLike
from stagewise._progress import progress_bar
from stagewise._record.folder import FINISHED, RunFolder, numbered_folder
from stagewise._record.stored_facts import digest
from stagewise._report.facts.results import FactsResult
from stagewise._report.write import report
from stagewise._scoring.forward import Forward
from stagewise._scoring.hub import adapter_base
from stagewise._scoring.models import Tokenizer, choose_device, load_tokenizer, loading
from stagewise._scoring.probing import Prober, probe_sample, start_run
from stagewise._scoring.ranks import launched
from stagewise._watching.checkpoints import Checkpoint, find_checkpoints, one
from stagewise._watching.loading import Loader


def scan(
    checkpoints: PathLike | Sequence[PathLike],
    data: Source | FactSet,
    *,
    base: PathLike | None = None,
    tokenizer: PathLike | None = None,
    out: PathLike | None = None,
    limit: int | None = None,
    probe_facts: int = 96,
    seed: int = 0,
    device: str = "auto",
    trust_remote_code: bool = False,
    progress: bool = False,
) -> FactsResult:
    """Probe each checkpoint, date the stages, and write a run folder. A second scan scores only what is new.

    `checkpoints` is a Trainer's output folder, several folders, or a hub model whose revisions name their steps.
    `base` is the model before training, which stands at step 0. Adapters name their own.
    """
    require_at_least("--probe-facts", probe_facts, 2)
    given = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
    facts = select(as_facts(data), limit, None, seed)
    sample = probe_sample(facts, probe_facts, seed)
    ranks, device = launched(device)
    choose_device(device)
    found, notes = find_checkpoints(checkpoints)
    adapters = [c.name for c in found if Path(c.name, "adapter_config.json").is_file()]
    start = one(adapter_base(adapters[0], base) if adapters else os.fspath(base or ""), 0) if adapters or base else None
    if found[0].step < 0:
        found = [checkpoint._replace(step=n) for n, checkpoint in enumerate(found, start=int(start is not None))]
    if start:
        found = [start, *(checkpoint for checkpoint in found if checkpoint.step)]
    words = _tokenizer(found, tokenizer, trust_remote_code)
    model = one(os.fspath(given[0]), 0).name
    settings = {
        "model": model,
        "base": start and start.name,
        "tokenizer": tokenizer and str(tokenizer),
        "probe_facts": probe_facts,
        "seed": seed,
    }
    folder = ranks.first(lambda: _folder(out, settings, digest(facts)))
    done = ranks.first(lambda: _standing(folder, found))

    load = Loader(start.name if start else None, device, trust_remote_code)
    steps = sorted({*done, *(checkpoint.step for checkpoint in found)})
    skipped: list[str] = []
    taken: dict[int, str] = {}
    with ExitStack() as stack, progress_bar("Scanning", len(found), progress and not ranks.rank) as bar:
        if folder.started and not ranks.rank:
            stack.enter_context(folder.locked())
        for n, checkpoint in enumerate(found, start=1):
            step, old = checkpoint.step, done.get(checkpoint.step, {})
            if step in taken:
                skipped.append(f"{checkpoint.label} is left out: it is from step {step:,}, as {taken[step]} is.")
                continue
            if checkpoint.named_step not in (None, step):
                skipped.append(f"{checkpoint.label} is out of order: its trainer_state.json puts it at step {step:,}.")
            full = step == steps[-1] or not any(s < step for s in (*done, *taken))
            if old.get("version") == checkpoint.version and old["full"] >= full:
                taken[step] = checkpoint.label
                continue
            network = None
            try:
                network, identity = load(checkpoint, keep_base=bool(adapters) and checkpoint is start)
                prober = Prober(Forward(network), words, facts, sample, everything=full, ranks=ranks)
            except InputError as error:
                # A base may lack tokens that were added for tuning. One that cannot be loaded is a mistake.
                if len(found) == 1 or (checkpoint is start and network is None):
                    raise
                skipped.append(f"{checkpoint.label} is empty or unusable, and is left out: {error}")
                continue
            probe = prober.measure(full)

            def write() -> None:
                if not folder.started:
                    stack.enter_context(folder.locked())
                    start_run(folder, "scan", settings, prober, digest(facts))  # noqa: B023
                probe.write(folder, step, checkpoint=checkpoint.label, version=checkpoint.version, **identity)  # noqa: B023

            ranks.first(write)
            del network, prober
            taken[step] = checkpoint.label
            bar.reach(n)
            bar.status(f"step {step:,}  {probe.status}")
        if skipped and len(taken) <= (start is not None and 0 in taken):
            raise InputError(f"No checkpoint could be scored. {skipped[-1]}")
        ranks.first(lambda: folder.add_event(steps[-1], FINISHED, notes=notes + skipped))
    return cast(FactsResult, ranks.first(lambda: report(folder.path)))


def _standing(folder: RunFolder, found: list[Checkpoint]) -> dict[int, dict[str, Any]]:
    """An earlier scan's probes. Those of deleted checkpoints stand, unless the rest are of a new training."""
    done = {probe["step"]: probe for probe in folder.probes()}
    gone = set(done) - {checkpoint.step for checkpoint in found}
    changed = any(c.step in done and done[c.step]["version"] != c.version for c in found)
    if gone and (changed or max(gone) > found[-1].step):
        with folder.locked():
            folder.rewind(-1)
        return {}
    return done


def _tokenizer(found: list[Checkpoint], named: PathLike | None, trust_remote_code: bool) -> Tokenizer:
    """The one that is named, or else the last in the checkpoints, the folder that holds them, or their base."""
    last = Path(found[-1].name)
    places = [(c.name, c.revision) for c in reversed(found)]
    if last.exists():
        places.insert(sum(c.step > 0 for c in found) or 1, (str(last.parent), None))
    for name, revision in [(os.fspath(named), None)] if named else places:
        with loading(name):
            if (tokenizer := load_tokenizer(name, revision=revision, trust_remote_code=trust_remote_code)) is not None:
                return tokenizer
    raise InputError(f"There is no tokenizer in {named or found[0].label}. Name a model that has it with --tokenizer.")


def _folder(out: PathLike | None, settings: dict[str, Any], identity: str) -> RunFolder:
    """The folder of an earlier scan of the same checkpoints and facts, or a free one."""

    def continues(folder: RunFolder) -> bool:
        old = folder.manifest() if folder.started else {}
        return old.get("made_by") == "scan" and old["data"]["digest"] == identity and old["settings"] == settings

    if out is None:
        name = f"scan-{Path(settings['model']).name}"
        earlier = (RunFolder(path) for path in sorted(Path("runs").glob("scan-*")))
        return next((f for f in earlier if continues(f)), RunFolder(numbered_folder(name, False)))
    folder = RunFolder(Path(out))
    if not continues(folder):
        folder.check_free(None)
    return folder
