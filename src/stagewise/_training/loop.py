"""The one loop: train and probe, from wherever a run folder stands to the run's end."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from pydantic import InstanceOf

from stagewise._engine.forward import NotFinite
from stagewise._errors import InputError
from stagewise._models.options import Placement
from stagewise._models.ranks import ALONE, Ranks
from stagewise._options.config import Config, extend_config
from stagewise._options.shared import ProgressOption
from stagewise._probes.interface import Moment, Probe, measure_all
from stagewise._probes.recorder import Recorder
from stagewise._probes.schedule import half_way, is_milestone
from stagewise._progress import Bar, progress_bar
from stagewise._record.folder import CHECKPOINT, DIVERGED, EXTENDED, FINISHED, RunFolder
from stagewise._record.ownership import check_saved_models
from stagewise._training.settings import Checkpointing, SavingMemory
from stagewise._training.signals import HeldSignals
from stagewise._training.steering import Instructions, Steering

TRAINING_TIME_PER_WRITING_TIME = 20  # at least, between checkpoints


class Learner(Protocol):
    """What the loop trains. One that cannot be resumed needs only `step`."""

    def step(self, step: int, lr_factor: float) -> float | None:
        """Take the step of this number, counting from 1, and return its loss."""

    def save_checkpoint(self, path: Path) -> None:
        """Save all that is needed to go on from this step."""
        return

    def restore(self, path: Path) -> tuple[int, float | None]:
        """Load a checkpoint, and return its step and that step's loss."""
        return 0, None

    def export(self, folder: Path) -> None:
        """Save what was trained, at the end."""
        return


@dataclass(frozen=True)
class Job:
    """Everything that decides a run's result.

    Attributes:
        learner: What is trained.
        probes: What is measured.
        schedule: The steps at which it is measured. The last one ends the run.
        about: The fields of the run's manifest.
        steering: What changes the training by what the probes find.
        per_doubling: The schedule's probes as the step doubles. With it, they are twice as dense near a crossing.
        files: Further tables that the run folder starts with, by name.
    """

    learner: Learner
    probes: Sequence[Probe]
    schedule: list[int]
    about: dict[str, Any]
    steering: Steering | None = None
    per_doubling: int | None = None
    files: Mapping[str, Any] = field(default_factory=dict)


