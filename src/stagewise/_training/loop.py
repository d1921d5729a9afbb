"""The one loop: train and probe, from wherever a run folder stands to the run's end."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from stagewise._engine.forward import NotFinite
from stagewise._errors import InputError
from stagewise._models.options import DeviceMap
from stagewise._models.ranks import ALONE, Ranks
from stagewise._probes.interface import Moment, Probe, measure_all
from stagewise._probes.recorder import Recorder
from stagewise._probes.schedule import half_way, is_milestone
from stagewise._progress import Bar, progress_bar
from stagewise._record.folder import CHECKPOINT, DIVERGED, EXTENDED, FINISHED, RunFolder
from stagewise._record.ownership import check_saved_models
from stagewise._training.signals import HeldSignals
from stagewise._training.steering import Instructions, Steering


class Learner(Protocol):
    """What the loop trains. One that cannot be resumed needs only `step`."""

    def step(self, step: int, lr_factor: float) -> float | None:
        """Take the step of this number, counting from 1, and give its loss."""

    def save_checkpoint(self, path: Path) -> None:
        return

    def restore(self, path: Path) -> tuple[int, float | None]:
        """Load a checkpoint, and give its step and that step's loss."""
        return 0, None

    def export(self, folder: Path) -> None:
        """Save what was trained, at the end."""
        return


@dataclass(frozen=True)
class Job:
    """What decides a run's result. The last step of the probes' `schedule` ends it. `about` goes in the manifest."""

    learner: Learner
    probes: Sequence[Probe]
    schedule: list[int]
    about: dict[str, Any]
    steering: Steering | None = None
    per_doubling: int | None = None  # of the schedule, which is then made twice as dense near a crossing


@dataclass(frozen=True)
class RunOptions:
    """How a run is carried out. None of it decides the result."""

    device: str
    progress: bool
    resume: bool | None = None
    checkpoint_every: float = 300
    keep_checkpoint: bool = False
    trust_remote_code: bool = False
    fsdp: bool = False
    ranks: Ranks = ALONE
    save_model: bool = True
    device_map: DeviceMap | None = None
    gradient_checkpointing: bool = False


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Build and train a job in here, to leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def train(path: Path, job: Job, options: RunOptions) -> None:
    with HeldSignals() as signals, closing(Recorder(path, options.ranks)) as recorder:
        recorder.open(job.probes, options.resume, **job.about)
        if options.save_model:
            recorder.do(check_saved_models)
        with progress_bar("Training", job.schedule[-1], options.progress and not options.ranks.rank) as bar:
            _Loop(job, options, recorder, bar, signals).run()


class _Loop:
    def __init__(self, job: Job, options: RunOptions, recorder: Recorder, bar: Bar, signals: HeldSignals) -> None:
        self.job, self.options, self.recorder, self.bar, self.signals = job, options, recorder, bar, signals
        self.ranks, self.last, self.checkpoint = options.ranks, job.schedule[-1], recorder.path / CHECKPOINT
        resumed = self.ranks.first(self.checkpoint.exists)
        self.step, self.loss = job.learner.restore(self.checkpoint) if resumed else (0, None)
        self.saved, self.next_checkpoint = self.step, time.monotonic() + options.checkpoint_every
        # Steps after the checkpoint are taken again, to the same weights, so their probes still stand.
        self.done = {probe["step"]: probe["full"] for probe in recorder.do(RunFolder.probes)}
        if recorder.do(lambda folder: folder.manifest.settings["steps"]) != self.last:
            recorder.add_event(max(self.done, default=0), EXTENDED, steps=self.last)
        if self.step < (again := max(self.done, default=0)):
            bar.status(f"Steps {self.step + 1:,} to {again:,} are in no checkpoint, so they are taken again.")

    def run(self) -> None:
        try:
            self._train()
            if self.options.save_model:
                self._export()
        except NotFinite:
            ending = DIVERGED
        else:
            ending = FINISHED
        keep = self.options.keep_checkpoint and ending == FINISHED and self.step == self.last
        try:
            if keep:
                self._save()
        except OSError as error:
            warnings.warn(f"stagewise: the run is finished, but its last checkpoint is not kept. {error}", stacklevel=1)
        self.recorder.add_event(self.step, ending)
        if not keep:
            self.ranks.first(lambda: self.checkpoint.unlink(missing_ok=True))

    def _export(self) -> None:
        """Save the model. If a user's file has come into its way during training, keep the weights and refuse."""
        try:
            self.recorder.do(check_saved_models)
        except InputError as error:
            self._save()
            error.add_note("The training is kept in a checkpoint. After that, --resume saves the model.")
            raise
        self.job.learner.export(self.recorder.path)

    def _train(self) -> None:
        due = {*self.job.schedule, *self.done}
        orders = self._review(max(step for step in self.done if step <= self.step)) if self.step else Instructions()
        while True:
            if self.step in due or self.step >= orders.next_probe:
                orders = self._probe(self.step in (0, self.last), orders.worth_asking and is_milestone(self.step))
            if orders.stop and self.step < self.last:
                self._probe(True)
            if orders.stop or self.step == self.last:
                return
            self._pause()
            self.step += 1
            self.loss = self.job.learner.step(self.step, orders.lr_factor)
            self.bar.reach(self.step)

    def _review(self, step: int) -> Instructions:
        steering = self.job.steering
        orders = self.recorder.do(lambda folder: steering.review(folder, step)) if steering else Instructions()
        if orders.near_crossing and self.job.per_doubling:
            return orders._replace(next_probe=min(orders.next_probe, half_way(step, self.job.per_doubling)))
        return orders

    def _probe(self, thorough: bool, milestone: bool = False) -> Instructions:
        where = f"step {self.step}/{self.last}"

        def advance(share: float) -> None:
            if thorough:
                self.bar.status(f"{where}  scoring everything: {share:.0%}", log=False)
            if self.signals.pending and self.ranks == ALONE:
                self._pause()

        if self.step in self.done and self.done[self.step] >= thorough:
            return self._review(self.step)
        measured = measure_all(self.job.probes, Moment(self.step, thorough, advance, milestone))
        self.recorder.add(self.step, measured, train_loss=self.loss)
        orders = self._review(self.step)
        logged = bool(measured.status) or self.step.bit_count() == 1
        self.bar.status(f"{where}  {measured.status}  {orders.forecast}".strip(), log=logged)
        return orders

    def _pause(self) -> None:
        """Write a checkpoint if one is due or any rank has had a signal, and then obey that signal."""
        signal, due = max(self.ranks.each(lambda: (self.signals.pending, time.monotonic() >= self.next_checkpoint)))
        if signal or due:
            self._save()
        if signal:
            self.signals.release(signal)

    def _save(self) -> None:
        began, every = time.monotonic(), self.options.checkpoint_every
        if self.step > self.saved:
            self.bar.status(f"step {self.step}/{self.last}  writing a checkpoint", log=False)
            self.job.learner.save_checkpoint(self.checkpoint)
            self.saved = self.step
            self.next_checkpoint = time.monotonic() + (every and max(every, 20 * (time.monotonic() - began)))
