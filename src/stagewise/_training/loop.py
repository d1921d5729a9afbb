"""Train and probe from wherever a run folder stands to the run's end."""

import time
from collections.abc import Callable

from safetensors import SafetensorError

from stagewise._progress import Bar
from stagewise._record.folder import DIVERGED, FINISHED, RunFolder
from stagewise._scoring.forward import NotFinite
from stagewise._scoring.probing import Prober
from stagewise._training.trainer import Trainer


def train(
    folder: RunFolder,
    trainer: Trainer,
    prober: Prober,
    schedule: list[int],
    every: float,
    save: Callable[[], None],
    bar: Bar,
) -> None:
    """Probe at the steps of `schedule`, whose last ends the run, and checkpoint `every` so many seconds."""
    checkpoint, last, first = folder.path / "checkpoint.safetensors", schedule[-1], trainer.ranks.first
    # Steps after the checkpoint are taken again, to the same weights, so their probes still stand.
    due = set(schedule) - {probe["step"] for probe in first(folder.probes)}
    step = trainer.restore(checkpoint) if first(checkpoint.exists) else 0
    next_checkpoint = time.monotonic() + every

    def probe(train_loss: float | None) -> None:
        full = step in (0, last)

        def advance(share: float) -> None:
            if full:
                bar.status(f"step {step}/{last}  scoring every fact: {share:.0%}", log=False)

        advance(0)
        measured = prober.measure(full, advance)
        first(lambda: measured.write(folder, step, train_loss=train_loss))
        bar.status(f"step {step}/{last}  {measured.status}")

    try:
        if 0 in due:
            probe(None)
        while step < last:
            step += 1
            loss = trainer.step(step)
            bar.reach(step)
            if step in due:
                probe(loss)
            began = time.monotonic()
            if step < last and trainer.ranks.agree(began >= next_checkpoint):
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