class LoopOptions(SavingMemory, Checkpointing, Placement, ProgressOption):
    """How a job is run. None of this decides its result."""

    keep_checkpoint: bool = False
    """Whether a finished run keeps its last checkpoint."""

    can_resume: bool = True
    """Whether the command has --resume, which a message may then suggest."""

    save_model: bool = True
    """Whether the trained model is saved at the end."""

    ranks: InstanceOf[Ranks] = ALONE
    """The processes that share the work."""

    config: InstanceOf[Config] | None = None
    """What repeats the run, for its folder."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for building and training a job, and then restore the caller's generator."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def train(path: Path, job: Job, options: LoopOptions) -> None:
    """Run the job into the run folder at `path`, from its checkpoint if it has one."""
    with HeldSignals() as signals, closing(Recorder(path, options.ranks)) as recorder:
        recorder.open(job.probes, options.resume if options.can_resume else None, job.files, **job.about)
        if options.config:
            options.ranks.first(partial(options.config.save, path))
        if options.save_model:
            recorder.do(check_saved_models)
        shown = options.progress and options.ranks.rank == 0
        with progress_bar("Training", job.schedule[-1], shown) as bar:
            _Loop(job, options, recorder, bar, signals).run()


class _Loop:
    """The state of a run as it trains: its step, the probes that it has, and when it last saved a checkpoint."""

    def __init__(self, job: Job, options: LoopOptions, recorder: Recorder, bar: Bar, signals: HeldSignals) -> None:
        self.job = job
        self.options = options
        self.recorder = recorder
        self.bar = bar
        self.signals = signals
        self.ranks = options.ranks
        self.last_step = job.schedule[-1]
        self.checkpoint = recorder.path / CHECKPOINT

        self.step = 0
        self.loss: float | None = None
        if self.ranks.first(self.checkpoint.exists):
            self.step, self.loss = job.learner.restore(self.checkpoint)
        self.saved_step = self.step
        self.next_checkpoint_time = time.monotonic() + options.checkpoint_every

        # Steps after the checkpoint are taken again, to the same weights, so their probes still stand.
        self.was_thorough = {probe["step"]: probe["full"] for probe in recorder.do(RunFolder.probes)}
        last_probed = max(self.was_thorough, default=0)
        recorder.do(partial(_note_extension, step=last_probed, steps=self.last_step))
        if self.step < last_probed:
            bar.status(f"Steps {self.step + 1:,} to {last_probed:,} are in no checkpoint, so they are taken again.")

    def run(self) -> None:
        """Train to the end, save the model, and record how the run ended."""
        try:
            self._train()
            if self.options.save_model:
                self._save_model()
        except NotFinite:
            ending = DIVERGED
        else:
            ending = FINISHED

        keeps_checkpoint = self.options.keep_checkpoint and ending == FINISHED and self.step == self.last_step
        try:
            if keeps_checkpoint:
                self._save_checkpoint()
        except OSError as error:
            warnings.warn(f"stagewise: the run is finished, but its last checkpoint is not kept. {error}", stacklevel=1)
        self.recorder.add_event(self.step, ending)
        if not keeps_checkpoint:
            self.ranks.first(lambda: self.checkpoint.unlink(missing_ok=True))

    def _save_model(self) -> None:
        """Save the model. If a user's file has come into its way during training, keep the weights and refuse."""
        try:
            self.recorder.do(check_saved_models)
        except InputError as error:
            self._save_checkpoint()
            error.add_note("The training is kept in a checkpoint. After that, --resume saves the model.")
            raise
        self.job.learner.export(self.recorder.path)

    def _train(self) -> None:
        """Take steps, and probe at those that are due, until the last step or until steering says to stop."""
        probed_steps = {*self.job.schedule, *self.was_thorough}
        instructions = Instructions()
        if self.step > 0:
            latest_probe = max(step for step in self.was_thorough if step <= self.step)
            instructions = self._instructions_at(latest_probe)
        while True:
            if self.step in probed_steps or self.step >= instructions.next_probe:
                is_an_end = self.step in (0, self.last_step)
                milestone = instructions.should_generate_replies and is_milestone(self.step)
                instructions = self._probe(thorough=is_an_end, milestone=milestone)
            if instructions.stop and self.step < self.last_step:
                self._probe(thorough=True)
            if instructions.stop or self.step == self.last_step:
                return
            self._pause()
            self.step += 1
            self.loss = self.job.learner.step(self.step, instructions.lr_factor)
            self.bar.reach(self.step)

    def _instructions_at(self, step: int) -> Instructions:
        """Return what steering makes of the probes up to this step."""
        steering = self.job.steering
        if steering is None:
            return Instructions()
        instructions = self.recorder.do(lambda folder: steering.review(folder, step))
        if instructions.near_crossing and self.job.per_doubling:
            next_probe = min(instructions.next_probe, half_way(step, self.job.per_doubling))
            return instructions._replace(next_probe=next_probe)
        return instructions

    def _probe(self, thorough: bool, milestone: bool = False) -> Instructions:
        """Measure and record this step, unless the folder has it already, and return what to do next."""
        position = f"step {self.step}/{self.last_step}"

        def advance(share: float) -> None:
            if thorough:
                self.bar.status(f"{position}  scoring everything: {share:.0%}", log=False)
            if self.signals.pending and self.ranks == ALONE:
                self._pause()

        is_recorded = self.step in self.was_thorough and (self.was_thorough[self.step] or not thorough)
        if is_recorded:
            return self._instructions_at(self.step)
        measured = measure_all(self.job.probes, Moment(self.step, thorough, advance, milestone))
        self.recorder.add(self.step, measured, train_loss=self.loss)
        instructions = self._instructions_at(self.step)
        is_power_of_two = self.step.bit_count() == 1
        status = f"{position}  {measured.status}  {instructions.forecast}".strip()
        self.bar.status(status, log=bool(measured.status) or is_power_of_two)
        return instructions

    def _pause(self) -> None:
        """Write a checkpoint if one is due or any rank has had a signal, and then obey that signal."""

        def signal_and_whether_due() -> tuple[int, bool]:
            return self.signals.pending, time.monotonic() >= self.next_checkpoint_time

        signal, is_due = max(self.ranks.each(signal_and_whether_due))
        if signal or is_due:
            self._save_checkpoint()
        if signal:
            self.signals.release(signal)

    def _save_checkpoint(self) -> None:
        """Write a checkpoint of any new steps, and set the time of the next. A slow disk makes them rarer."""
        if self.step <= self.saved_step:
            return
        began = time.monotonic()
        self.bar.status(f"step {self.step}/{self.last_step}  writing a checkpoint", log=False)
        self.job.learner.save_checkpoint(self.checkpoint)
        self.saved_step = self.step
        interval = self.options.checkpoint_every
        if interval > 0:
            interval = max(interval, TRAINING_TIME_PER_WRITING_TIME * (time.monotonic() - began))
        self.next_checkpoint_time = time.monotonic() + interval


def _note_extension(folder: RunFolder, step: int, steps: int) -> None:
    """Record that the run now has this many `steps`, if it had another number."""
    if folder.manifest.settings["steps"] != steps:
        folder.add_event(step, EXTENDED, steps=steps)
        extend_config(folder.path, folder.manifest.made_by, steps)
