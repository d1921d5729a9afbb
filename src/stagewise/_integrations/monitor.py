"""`Monitor`: probe a model from inside any training loop, and unless asked to steer, leave it as it was."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, cast

import torch

from stagewise._api.report import report
from stagewise._data.facts import Corpus
from stagewise._data.pairs import PairSet
from stagewise._data.read import Source, as_data
from stagewise._errors import InputError, require_at_least, require_count
from stagewise._integrations.budget import Budget
from stagewise._integrations.steering import Pilot
from stagewise._models.borrowing import undisturbed, unwrapped
from stagewise._models.loading import Model, Tokenizer
from stagewise._models.ranks import ALONE, current, is_sharded
from stagewise._paths import PathLike
from stagewise._probes.facts import Probe, Prober, watch
from stagewise._probes.spectra import tracker
from stagewise._record.folder import FINISHED, RunFolder, numbered_folder
from stagewise._report.facts.results import FactsResult
from stagewise._report.pairs import PairsResult
from stagewise._scoring.forward import Forward
from stagewise._training.focus import FocusSampler
from stagewise._training.steering import Course, review

MOST_FAULTS = 3
METRICS = ("form_loss", "content_loss", "well_formed", "correct")


class Monitor:
    """Make it just before training, call `step(n)` after each optimizer step, and `finish()` at the end.

    Bad input raises `InputError` here, before training starts. After that a fault only warns.

    Args:
        out: The run folder. If it holds this run's earlier probes, the monitor carries on from them.
        log: Called with each probe's metrics and its step, to hand them to your logger.
        budget: The share of the training time that the monitor may add, or None for no limit.
        total_steps: The run's length, if it is known, over which the budget is spread.
        start: The optimizer steps that the model has taken already.
        spectra: The layers whose spectra each probe records, as in `run`.
        pairs: Minimal pairs to probe beside the facts, `probe_pairs` of them. `data` may also be pairs alone.
        steer: `"anneal"`, which needs the `optimizer`; `"stop"`, which sets `should_stop` and has a `patience` in
            steps; `"focus"`, which records what your `sampler` gives up. Every rank then needs a monitor.
    """

    def __init__(
        self,
        model: Model,
        tokenizer: Tokenizer,
        data: Source | Corpus | PairSet,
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
        self._watched = watch(as_data(data), pairs, probe_facts, probe_pairs, seed)
        self._pilot = Pilot(steer, optimizer, sampler, patience, total_steps)
        if self._pilot.steer and not self._watched.facts.facts:
            raise InputError("Steering follows the stages of facts, and these are minimal pairs. Give them as pairs=.")
        if self._pilot.steer and start is None and out is not None and current().agree(RunFolder(Path(out)).started):
            raise InputError(f"{out} holds a run. To steer, give start=: the step that you resume from, or 0.")
        # Sharded weights need every rank. Otherwise the first works alone, and the others need no monitor at all.
        self._ranks = current() if is_sharded(self._model) else ALONE
        self._off = self._ranks.rank != current().rank
        self._budget = Budget(budget, probes_per_doubling, total_steps)
        self._start = self._step = self._probed = int(start or 0)
        self._offset = 0
        self._next = self._budget.next_probe(self._step)
        self._ready = False
        self._faults = 0
        self._first: Probe | None = None
        self._result: FactsResult | PairsResult | None = None
        if not self._off:
            self._set_up(out, start, spectra, {"probe_facts": probe_facts, "seed": seed, "budget": budget})
        self._pilot.agree(self._step, self._plan)
        self._left = time.perf_counter()

    def _set_up(self, out: PathLike | None, start: int | None, spectra: str, settings: dict[str, Any]) -> None:
        name = getattr(self._model, "name_or_path", "") or type(self._model).__name__
        self._settings = {"model": name, **settings, "steer": ",".join(self._pilot.steer) or None}
        self._settings["parameters"] = sum(weight.numel() for weight in self._model.parameters())
        self._folder = self._ranks.first(lambda: self._choose_folder(out, name))
        with self._guarded("start", InputError):
            forward, tracked = Forward(self._model), tracker(self._model, spectra)
            self._prober = Prober(forward, self._tokenizer, self._watched, tracker=tracked)
            self._first = self._measure(True)
            # Given a run's folder and no `start`, only the first step will tell a resumed run from a new one.
            if start is not None or not self._ranks.first(lambda: self._folder.started):
                self._begin(self._step)
            self._ready = True
        self._off = not self._ready

    @property
    def should_stop(self) -> bool:
        """Whether `steer="stop"` has decided to end training. It is the same on every rank."""
        return self._pilot.course.stop

    def step(self, n: int, *, probe: bool = False) -> dict[str, float] | None:
        """Say that `n` optimizer steps are done in all. A probe, which `probe` forces, returns its metrics."""
        if (n := int(n) + self._offset) < self._step:
            if not self._offset:
                warnings.warn("stagewise: the step went back, as at a new epoch. The monitor counts on.", stacklevel=2)
            n, self._offset = n - self._offset + self._step, self._step
        metrics = self._reach(n, probe)
        self._step = n
        self._pilot.agree(n, self._plan)
        self._left = time.perf_counter()
        return metrics

    def _plan(self) -> tuple[Course, float]:
        """The course after the last probe, and the step of the next."""
        pilot, course = self._pilot, self._pilot.course
        if self._off:
            return course, math.inf
        with self._guarded("steering"):
            course = review(self._folder, self._step, pilot.steer, pilot.patience, pilot.given_up())
        return course, min(self._next, course.next_probe)

    def _reach(self, n: int, probe: bool) -> dict[str, float] | None:
        if self._off or n == self._probed:
            return None
        if n > self._step:
            self._budget.steps += 1 if self._first else n - self._step
            self._budget.training += time.perf_counter() - self._left
        self._step, metrics = n, None
        if probe or n >= min(self._next, self._pilot.course.next_probe):
            with self._guarded(f"probe at step {n}"):
                self._next = 2 * n  # if this probe fails
                if self._first:
                    self._begin(n - 1)
                metrics = self._record(n, self._measure(probe))
                self._next = self._ranks.first(lambda: self._budget.next_probe(n))
        return metrics

    def finish(self) -> FactsResult | PairsResult | None:
        """Probe the last step, and write the report. None on ranks that do not probe, or if that fails."""
        self._reach(self._step, True)
        self._off = True
        self._pilot.finish()
        if self._result is None and self._ready:
            with self._guarded("report"):
                if self._first:  # no step was taken
                    self._begin(self._ranks.first(lambda: max((p["step"] for p in self._folder.probes()), default=0)))
                self._result = self._ranks.first(self._report)
        return self._result

    def _choose_folder(self, out: PathLike | None, name: str) -> RunFolder:
        folder = RunFolder(Path(out) if out is not None else numbered_folder(Path(name).name, False))
        if not (folder.started and folder.manifest().get("made_by") == "monitor"):
            folder.check_free(None)
        return folder

    def _begin(self, done: int) -> None:
        """Open the folder for a model that has taken `done` steps."""

        def is_new() -> bool:
            folder = self._folder
            if folder.started:
                if done and self._continues(done):
                    folder.rewind(done)
                    return False
                aside = next(p for n in count(1) if not (p := Path(f"{folder.path.resolve()}-earlier-{n}")).exists())
                folder.path.rename(aside)
                warnings.warn(f"stagewise: {folder.path} held another run, which is now in {aside}.", stacklevel=2)
            with folder.locked():
                self._prober.start(folder, "monitor", self._settings)
            return True

        assert self._first
        if self._ranks.first(is_new):
            self._record(self._start, self._first)
        self._first = None

    def _continues(self, done: int) -> bool:
        """Whether the folder's run has these facts and this model, and the model has left that run's start."""
        old, probes = self._folder.manifest(), [probe for probe in self._folder.probes() if probe["step"] <= done]
        same = all(old["settings"][name] == self._settings[name] for name in ("probe_facts", "seed", "parameters"))
        if not (same and probes and old["data"]["digest"] == self._watched.digest):
            return False
        assert self._first
        name = "probes" if self._watched.facts.facts else "pairs"
        now = self._first.tables.get(name, self._first.results)
        return bool(self._start) or not self._folder.results(probes[0]["step"], name).drop("step").equals(now)

    def _measure(self, controls: bool) -> Probe:
        began = time.perf_counter()
        probe = self._prober.measure(controls)
        self._budget.probes += 1
        self._budget.probing += time.perf_counter() - began
        return probe

    def _record(self, step: int, probe: Probe) -> dict[str, float]:
        self._ranks.first(lambda: probe.write(self._folder, step))
        self._probed, self._faults = step, 0
        values = {
            f"stagewise/{group}_{name}": getattr(means, name)
            for group, means in probe.means.items()
            for name in METRICS
        }
        values |= {f"stagewise/pairs_{field}_correct": means.correct for field, means in probe.pairs.items()}
        metrics = {name: value for name, value in values.items() if value is not None}
        if log := self._log:
            try:
                self._ranks.first(lambda: log(dict(metrics), step) and None)
            except Exception as error:
                warnings.warn(f"stagewise: logging failed, and the probe is kept. {error!r}", stacklevel=2)
        return metrics

    def _report(self) -> FactsResult | PairsResult:
        if self._pilot.sampler is not None:
            review(self._folder, self._step, (), None, self._pilot.given_up())
        self._folder.add_event(
            self._step, FINISHED if self._probed == self._step else "stopped", thinned=self._budget.thinned
        )
        return cast(FactsResult | PairsResult, report(self._folder.path))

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
