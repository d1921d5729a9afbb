"""`scan`: the stages of a training run, from checkpoints that already exist."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from stagewise._api.report import report
from stagewise._data.facts import Corpus, select
from stagewise._data.pairs import PairSet, draw_pairs
from stagewise._data.read import Source, as_data
from stagewise._errors import InputError, require_count
from stagewise._models.checkpoint_loader import Loader
from stagewise._models.checkpoints import Checkpoint, find_checkpoints, one
from stagewise._models.hub import adapter_base
from stagewise._models.loading import Tokenizer, choose_device, load_tokenizer, loading
from stagewise._models.ranks import launched
from stagewise._paths import PathLike
from stagewise._probes.facts import Prober, watch
from stagewise._progress import progress_bar
from stagewise._record.folder import FINISHED, RunFolder, numbered_folder
from stagewise._report.facts.results import FactsResult
from stagewise._report.pairs import PairsResult
from stagewise._scoring.forward import Forward


def scan(
    checkpoints: PathLike | Sequence[PathLike],
    data: Source | Corpus | PairSet,
    *,
    base: PathLike | None = None,
    tokenizer: PathLike | None = None,
    out: PathLike | None = None,
    limit: int | None = None,
    probe_facts: int = 96,
    pairs: Source | PairSet | None = None,
    probe_pairs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    trust_remote_code: bool = False,
    progress: bool = False,
) -> FactsResult | PairsResult:
    """Probe each checkpoint, date the stages, and write a run folder. A second scan scores only what is new.

    `checkpoints` is a Trainer's output folder, several folders, or a hub model whose revisions name their steps.
    `base` is the model before training, which stands at step 0. Adapters name their own. Minimal `pairs` are
    probed beside the facts; `data` may also be pairs alone.
    """
    require_count("--probe-facts", probe_facts, 2)
    given = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
    read = as_data(data)
    chosen = draw_pairs(read, limit, seed) if isinstance(read, PairSet) else select(read, limit, None, seed)
    watched = watch(chosen, pairs, probe_facts, probe_pairs, seed)
    ranks, device = launched(device)
    choose_device(device)
    found, start, notes = _with_base(*find_checkpoints(checkpoints), base)
    words = _tokenizer(found, tokenizer, trust_remote_code)
    model = one(os.fspath(given[0]), 0).name
    settings = {
        "model": model,
        "base": start and start.name,
        "tokenizer": tokenizer and str(tokenizer),
        "probe_facts": probe_facts,
        "seed": seed,
    }
    folder = ranks.first(lambda: _folder(out, settings, watched.digest))
    load = Loader(start.name if start else None, device, trust_remote_code)
    with ExitStack() as stack, progress_bar("Scanning", len(found), progress and not ranks.rank) as bar:
        done = ranks.first(lambda: _standing(folder, found))
        if folder.started and not ranks.rank:
            stack.enter_context(folder.locked())

        def measure(checkpoint: Checkpoint, full: bool) -> str:
            """Probe and record a checkpoint, or say why it cannot be."""
            network = None
            try:
                network, identity = load(checkpoint, keep_base=checkpoint is start and bool(_adapters(found)))
                prober = Prober(Forward(network), words, watched, everything=full, ranks=ranks)
            except InputError as error:
                # A base may lack tokens that were added for tuning. One that cannot be loaded is a mistake.
                if len(found) == 1 or (checkpoint is start and network is None):
                    raise
                return f"{checkpoint.label} is empty or unusable, and is left out: {error}"
            probe = prober.measure(full)

            def write() -> None:
                if not folder.started:
                    stack.enter_context(folder.locked())
                    prober.start(folder, "scan", settings)
                probe.write(
                    folder, checkpoint.step, checkpoint=checkpoint.label, version=checkpoint.version, **identity
                )

            ranks.first(write)
            bar.reach(found.index(checkpoint) + 1)
            bar.status(f"step {checkpoint.step:,}  {probe.status}")
            return ""

        notes += _measure_new(found, done, start is not None, measure)
        ranks.first(lambda: folder.add_event(max([found[-1].step, *done]), FINISHED, notes=notes))
    return cast(FactsResult | PairsResult, ranks.first(lambda: report(folder.path)))


def _adapters(found: list[Checkpoint]) -> list[str]:
    return [c.name for c in found if Path(c.name, "adapter_config.json").is_file()]


def _with_base(
    found: list[Checkpoint], notes: list[str], base: PathLike | None
) -> tuple[list[Checkpoint], Checkpoint | None, list[str]]:
    """The checkpoints, each with a step, after the model before training if that is known; and that model."""
    adapters = _adapters(found)
    start = one(adapter_base(adapters[0], base) if adapters else os.fspath(base or ""), 0) if adapters or base else None
    if found[0].step < 0:
        found = [checkpoint._replace(step=n) for n, checkpoint in enumerate(found, start=int(start is not None))]
    return [start, *(checkpoint for checkpoint in found if checkpoint.step)] if start else found, start, notes


def _measure_new(
    found: list[Checkpoint], done: dict[int, dict[str, Any]], based: bool, measure: Callable[[Checkpoint, bool], str]
) -> list[str]:
    """Measure what is not `done`, the first and the last in full. Return a sentence on each one that is amiss."""
    last = max([found[-1].step, *done])
    skipped: list[str] = []
    taken: dict[int, str] = {}
    for checkpoint in found:
        step, old = checkpoint.step, done.get(checkpoint.step, {})
        if step in taken:
            skipped.append(f"{checkpoint.label} is left out: it is from step {step:,}, as {taken[step]} is.")
            continue
        if checkpoint.named_step not in (None, step):
            skipped.append(f"{checkpoint.label} is out of order: its trainer_state.json puts it at step {step:,}.")
        full = step == last or not any(s < step for s in (*done, *taken))
        standing = old.get("version") == checkpoint.version and old["full"] >= full
        if not standing and (problem := measure(checkpoint, full)):
            skipped.append(problem)
        else:
            taken[step] = checkpoint.label
    if skipped and len(taken) <= (based and 0 in taken):
        raise InputError(f"No checkpoint could be scored. {skipped[-1]}")
    return skipped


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
