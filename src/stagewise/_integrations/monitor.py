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
from stagewise._integrations.monitor_folder import MonitorFolder
from stagewise._integrations.steering import LoopSteering
from stagewise._models.borrowing import undisturbed, unwrapped
from stagewise._models.ranks import ALONE, current, is_sharded
from stagewise._models.types import Model, Tokenizer
from stagewise._paths import PathLike
from stagewise._probes.interface import Measurement, Moment, Probe, measure_all
from stagewise._probes.plan import plan_probes
from stagewise._probes.registry import make_probes
from stagewise._probes.schedule import is_milestone
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._record.opening import is_run
from stagewise._spectra.probe import spectra_probe
from stagewise._training.focus import FocusSampler
from stagewise._training.steering import Instructions, Steering

# After this many faults in a row, the monitor stops.
MOST_FAULTS = 3
# Within a budget, the first and the last probe score every fact only if there are no more than this.
FEW_FACTS = 400
# The monitor that holds each folder in this process.
_HOLDERS: "WeakValueDictionary[Path, Monitor]" = WeakValueDictionary()

MonitorResult = FactsResult | PairsResult | TextResult


class Monitor:
    r"""Probes a model from inside your own training loop, and writes a run folder with a report.

    Make it just before training, call `step(n)` after each optimizer step, and `finish()` at the end.
    Bad input raises `InputError` here, before training starts. After that a fault only warns.

    Args:
        model: The causal model that you train, with or without its wrappers.
        tokenizer: Its tokenizer.
        data: The facts to probe. It may also be minimal pairs alone, or running text that is not trained on.
        out: The run folder, by default a new one in `runs/`. If it holds this run's earlier probes, the monitor
            carries on from them. It has one writer: another process is refused, and an earlier monitor of this
            process stops.
        log: Called with each probe's metrics and its step, to hand them to your logger.
        budget: The share of the training time that the monitor may add, or None for no limit.
        total_steps: The run's length, if it is known, over which the budget is spread.
        start: The optimizer steps that the model has taken already.
        probe_facts: The number of trained facts in the sample that the probes score.
        probes_per_doubling: The number of probes each time that the step doubles.
        spectra: The layers whose spectra each probe records, as in `run`.
        seed: The seed with which the samples are drawn.
        pairs: Minimal pairs to probe beside the facts.
        probe_pairs: The number of minimal pairs that the probes score, by default 400.
        prompt_template: The text that you train around each row, as in `"Q: {prompt}\nA: {answer}"`.
        own_text: A file of your own text, whose loss is watched as a cost of tuning.
        judge: What grades the replies, as in `score`.
        outside: A file of questions that the data does not answer, in place of the near ones.
        steer: Any of `"anneal"`, which lowers the learning rate; `"stop"`, which sets `should_stop`; and `"focus"`,
            which records what your `sampler` gives up. Every rank then needs a monitor.
        optimizer: Your optimizer, which `"anneal"` needs.
        sampler: The `FocusSampler` that your loop draws its batches from. Giving one turns on `"focus"`.
        patience: The number of steps without progress after which `"stop"` ends training.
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
        require_count("start", start or 0, 0)
        require_count("seed", seed, 0)
        require_count("probe_facts", probe_facts, 2)
        require_count("probes_per_doubling", probes_per_doubling, 1)
        self._model = unwrapped(model)
        self._tokenizer = tokenizer
        self._log = log
        self._judge = judge
        self._spectra = spectra

        plan = plan_probes(as_data(data, prompt_template=prompt_template), pairs, probe_facts, probe_pairs, seed)
        every_fact = budget is None or len(plan.items) <= FEW_FACTS
        plan = replace(plan, every_fact=every_fact, own_text=read_own_text(own_text))
        self._plan = plan.with_replies(judge, read_outside(outside))
        sampled_facts = len(plan.items.filter("sampled", group=TRAINED)) if plan.corpus else 0
        self._budget = Budget(budget, probes_per_doubling, total_steps, sampled_facts)
        self._steering = LoopSteering(steer, optimizer, sampler, patience, total_steps)
        if self._steering.methods:
            self._check_steering(out, start)

        # Sharded weights need every rank. Otherwise the first works alone, and the others need no monitor at all.
        self._ranks = current() if is_sharded(self._model) else ALONE
        self._is_off = self._ranks.rank != current().rank
        self._init_progress(int(start or 0))
        if not self._is_off:
            settings = self._recorded_settings(probe_facts, seed, budget)
            self._folder = MonitorFolder(out, settings, self._ranks)
            self._set_up(knows_start=start is not None)
        self._steering.agree(self._step, self._review)
        self._training_since = time.perf_counter()

    def _check_steering(self, out: PathLike | None, start: int | None) -> None:
        if not self._plan.corpus:
            raise InputError("Steering follows the stages of facts, and this data is minimal pairs or running text.")
        if start is None and out is not None and current().agree(is_run(out)):
            raise InputError(f"{out} holds a run. To steer, give start=: the step that you resume from, or 0.")

    def _init_progress(self, start: int) -> None:
        """Set the state that changes as training goes on."""
        self._start = start
        self._step = start
        self._step_offset = 0  # added to the loop's numbers, once they have gone back
        self._last_probed_step = start
        self._last_probe_was_thorough = True
        self._next_probe_step = self._budget.next_probe(start)
        # This decides nothing. It reads from the probes so far when to probe densely, and when to generate replies.
        self._observer = Steering((), None, lambda step: None)
        self._outlook = Instructions()
        self._holds_folder = False
        self._must_warn_of_takeover = False
        self._faults_in_a_row = 0
        self._unrecorded_first_probe: Measurement | None = None
        self._ending_details: dict[str, str] = {}
        self._result: MonitorResult | None = None

    def _recorded_settings(self, probe_facts: int, seed: int, budget: float | None) -> dict[str, Any]:
        """Return the settings for the run's manifest."""
        return {
            "model": getattr(self._model, "name_or_path", "") or type(self._model).__name__,
            "probe_facts": probe_facts,
            "seed": seed,
            "budget": budget,
            "steer": ",".join(self._steering.methods) or None,
            "parameters": sum(weight.numel() for weight in self._model.parameters()),
        }

    def _set_up(self, knows_start: bool) -> None:
        """Take the first probe and the folder. Bad input raises, and any other fault turns the monitor off."""
        with self._guarded("start", InputError, is_fatal=True):
            self._probes = self._make_probes()
            began = time.perf_counter()
            self._unrecorded_first_probe = measure_all(self._probes, Moment(self._step, thorough=True))
            self._first_probe_seconds = time.perf_counter() - began
            self._take_folder()
            # Given a run's folder and no `start`, only the first step will tell a resumed run from a new one.
            if knows_start or not self._folder.holds_run():
                self._open_run(self._step)
            self._holds_folder = True

    def _make_probes(self) -> Sequence[Probe]:
        language_model = LanguageModel(self._model, self._tokenizer)
        return make_probes(language_model, self._plan, partial(spectra_probe, layers=self._spectra))

    def _take_folder(self) -> None:
        """Lock the folder, and stop any earlier monitor of this process that holds it.

        A monitor whose training was interrupted, as in a notebook, is never finished.
        """
        path = self._folder.path.resolve()
        earlier_monitor = _HOLDERS.pop(path, None)
        if earlier_monitor is not None:
            earlier_monitor._give_up_folder()
        self._folder.recorder.lock()
        _HOLDERS[path] = self

    def _give_up_folder(self) -> None:
        self._folder.recorder.close()
        self._must_warn_of_takeover = self._holds_folder
        self._holds_folder = False
        self._is_off = True

    def _open_run(self, steps_done: int) -> None:
        """Resume the folder's run for a model that has taken `steps_done`, or start one with the first probe."""
        first_probe = self._unrecorded_first_probe
        assert first_probe
        if self._folder.can_resume(steps_done, self._plan, self._start, first_probe):
            self._folder.resume_run(steps_done)
            if self._plan.corpus:
                self._keep_older_sample()
        else:
            device = str(self._model.get_input_embeddings().weight.device)
            self._folder.start_run(self._probes, self._plan.source, device)
            self._record(self._start, first_probe)
        self._unrecorded_first_probe = None

    def _keep_older_sample(self) -> None:
        """Go on with the folder's sample of facts if an earlier release drew it, which gave them no `chance`."""
        items = self._folder.recorder.do(RunFolder.items)
        if "chance" not in items.columns:
            self._plan = replace(self._plan, items=items)
            self._probes = self._make_probes()

    @property
    def should_stop(self) -> bool:
        """Whether `steer="stop"` has decided to end training. It is the same on every rank."""
        return self._steering.instructions.stop

    def step(self, n: int, *, probe: bool = False) -> dict[str, float] | None:
        """Tell the monitor how far training has got, and probe the model if that is due.

        Args:
            n: The number of optimizer steps that are done in all.
            probe: Whether to probe now, and as thoroughly as at the ends of a run.

        Returns:
            The probe's metrics, or None if there was no probe.
        """
        loop_step = int(n)
        if loop_step + self._step_offset < self._step:
            if self._step_offset == 0:
                warnings.warn("stagewise: the step went back, as at a new epoch. The monitor counts on.", stacklevel=2)
            self._step_offset = self._step
        step = loop_step + self._step_offset
        metrics = self._probe_if_due(step, forced=probe)
        self._step = step
        self._steering.agree(step, self._review)
        self._training_since = time.perf_counter()
        return metrics

    def _review(self) -> tuple[Instructions, float]:
        """Return steering's instructions after the last probe, and the step of the next probe."""
        instructions = self._steering.instructions
        if self._is_off:
            return instructions, math.inf
        with self._guarded("steering"):
            instructions = self._steering.rules.review(self._folder.recorder.folder, self._step)
        return instructions, min(self._next_probe_step, instructions.next_probe)

    def _probe_if_due(self, step: int, forced: bool) -> dict[str, float] | None:
        """Count the training up to this step, and return the metrics of a probe if one is due or `forced`."""
        if self._must_warn_of_takeover:
            self._must_warn_of_takeover = False
            advice = "so this one has stopped. Give each monitor its own out="
            warnings.warn(f"stagewise: a newer monitor has taken {self._folder.path}, {advice}.", stacklevel=3)
        # A step is probed a second time only to make its probe a thorough one.
        adds_thoroughness = forced and not self._last_probe_was_thorough
        if self._is_off or (step == self._last_probed_step and not adds_thoroughness):
            return None

        if step > self._step:
            # Until the run is open, the numbers may jump to those of a resumed run, in the time of one step.
            steps_taken = 1 if self._unrecorded_first_probe else step - self._step
            self._budget.count_training(steps_taken, time.perf_counter() - self._training_since)
        self._step = step

        due_step = min(self._next_probe_step, self._steering.instructions.next_probe)
        if step < due_step and not forced:
            return None
        with self._guarded(f"probe at step {step}"):
            self._next_probe_step = 2 * step  # This stands only if the probe fails.
            if self._unrecorded_first_probe:
                self._open_run(step - 1)
            return self._probe(step, thorough=forced)
        return None  # The probe failed.

    def _probe(self, step: int, thorough: bool) -> dict[str, float]:
        """Measure the model, record that, plan the next probe, and return the metrics."""
        began = time.perf_counter()
        moment = self._moment(step, thorough)
        metrics = self._record(step, measure_all(self._probes, moment))
        self._last_probe_was_thorough = thorough
        if not thorough:
            self._budget.count_probe(time.perf_counter() - began, generated=moment.milestone)
        if self._plan.corpus:
            self._outlook = self._folder.recorder.do(lambda run: self._observer.review(run, step))
        self._next_probe_step = self._ranks.first(lambda: self._budget.next_probe(step, self._outlook.near_crossing))
        return metrics

    def _moment(self, step: int, thorough: bool) -> Moment:
        """Return how much the probe at this step measures. The first rank's clock decides that for all."""
        # Generating text takes at most as long as the first probe did.
        has_time_to_generate = self._budget.spare_seconds > self._first_probe_seconds
        generates = self._outlook.should_generate_replies and is_milestone(step) and has_time_to_generate
        stride = 1 if thorough else self._budget.stride
        generates, stride = self._ranks.agree((generates, stride))
        return Moment(step, thorough, milestone=generates, stride=stride)

    def _record(self, step: int, measured: Measurement) -> dict[str, float]:
        """Write a measurement to the folder, hand its metrics to the user's `log`, and return them."""
        self._folder.recorder.add(step, measured)
        self._last_probed_step = step
        self._faults_in_a_row = 0
        metrics = {f"stagewise/{name}": value for name, value in measured.metrics.items()}
        if self._log:
            try:
                self._ranks.first(lambda: self._call_log(metrics, step))
            except Exception as error:
                warnings.warn(f"stagewise: logging failed, and the probe is kept. {error!r}", stacklevel=2)
        return metrics

    def _call_log(self, metrics: dict[str, float], step: int) -> None:
        """Give the user's `log` a copy of the metrics. Its result is dropped, so it is not sent to other ranks."""
        assert self._log
        self._log(dict(metrics), step)

    def finish(self) -> FactsResult | PairsResult | TextResult | None:
        """Probe the last step, and write the report.

        Returns:
            The run's result. It is None on ranks that do not probe, and if the report fails.
        """
        self._probe_if_due(self._step, forced=True)
        self._is_off = True
        self._steering.finish()
        if self._holds_folder:
            with self._guarded("report"):
                if self._unrecorded_first_probe:  # No step was taken.
                    self._open_run(self._folder.last_probed_step())
                self._result = self._folder.recorder.do(self._report)
            self._folder.recorder.close()
            self._holds_folder = False
        return self._result

    def _note_model_to_ship(self, checkpoint: str) -> None:
        """Record that the trainer ends with this earlier checkpoint, and not with the last step's model."""
        self._ending_details = {"model_to_ship": checkpoint}

    def _report(self, run: RunFolder) -> MonitorResult:
        """Record how the run ended, write its report, and return its result."""
        self._steering.record_given_up(run, self._step)
        event = FINISHED if self._last_probed_step == self._step else "stopped"
        run.add_event(self._step, event, thinned=self._budget.thinned, **self._ending_details)
        return cast(MonitorResult, report(run.path, judge=self._judge))

    @contextmanager
    def _guarded(self, task: str, *raised: type[Exception], is_fatal: bool = False) -> Iterator[None]:
        """Run a block without disturbing the training, and turn any error but the `raised` ones into a warning.

        The monitor stops if the fault `is_fatal`, or is one too many in a row.
        """
        try:
            with undisturbed(self._model):
                yield
        except raised:
            raise
        except Exception as error:
            self._faults_in_a_row += 1
            if is_fatal or self._faults_in_a_row >= MOST_FAULTS:
                self._is_off = True
            outcome = "The monitor has stopped, and training goes on" if self._is_off else "Training goes on"
            warnings.warn(f"stagewise: the {task} failed. {outcome}. {error!r}", stacklevel=4)
