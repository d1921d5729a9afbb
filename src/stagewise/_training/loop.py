"""Train and probe from wherever a run folder stands to the run's end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from safetensors import SafetensorError

from stagewise._api.report import report
from stagewise._errors import InputError
from stagewise._probes.facts import Probe
from stagewise._progress import Bar
from stagewise._record.folder import DIVERGED, FINISHED, RunFolder
from stagewise._scoring.forward import NotFinite
from stagewise._scoring.likelihood import Advance
from stagewise._training.steering import Course
from stagewise._training.trainer import Optimizing

# Measure at a step, thoroughly or not.
Measure = Callable[[int, bool, Advance], Probe]


def train(
    folder: RunFolder,
    trainer: Optimizing,
    measure: Measure,
    schedule: list[int],
    every: float,
    save: Callable[[], None],
    bar: Bar,
    review: Callable[[int], Course] = lambda step: Course(),
) -> None:
    """Probe at the steps of `schedule`, whose last ends the run, and checkpoint `every` so many seconds.

    After each probe, `review` may change the run's course.
    """
    checkpoint, last, first = folder.path / "checkpoint.safetensors", schedule[-1], trainer.ranks.first
    # Steps after the checkpoint are taken again, to the same weights, so their probes still stand.
    done = {probe["step"]: probe["full"] for probe in first(folder.probes)}
    step = trainer.restore(checkpoint) if first(checkpoint.exists) else 0
    next_checkpoint = time.monotonic() + every

    def probe(train_loss: float | None, full: bool) -> Course:
        def advance(share: float) -> None:
            if full:
                bar.status(f"step {step}/{last}  scoring everything: {share:.0%}", log=False)

        if step in done and done[step] >= full:
            return first(lambda: review(step))
        advance(0)
        measured = measure(step, full, advance)
        first(lambda: measured.write(folder, step, train_loss=train_loss))
        course = first(lambda: review(step))
        bar.status(f"step {step}/{last}  {measured.status}  {course.forecast}".strip())
        return course

    try:
        course = first(lambda: review(max(s for s in done if s <= step))) if step else probe(None, True)
        while step < last and not course.stop:
            step += 1
            loss = trainer.step(step, course.rate)
            bar.reach(step)
            if step in schedule or step >= course.next_probe:
                course = probe(loss, step == last)
            if course.stop and step < last:
                probe(loss, True)
            began = time.monotonic()
            if step < last and not course.stop and trainer.ranks.agree(began >= next_checkpoint):
                trainer.save(checkpoint, step)
                next_checkpoint = time.monotonic() + (every and max(every, 20 * (time.monotonic() - began)))
        save()
    except NotFinite:
        ending = DIVERGED
    except SafetensorError as error:
        raise OSError(str(error)) from error
    else:
        ending = FINISHED
    first(lambda: folder.add_event(step, ending))
    first(lambda: checkpoint.unlink(missing_ok=True))


@contextmanager
def noting_what_is_kept(folder: RunFolder, how_to_continue: str, speaks: bool = True) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if speaks and folder.started:
            error.add_note(f"Every finished probe is kept. Continue with: {how_to_continue}")
            with suppress(OSError, InputError):  # the disk may be full, or no probe finished
                error.add_note(f"Report so far: {report(folder.path).report}")
        raise
