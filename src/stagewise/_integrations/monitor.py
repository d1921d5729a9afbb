"""`Monitor`: probe a model from inside any training loop, and unless asked to steer, leave it as it was."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast
from weakref import WeakValueDictionary

import torch

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.pairs import PairsResult
from stagewise._analysis.running_text import TextResult
from stagewise._api.report import report
from stagewise._data.corpus import TRAINED
from stagewise._data.costs.outside import read_outside
from stagewise._data.costs.own_text import read_own_text
from stagewise._data.formats.tables import Source
from stagewise._data.pairs import PairSet
from stagewise._data.sources import Data, as_data
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError, require_at_least, require_count
from stagewise._integrations.budget import Budget
from stagewise._integrations.steering import LoopSteering
from stagewise._models.borrowing import undisturbed, unwrapped
from stagewise._models.ranks import ALONE, current, is_sharded
from stagewise._models.types import Model, Tokenizer
from stagewise._paths import PathLike
from stagewise._probes.interface import Measurement, Moment, measure_all
from stagewise._probes.plan import plan_probes
from stagewise._probes.recorder import Recorder
from stagewise._probes.registry import make_probes
from stagewise._probes.schedule import is_milestone
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._record.opening import choose_folder, is_run, open_run, read_manifest
from stagewise._record.ownership import move_run_aside
from stagewise._spectra.probe import spectra_probe
from stagewise._training.focus import FocusSampler
from stagewise._training.steering import Instructions, Steering

MOST_FAULTS = 3
# Within a budget, the first and the last probe score every fact only if there are no more than this.
FEW_FACTS = 400
# The monitor that holds each folder in this process.
_HOLDERS: "WeakValueDictionary[Path, Monitor]" = WeakValueDictionary()


class Monitor:
    """Make it just before training, call `step(n)` after each optimizer step, and `finish()` at the end.

    Bad input raises `InputError` here, before training starts. After that a fault only warns.

    Args:
        out: The run folder. If it holds this run's earlier probes, the monitor carries on from them. It has
            one writer: another process is refused, and an earlier monitor of this process stops.
        log: Called with each probe's metrics and its step, to hand them to your logger.
        budget: The share of the training time that the monitor may add, or None for no limit.
        total_steps: The run's length, if it is known, over which the budget is spread.
        start: The optimizer steps that the model has taken already.
        spectra: The layers whose spectra each probe records, as in `run`.
        pairs: Minimal pairs to probe beside the facts, `probe_pairs` of them. `data` may also be pairs alone,
            or running text that is not trained on.
        prompt_template: The text that you train around each row, as in `"Q: {prompt}\\nA: {answer}"`.
        own_text: A file of your own text, whose loss is watched as a cost of tuning.
        judge: What grades the replies, as in `score`.
        outside: A file of questions that the data does not answer, in place of the near ones.
        steer: `"anneal"`, which needs the `optimizer`; `"stop"`, which sets `should_stop` and has a `patience` in
            steps; `"focus"`, which records what your `sampler` gives up. Every rank then needs a monitor.
    """

    def __init__(
        self,
        model: Model,
        tokenizer: Tokenizer,
        data: Source | Data,
        out: PathLike | None = None,
        *,
        log: Callable[[dict[str, float], int], object] | None = None,
        budget: float | None = 0.05,
        total_steps: int | None = None,
        start: int | None = None,
        probe_facts: int = 96,
        probes_per_doubling: int = 2,
        spectra: str = "none",
        seed: int = 0,
        pairs: Source | PairSet | None = None,
        probe_pairs: int | None = None,
        prompt_template: str | None = None,
        own_text: PathLike | None = None,
        judge: PathLike | None = None,
        outside: PathLike | None = None,
        steer: str | Sequence[str] | None = None,
        optimizer: torch.optim.Optimizer | None = None,
        sampler: FocusSampler | None = None,
        patience: int | None = None,
    ) -> None:
        require_at_least("budget", budget or 0, 0)
        counts = (("start", start or 0, 0), ("seed", seed, 0), ("probe_facts", probe_facts, 2))
        for name, value, least in (*counts, ("probes_per_doubling", probes_per_doubling, 1)):
            require_count(name, value, least)
        self._model, self._tokenizer, self._log = unwrapped(model), tokenizer, log
        plan = plan_probes(as_data(data, prompt_template=prompt_template), pairs, probe_facts, probe_pairs, seed)
        every_fact = budget is None or len(plan.items) <= FEW_FACTS
        plan = replace(plan, every_fact=every_fact, own_text=read_own_text(own_text))
        self._plan = plan.with_replies(judge, read_outside(outside))
        self._judge = judge
        self._spectra_probe = partial(spectra_probe, layers=spectra)
        self._steering = LoopSteering(steer, optimizer, sampler, patience, total_steps)
        if self._steering.steer and not self._plan.corpus:
            raise InputError("Steering follows the stages of facts, and this data is minimal pairs or running text.")
        if self._steering.steer and start is None and out is not None and current().agree(is_run(out)):
            raise InputError(f"{out} holds a run. To steer, give start=: the step that you resume from, or 0.")
        # Sharded weights need every rank. Otherwise the first works alone, and the others need no monitor at all.
        self._ranks = current() if is_sharded(self._model) else ALONE
        self._off = self._ranks.rank != current().rank
        self._budget = Budget(
            budget,
            probes_per_doubling,
            total_steps,
            len(plan.items.filter("sampled", group=TRAINED)) if plan.corpus else 0,
        )
        self._outlook, self._watcher = Instructions(), Steering((), None, lambda step: None)
        self._start = self._step = self._probed = int(start or 0)
        self._offset = 0
        self._next = self._budget.next_probe(self._step)
        self._ready = self._displaced = False
        self._faults, self._thorough = 0, True
        self._first: Measurement | None = None
        self._ending: dict[str, str] = {}
        self._result: FactsResult | PairsResult | TextResult | None = None
        if not self._off:
            self._set_up(out, start, {"probe_facts": probe_facts, "seed": seed, "budget": budget})
        self._steering.agree(self._step, self._review)
        self._left = time.perf_counter()

    def _set_up(self, out: PathLike | None, start: int | None, settings: dict[str, Any]) -> None:
        name = getattr(self._model, "name_or_path", "") or type(self._model).__name__
        self._settings = {"model": name, **settings, "steer": ",".join(self._steering.steer) or None}
        self._settings["parameters"] = sum(weight.numel() for weight in self._model.parameters())
        self._recorder = Recorder(path := self._ranks.first(lambda: _choose_folder(out, Path(name).name)), self._ranks)
        with self._guarded("start", InputError):
            self._probes = make_probes(LanguageModel(self._model, self._tokenizer), self._plan, self._spectra_probe)
            began = time.perf_counter()
            self._first = measure_all(self._probes, Moment(self._step, True))
            self._generating = time.perf_counter() - began
            # A monitor whose training was interrupted, as in a notebook, is never finished.
            if earlier := _HOLDERS.pop(path.resolve(), None):
                earlier._give_way()
            self._recorder.lock()
            _HOLDERS[path.resolve()] = self
            # Given a run's folder and no `start`, only the first step will tell a resumed run from a new one.
            if start is not None or not self._ranks.first(lambda: is_run(path)):
                self._begin(self._step)
            self._ready = True
        self._off = not self._ready

    def _give_way(self) -> None:
        self._recorder.close()
        self._off, self._ready, self._displaced = True, False, self._ready

    @property
    def should_stop(self) -> bool:
        """Whether `steer="stop"` has decided to end training. It is the same on every rank."""
        return self._steering.orders.stop

    def step(self, n: int, *, probe: bool = False) -> dict[str, float] | None:
        """Say that `n` optimizer steps are done in all. A probe, which `probe` forces, returns its metrics."""
        if (n := int(n) + self._offset) < self._step:
            if not self._offset:
                warnings.warn("stagewise: the step went back, as at a new epoch. The monitor counts on.", stacklevel=2)
            n, self._offset = n - self._offset + self._step, self._step
        metrics = self._reach(n, probe)
        self._step = n
        self._steering.agree(n, self._review)
        self._left = time.perf_counter()
        return metrics

    def _review(self) -> tuple[Instructions, float]:
        """The instructions after the last probe, and the step of the next."""
        orders = self._steering.orders
        if self._off:
            return orders, math.inf
        with self._guarded("steering"):
            orders = self._steering.rules.review(self._recorder.folder, self._step)
        return orders, min(self._next, orders.next_probe)

    def _reach(self, n: int, probe: bool) -> dict[str, float] | None:
        if self._displaced:
            self._displaced = False
            advice = "so this one has stopped. Give each monitor its own out="
            warnings.warn(f"stagewise: a newer monitor has taken {self._recorder.path}, {advice}.", stacklevel=3)
        if self._off or (n == self._probed and (self._thorough or not probe)):
            return None
        if n > self._step:
            self._budget.steps += 1 if self._first else n - self._step
            self._budget.training += time.perf_counter() - self._left
        self._step, metrics = n, None
        if probe or n >= min(self._next, self._steering.orders.next_probe):
            with self._guarded(f"probe at step {n}"):
                self._next = 2 * n  # if this probe fails
                if self._first:
                    self._begin(n - 1)
                metrics = self._probe(n, probe)
        return metrics

    def finish(self) -> FactsResult | PairsResult | TextResult | None:
        """Probe the last step, and write the report. None on ranks that do not probe, or if that fails."""
        self._reach(self._step, True)
        self._off = True
        self._steering.finish()
        if self._ready:
            with self._guarded("report"):
                if self._first:  # no step was taken
                    self._begin(self._ranks.first(lambda: _last_step(open_run(self._recorder.path))))
                self._result = self._recorder.do(self._report)
            self._recorder.close()
            self._ready = False
        return self._result

    def _note_model_to_ship(self, checkpoint: str) -> None:
        """Record that the trainer ends with this earlier checkpoint, and not with the last step's model."""
        self._ending = {"model_to_ship": checkpoint}

    def _begin(self, done: int) -> None:
        """Open the folder for a model that has taken `done` steps."""
        assert self._first
        recorder, path = self._recorder, self._recorder.path
        if self._ranks.first(lambda: bool(done) and is_run(path) and self._continues(open_run(path), done)):
            recorder.open([], True)
            recorder.do(lambda folder: folder.rewind(done))
            if self._plan.corpus and "chance" not in (
                items := recorder.do(RunFolder.items)
            ):  # an earlier release's sample
                self._plan = replace(self._plan, items=items)
                self._probes = make_probes(LanguageModel(self._model, self._tokenizer), self._plan, self._spectra_probe)
        else:
            if self._ranks.first(lambda: is_run(path)):
                self._ranks.first(lambda: _move_aside(path))
            device = str(self._model.get_input_embeddings().weight.device)
            recorder.open(
                self._probes, source=self._plan.source, made_by="monitor", settings=self._settings, device=device
            )
            self._record(self._start, self._first)
        self._first = None

    def _continues(self, folder: RunFolder, done: int) -> bool:
        """Whether the folder's run has these facts and this model, and the model has left that run's start."""
        steps = [probe["step"] for probe in folder.probes() if probe["step"] <= done]
        same = {name: self._settings[name] for name in ("probe_facts", "seed", "parameters")}
        if not steps or folder.manifest.difference("monitor", same, self._plan.digest):
            return False
        assert self._first
        name, now = next(iter(self._first.tables.items()))
        then = folder.results(steps[0], name).join(now, on="item", suffix="_now")
        figure = next(column for column in ("content_loss", "good_log_prob") if column in now)
        return bool(self._start) or (then[figure] - then[f"{figure}_now"]).abs().gt(1e-5).any()

    def _probe(self, step: int, thorough: bool) -> dict[str, float]:
        began, budget = time.perf_counter(), self._budget
        # Generating text takes at most as long as the first probe did.
        milestone = self._outlook.worth_asking and is_milestone(step) and budget.spare > self._generating
        milestone, stride = self._ranks.first(lambda: (milestone, budget.stride))
        metrics = self._record(
            step,
            measure_all(self._probes, Moment(step, thorough, milestone=milestone, stride=1 if thorough else stride)),
        )
        self._thorough = thorough
        if not thorough:
            budget.count(time.perf_counter() - began, milestone)
        if self._plan.corpus:
            self._outlook = self._recorder.do(lambda folder: self._watcher.review(folder, step))
        self._next = self._ranks.first(lambda: budget.next_probe(step, self._outlook.near_crossing))
        return metrics

    def _record(self, step: int, measured: Measurement) -> dict[str, float]:
        self._recorder.add(step, measured)
        self._probed, self._faults = step, 0
        metrics = {f"stagewise/{name}": value for name, value in measured.metrics.items()}
        if log := self._log:
            try:
                self._ranks.first(lambda: log(dict(metrics), step) and None)
            except Exception as error:
                warnings.warn(f"stagewise: logging failed, and the probe is kept. {error!r}", stacklevel=2)
        return metrics

    def _report(self, folder: RunFolder) -> FactsResult | PairsResult | TextResult:
        if self._steering.sampler is not None:
            Steering((), None, self._steering.rules.given_up).review(folder, self._step)
        event = FINISHED if self._probed == self._step else "stopped"
        folder.add_event(self._step, event, thinned=self._budget.thinned, **self._ending)
        return cast(FactsResult | PairsResult | TextResult, report(folder.path, judge=self._judge))

    @contextmanager
    def _guarded(self, what: str, *allowed: type[Exception]) -> Iterator[None]:
        try:
            with undisturbed(self._model):
                yield
        except allowed:
            raise
        except Exception as error:
            self._faults += 1
            self._off |= self._faults >= MOST_FAULTS or what == "start"
            outlook = "The monitor has stopped, and training goes on" if self._off else "Training goes on"
            warnings.warn(f"stagewise: the {what} failed. {outlook}. {error!r}", stacklevel=4)


def _choose_folder(out: PathLike | None, name: str) -> Path:
    own = out is not None and is_run(out) and read_manifest(Path(out)).made_by == "monitor"
    return choose_folder(out, name, resume=True if own else None)


def _last_step(folder: RunFolder) -> int:
    return max((probe["step"] for probe in folder.probes()), default=0)


def _move_aside(path: Path) -> None:
    aside = move_run_aside(open_run(path))
    warnings.warn(f"stagewise: {path} held another run, which is now in {aside}.", stacklevel=2)
