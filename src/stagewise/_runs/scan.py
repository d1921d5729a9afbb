"""`scan`: the stages of a training run, from checkpoints that already exist."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.pairs import PairsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.costs.outside import read_outside
from stagewise._data.costs.own_text import read_own_text
from stagewise._data.formats.tables import Source
from stagewise._data.pairs import PairSet
from stagewise._data.sources import Data, as_data, drawn
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError, require_count
from stagewise._grading.grades import DEFAULT_JUDGE
from stagewise._models.checkpoint_loader import Loader
from stagewise._models.checkpoints import Checkpoint, find_checkpoints, model_to_ship, one
from stagewise._models.failures import loading
from stagewise._models.hub import NO_NETWORK, adapter_base, config_file, located
from stagewise._models.loading import choose_device, load_tokenizer
from stagewise._models.options import DeviceMap, Loading
from stagewise._models.ranks import launched
from stagewise._models.types import Tokenizer
from stagewise._paths import PathLike
from stagewise._probes.interface import Moment, measure_all
from stagewise._probes.plan import plan_probes
from stagewise._probes.recorder import Recorder
from stagewise._probes.registry import make_probes
from stagewise._progress import progress_bar
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._record.opening import choose_folder, is_run, read_manifest
from stagewise._runs.reporting import MODEL_RUN, draw_report


def scan(
    checkpoints: PathLike | Sequence[PathLike],
    data: Source | Data,
    *,
    base: PathLike | None = None,
    tokenizer: PathLike | None = None,
    out: PathLike | None = None,
    limit: int | None = None,
    probe_facts: int = 96,
    pairs: Source | PairSet | None = None,
    probe_pairs: int | None = None,
    own_text: PathLike | None = None,
    judge: PathLike | None = None,
    outside: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    trust_remote_code: bool = False,
    dtype: str = "auto",
    quantize: str | None = None,
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    progress: bool = False,
) -> FactsResult | PairsResult | TextResult:
    """Probe each checkpoint, date the stages, and write a run folder. A second scan scores only what is new.

    `checkpoints` is a Trainer's output folder, several folders, or a hub model whose revisions name their steps;
    `revision` chooses among those, by names or patterns between commas.
    `base` is the model before training, which stands at step 0. Adapters name their own. Minimal `pairs` are
    probed beside the facts; `data` may also be pairs alone, or running text.
    `own_text` is a file whose loss is watched. `judge` grades the replies, and `outside` is a file of questions that
    the data does not answer.
    """
    require_count("--probe-facts", probe_facts, 2)
    given = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
    chosen = drawn(as_data(data), limit, None, seed)
    plan = replace(plan_probes(chosen, pairs, probe_facts, probe_pairs, seed), own_text=read_own_text(own_text))
    outside_prompts = read_outside(outside)
    ranks, device = launched(device)
    place = str(choose_device(device))
    how = Loading(device, trust_remote_code, dtype, quantize, device_map, revision)
    found, notes = find_checkpoints(checkpoints, revision)
    # Of a hub model's many revisions, only the last is looked at.
    adapter = next((c for c in {c.name: c for c in found}.values() if c.is_adapter), None)
    found, start = _with_base(found, adapter, base)
    words = find_tokenizer(found, tokenizer, trust_remote_code)
    plan = plan.with_replies(judge, outside_prompts)
    model = os.fspath(given[0])
    model = one(model, 0).name if Path(model).exists() else model
    settings = {
        "model": model,
        "base": start and start.name,
        "tokenizer": tokenizer and str(tokenizer),
        "probe_facts": probe_facts,
        "seed": seed,
        **how.choices,
    }
    if plan.own_text:
        settings["own_text"] = hashlib.sha256(repr(plan.own_text).encode()).hexdigest()[:12]
    if outside_prompts:
        settings["outside"] = hashlib.sha256(repr(outside_prompts).encode()).hexdigest()[:12]
    if plan.grader and plan.grader.name != DEFAULT_JUDGE:
        settings["judge"] = plan.grader.name
    if isinstance(given[0], Checkpoint):  # or this would be taken for a scan of the checkpoints beside it
        settings["final_model"] = True
    path = ranks.first(lambda: _folder(out, settings, plan.digest))
    load = Loader(start, adapter, how)
    about = {"source": plan.source, "made_by": "scan", "settings": settings, "device": place}
    shown = progress and not ranks.rank
    with closing(Recorder(path, ranks)) as recorder, progress_bar("Scanning", len(found), shown) as bar:
        done = {}
        if ranks.first(lambda: is_run(path)):
            recorder.open([], True)
            recorder.add_event(found[-1].step, "scanning")  # The earlier scan may no longer hold.
            done = recorder.do(lambda folder: _standing(folder, found))
            # An earlier release drew the sample in another way, so a scan keeps to its own.
            plan = replace(plan, items=recorder.do(RunFolder.items)) if plan.corpus else plan

        def measure(checkpoint: Checkpoint, full: bool) -> str:
            """Probe and record a checkpoint, or say why it cannot be."""
            network = None
            try:
                network, identity = load(checkpoint)
                probes = make_probes(LanguageModel(network, words, ranks), replace(plan, every_fact=full))
            except InputError as error:
                # A base may lack tokens that were added for tuning. One that cannot be loaded is a mistake.
                if len(found) == 1 or (checkpoint is start and network is None):
                    raise
                return f"{checkpoint.label} is empty or unusable, and is left out: {error}"
            measured = measure_all(probes, Moment(checkpoint.step, full, milestone=True))
            recorder.open(probes, None, **about)
            recorder.add_event(checkpoint.step, "scanning")  # so that a scan that is cut short is unfinished
            recorder.add(checkpoint.step, measured, checkpoint=checkpoint.label, version=checkpoint.version, **identity)
            bar.reach(found.index(checkpoint) + 1)
            bar.status(f"step {checkpoint.step:,}  {measured.status}")
            return ""

        notes += _measure_new(found, done, start is not None, measure)
        to_ship = model_to_ship(given, found)
        ending = {"notes": notes, "model_to_ship": to_ship.label, "version_to_ship": to_ship.version}
        if Path(to_ship.name).exists():
            ending["path_to_ship"] = to_ship.name
        recorder.add_event(max([found[-1].step, *done]), FINISHED, **ending)
    return cast(FactsResult | PairsResult | TextResult, ranks.first(lambda: draw_report(path, MODEL_RUN, judge=judge)))


def _with_base(
    found: list[Checkpoint], adapter: Checkpoint | None, base: PathLike | None
) -> tuple[list[Checkpoint], Checkpoint | None]:
    """The checkpoints, each with a step, after the model before training if that is known; and that model."""
    base = adapter_base(located(adapter.name, adapter.revision), base) if adapter else base
    start = one(os.fspath(base), 0) if base else None
    if found[0].step < 0:
        found = [checkpoint._replace(step=n) for n, checkpoint in enumerate(found, start=int(start is not None))]
    return [start, *(checkpoint for checkpoint in found if checkpoint.step)] if start else found, start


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
    changed = any(c.step in done and c.has_other_weights(done[c.step]["version"]) for c in found)
    if gone and (changed or max(gone) > found[-1].step):
        folder.rewind(-1)
        return {}
    if folder.manifest.source != "facts":
        return done
    # An earlier release asked fewer questions or none, so its probes are taken again.
    return {step: probe if "judge" in probe else probe | {"version": None} for step, probe in done.items()}


def find_tokenizer(
    found: list[Checkpoint],
    named: PathLike | None,
    trust_remote_code: bool,
    remedy: str = "Name a model that has it with --tokenizer.",
) -> Tokenizer:
    """The one that is named, or else the last in the checkpoints, the folder that holds them, or their base."""
    last = Path(found[-1].name)
    places = [(c.name, c.revision) for c in reversed(found)]
    if last.is_dir():
        places.insert(sum(c.step > 0 for c in found) or 1, (str(last.parent), None))
        places += [(str(inner.parent), None) for inner in sorted(last.glob("*/tokenizer_config.json"))]
    for name, revision in [(os.fspath(named), None)] if named else places:
        with loading(name):
            if (tokenizer := load_tokenizer(name, revision=revision, trust_remote_code=trust_remote_code)) is not None:
                return tokenizer
    name, revision = (os.fspath(named), None) if named else (found[0].name, found[0].revision)
    if not (Path(name).exists() or config_file(name, revision)):
        raise InputError(f"{name} cannot be loaded. {NO_NETWORK}.")
    raise InputError(f"There is no tokenizer in {named or found[0].label}. {remedy}")


def _folder(out: PathLike | None, settings: dict[str, Any], identity: str) -> Path:
    """The folder of an earlier scan of the same checkpoints and facts, or a free one."""
    for path in filter(is_run, sorted(Path("runs").glob("scan-*")) if out is None else [Path(out)]):
        old = read_manifest(path)
        if (old.made_by, old.origin.digest, old.settings) == ("scan", identity, settings):
            return path
    return choose_folder(out, f"scan-{Path(settings['model']).name}")
