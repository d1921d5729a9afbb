"""Train and probe from wherever a run folder stands to the run's end."""

import time

from safetensors import SafetensorError

from stagewise._progress import Bar
from stagewise._record.folder import DIVERGED, FINISHED, RunFolder
from stagewise._scoring.forward import NotFinite
from stagewise._scoring.models import save_model
from stagewise._training.probing import Prober
from stagewise._training.trainer import Trainer
from stagewise._words import nats, percent


def train(folder: RunFolder, trainer: Trainer, prober: Prober, schedule: list[int], every: float, bar: Bar) -> None:
    """Probe at the steps of `schedule`, whose last ends the run, and checkpoint `every` so many seconds."""
    checkpoint, last = folder.path / "checkpoint.safetensors", schedule[-1]
    # Steps after the checkpoint are taken again, to the same weights, so their probes still stand.
    due = set(schedule) - {probe["step"] for probe in folder.probes()}
    step = trainer.restore(checkpoint) if checkpoint.exists() else 0
    next_checkpoint = time.monotonic() + every

    def probe(train_loss: float | None) -> None:
        full = step in (0, last)

        def advance(share: float) -> None:
            if full:
                bar.status(f"step {step}/{last}  scoring every fact: {share:.0%}", log=False)

        advance(0)
        means = prober(step, full, advance, train_loss=train_loss)
        bar.status(
            f"step {step}/{last}  form {nats(means.form_loss)}  content {nats(means.content_loss)}  "
            f"correct {percent(means.correct)}"
        )

    try:
        if 0 in due:
            probe(None)
        while step < last:
            step += 1
            loss = trainer.step(step)
            bar.reach(step)
            if step in due:
                probe(loss)
            if step < last and (began := time.monotonic()) >= next_checkpoint:
                trainer.save(checkpoint, step)
                next_checkpoint = time.monotonic() + (every and max(every, 20 * (time.monotonic() - began)))
        save_model(trainer.model, prober.vocabulary.tokenizer, folder.path / "model")
    except NotFinite:
        folder.add_event(step, DIVERGED)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    else:
        folder.add_event(step, FINISHED)
    checkpoint.unlink(missing_ok=True)
