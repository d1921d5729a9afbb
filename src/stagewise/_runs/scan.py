"""`scan`: the stages of a training run, from checkpoints that already exist."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple, cast

from stagewise._analysis.decision import ENOUGH
from stagewise._analysis.facts import FactsResult
from stagewise._analysis.pairs import PairsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.costs.outside import read_outside
from stagewise._data.costs.own_text import read_own_text
from stagewise._data.sources import Data, drawn
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._grading.grades import DEFAULT_JUDGE
from stagewise._models.checkpoint_loader import CheckpointLoader
from stagewise._models.checkpoints import Checkpoint, checkpoint_at, find_checkpoints, model_to_ship
from stagewise._models.hub import adapter_base, resolve_revision
from stagewise._models.loading import choose_device
from stagewise._models.options import Loading
from stagewise._models.ranks import join_process_group
from stagewise._models.types import Tokenizer
from stagewise._options.config import Config
from stagewise._options.keywords import takes_fields_of
from stagewise._paths import PathLike
from stagewise._probes.interface import Measurement, Moment, Probe, measure_all
from stagewise._probes.plan import Plan, plan_probes
from stagewise._probes.recorder import Recorder
from stagewise._probes.registry import make_probes
from stagewise._progress import Bar, progress_bar
from stagewise._record.folder import FINISHED, Line, RunFolder
from stagewise._record.opening import choose_folder, is_run, read_manifest
from stagewise._runs.data import FILE_OPTIONS, read_data, read_probed_pairs
from stagewise._runs.options import ScanOptions
from stagewise._runs.reporting import MODEL_RUN, draw_report
from stagewise._runs.tokenizers import find_tokenizer

SCANNING = "scanning"  # the event that leaves a scan unfinished, if it is cut short
# Of more checkpoints than this, one in the middle replies only if it gets this much more correct than any that has.
FEW_CHECKPOINTS = 8
WORTH_REPLIES = 0.05


class _Series(NamedTuple):
    """The checkpoints of a training run.

    Attributes:
        named: What the user gave for them.
        checkpoints: Those that were found there, by step, starting with the base if that is known.
        base: The model before training.
        adapter: One of the checkpoints that is a LoRA adapter, if any is.
        notes: What the user should know about those that were passed over.
    """

    named: list[PathLike]
    checkpoints: list[Checkpoint]
    base: Checkpoint | None
    adapter: Checkpoint | None
    notes: list[str]


@takes_fields_of(ScanOptions)
def scan(options: ScanOptions) -> FactsResult | PairsResult | TextResult:
    """Probe each checkpoint, date the stages, and write a run folder. A second scan scores only what is new.

    `revision` chooses among a hub model's revisions, by names or patterns between commas.
    """
    data = read_data(options.data, options)
    return scan_checkpoints(options, data, Config.of("scan", options, FILE_OPTIONS))


def scan_checkpoints(options: ScanOptions, data: Data, config: Config) -> FactsResult | PairsResult | TextResult:
    """Scan on data that is read already, and put this `config` into the run folder."""
    pairs = read_probed_pairs(options.pairs, options)
    sample = drawn(data, options.limit, None, options.seed)
    plan = plan_probes(sample, pairs, options.probe_facts, options.probe_pairs, options.seed)
    plan = replace(plan, own_text=read_own_text(options.own_text))
    outside = read_outside(options.outside)
    ranks, device = join_process_group(options.device)
    device_name = str(choose_device(device))
    loading = options.part(Loading, device=device)
    series = _find_series(options)
    tokenizer = find_tokenizer(series.checkpoints, options.tokenizer, options.trust_remote_code)
    plan = plan.with_replies(options.judge, outside)

    settings = _settings(options, series, plan, outside)
    path = ranks.first(lambda: _folder(options.out, settings, plan.digest))
    about = {"source": plan.source, "made_by": "scan", "settings": settings, "device": device_name}
    loader = CheckpointLoader(series.base, series.adapter, loading)
    shown = options.progress and ranks.rank == 0
    with closing(Recorder(path, ranks)) as recorder, progress_bar("Scanning", len(series.checkpoints), shown) as bar:
        _Scanner(series, loader, tokenizer, plan, about, config, recorder, bar).run()
    result = ranks.first(lambda: draw_report(path, MODEL_RUN, judge=options.judge))
    return cast(FactsResult | PairsResult | TextResult, result)


def _find_series(options: ScanOptions) -> _Series:
    """Find the checkpoints, give each a step, and put the model before training first if that is known."""
    named = [options.checkpoints] if isinstance(options.checkpoints, str | os.PathLike) else list(options.checkpoints)
    checkpoints, notes = find_checkpoints(options.checkpoints, options.revision)
    # Of a hub model's many revisions, only the last is looked at.
    last_by_name = {checkpoint.name: checkpoint for checkpoint in checkpoints}
    adapter = next((checkpoint for checkpoint in last_by_name.values() if checkpoint.is_adapter), None)

    base_name = options.base
    if adapter:
        base_name = adapter_base(resolve_revision(adapter.name, adapter.revision), options.base)
    base = checkpoint_at(os.fspath(base_name), 0) if base_name else None

    have_no_steps = checkpoints[0].step < 0
    if have_no_steps:
        numbered = enumerate(checkpoints, start=1 if base else 0)
        checkpoints = [checkpoint._replace(step=step) for step, checkpoint in numbered]
    if base:
        checkpoints = [base, *(checkpoint for checkpoint in checkpoints if checkpoint.step != 0)]
    return _Series(named, checkpoints, base, adapter, notes)


def _settings(options: ScanOptions, series: _Series, plan: Plan, outside: Sequence[str]) -> dict[str, Any]:
    """Return the settings for the manifest. A scan with the same ones, on the same data, adds to the same folder."""
    model = os.fspath(series.named[0])
    settings = {
        "model": checkpoint_at(model, 0).name if Path(model).exists() else model,
        "base": series.base.name if series.base else None,
        "tokenizer": options.tokenizer,
        "probe_facts": options.probe_facts,
        "seed": options.seed,
        **options.choices,
    }
    if plan.own_text:
        settings["own_text"] = _short_digest(plan.own_text)
    if outside:
        settings["outside"] = _short_digest(outside)
    if plan.grader and plan.grader.name != DEFAULT_JUDGE:
        settings["judge"] = plan.grader.name
    if isinstance(series.named[0], Checkpoint):  # or this would be taken for a scan of the checkpoints beside it
        settings["final_model"] = True
    return settings


def _short_digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:12]


def _folder(out: PathLike | None, settings: dict[str, Any], data_digest: str) -> Path:
    """Return the folder of an earlier scan of the same checkpoints and facts, or a free one."""
    candidates = sorted(Path("runs").glob("scan-*")) if out is None else [Path(out)]
    for path in filter(is_run, candidates):
        earlier = read_manifest(path)
        if (earlier.made_by, earlier.origin.digest, earlier.settings) == ("scan", data_digest, settings):
            return path
    return choose_folder(out, f"scan-{Path(settings['model']).name}")


@dataclass
class _Scanner:
    """Probes the checkpoints of a series that its run folder does not have yet. `about` goes in the manifest."""

    series: _Series
    load: CheckpointLoader
    tokenizer: Tokenizer
    plan: Plan
    about: dict[str, Any]
    config: Config
    recorder: Recorder
    bar: Bar
    most_correct: float = 0  # at a checkpoint that has replies

    def run(self) -> None:
        """Probe what is new, and record which model the scan stands for."""
        earlier_probes = self._earlier_probes()
        last_step = max([self.series.checkpoints[-1].step, *earlier_probes])
        problems = self._probe_new(earlier_probes, last_step)

        to_ship = model_to_ship(self.series.named, self.series.checkpoints)
        ending = {
            "notes": [*self.series.notes, *problems],
            "model_to_ship": to_ship.label,
            "version_to_ship": to_ship.version,
        }
        if Path(to_ship.name).exists():
            ending["path_to_ship"] = to_ship.name
        self.recorder.add_event(last_step, FINISHED, **ending)

    def _earlier_probes(self) -> dict[int, Line]:
        """Open the folder if it holds an earlier scan, and return those of its probes that still stand, by step."""
        if not self.recorder.ranks.first(lambda: is_run(self.recorder.path)):
            return {}
        self.recorder.open([], resume=True)
        self.recorder.add_event(self.series.checkpoints[-1].step, SCANNING)  # The earlier scan may no longer hold.
        probes = self.recorder.do(lambda folder: _standing_probes(folder, self.series.checkpoints))
        if self.plan.corpus:
            # An earlier release drew the sample in another way, so a scan keeps to its own.
            self.plan = replace(self.plan, items=self.recorder.do(RunFolder.items))
        return probes

    def _probe_new(self, earlier_probes: dict[int, Line], last_step: int) -> list[str]:
        """Probe each new checkpoint, the first and the last in full. Return a sentence on each one that is amiss."""
        problems: list[str] = []
        labels_by_step: dict[int, str] = {}  # of the checkpoints that have a probe
        for checkpoint in self.series.checkpoints:
            step = checkpoint.step
            if step in labels_by_step:
                problems.append(
                    f"{checkpoint.label} is left out: it is from step {step:,}, as {labels_by_step[step]} is."
                )
                continue
            if checkpoint.named_step not in (None, step):
                problems.append(f"{checkpoint.label} is out of order: its trainer_state.json puts it at step {step:,}.")
            is_first = all(other_step >= step for other_step in (*earlier_probes, *labels_by_step))
            in_full = is_first or step == last_step
            is_done = _covers(earlier_probes.get(step), checkpoint, in_full)
            problem = None if is_done else self._probe(checkpoint, in_full)
            if problem:
                problems.append(problem)
            else:
                labels_by_step[step] = checkpoint.label

        base_steps = {0} if self.series.base else set()
        if problems and labels_by_step.keys() <= base_steps:
            raise InputError(f"No checkpoint could be scored. {problems[-1]}")
        return problems

    def _probe(self, checkpoint: Checkpoint, in_full: bool) -> str | None:
        """Probe and record a checkpoint, or return why it cannot be."""
        ranks = self.recorder.ranks
        model = None
        try:
            model, identity = self.load(checkpoint)
            probes = make_probes(LanguageModel(model, self.tokenizer, ranks), replace(self.plan, every_fact=in_full))
        except InputError as error:
            # A base may lack tokens that were added for tuning. One that cannot be loaded is a mistake.
            base_cannot_be_loaded = checkpoint is self.series.base and model is None
            if base_cannot_be_loaded or len(self.series.checkpoints) == 1:
                raise
            return f"{checkpoint.label} is empty or unusable, and is left out: {error}"

        measured = self._measure(probes, checkpoint.step, in_full)
        self.recorder.open(probes, None, **self.about)
        ranks.first(partial(self.config.save, self.recorder.path))
        self.recorder.add_event(checkpoint.step, SCANNING)
        self.recorder.add(
            checkpoint.step, measured, checkpoint=checkpoint.label, version=checkpoint.version, **identity
        )
        self.bar.reach(self.series.checkpoints.index(checkpoint) + 1)
        self.bar.status(f"step {checkpoint.step:,}  {measured.status}")
        return None

    def _measure(self, probes: list[Probe], step: int, in_full: bool) -> Measurement:
        """Measure a checkpoint. In a long series, it replies only if it could be better than those that have."""
        if not (in_full or len(self.series.checkpoints) <= FEW_CHECKPOINTS):
            without_replies = measure_all(probes, Moment(step, thorough=False))
            if _mean_correct(without_replies) < self.most_correct + WORTH_REPLIES:
                return without_replies
        measured = measure_all(probes, Moment(step, in_full, milestone=True))
        self.most_correct = max(self.most_correct, _mean_correct(measured))
        return measured


def _mean_correct(measured: Measurement) -> float:
    """Return the mean share of the sample that is correct, over the groups by which the best step is chosen."""
    shares = [means["correct"] for group, means in measured.values.get("sample", {}).items() if group in ENOUGH]
    return mean(shares) if shares else 0


def _covers(probe: Line | None, checkpoint: Checkpoint, in_full: bool) -> bool:
    """Return whether an earlier probe is of this very checkpoint, and as thorough as is needed now."""
    if probe is None or probe.get("version") != checkpoint.version:
        return False
    return probe["full"] or not in_full


def _standing_probes(folder: RunFolder, checkpoints: list[Checkpoint]) -> dict[int, Line]:
    """Return an earlier scan's probes, by step.

    Those of deleted checkpoints stand, unless the other checkpoints are of a new training. Then all are dropped.
    """
    probes = {probe["step"]: probe for probe in folder.probes()}
    deleted_steps = set(probes) - {checkpoint.step for checkpoint in checkpoints}
    weights_changed = any(
        checkpoint.has_other_weights(probes[checkpoint.step]["version"])
        for checkpoint in checkpoints
        if checkpoint.step in probes
    )
    if deleted_steps and (weights_changed or max(deleted_steps) > checkpoints[-1].step):
        folder.rewind(-1)
        return {}
    if folder.manifest.source != "facts":
        return probes
    # An earlier release asked fewer questions or none, so its probes are taken again.
    return {step: probe if "judge" in probe else probe | {"version": None} for step, probe in probes.items()}
