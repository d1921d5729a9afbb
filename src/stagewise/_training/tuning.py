"""Fine-tune a model on facts in a run folder, from its start or from where it stands."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl
import torch

from stagewise._errors import InputError
from stagewise._models.loading import choose_device, weights_digest
from stagewise._models.parallel import shard
from stagewise._models.ranks import ALONE, Ranks, whole
from stagewise._probes.facts import Probe, Prober, Watched
from stagewise._probes.schedule import probe_steps
from stagewise._probes.spectra import tracker
from stagewise._progress import progress_bar
from stagewise._record.folder import RunFolder
from stagewise._scoring.encode import encode_facts
from stagewise._scoring.forward import Forward
from stagewise._scoring.likelihood import Advance
from stagewise._training.examples import training_examples
from stagewise._training.loop import train
from stagewise._training.network import make_network, save_network
from stagewise._training.settings import TINY, Settings, methods
from stagewise._training.steering import Course, review
from stagewise._training.trainer import Trainer


@dataclass(frozen=True)
class Machinery:
    """How a run is carried out. None of it decides the result."""

    device: str
    progress: bool
    resume: bool
    checkpoint_every: float = 300
    trust_remote_code: bool = False
    fsdp: bool = False
    ranks: Ranks = ALONE


@dataclass(frozen=True)
class Purpose:
    """What a run is for: what its manifest says of that, and further tables to measure at some steps."""

    made_by: str = "run"
    about: dict[str, Any] = field(default_factory=dict)
    tables: Mapping[int, Callable[[Prober], dict[str, pl.DataFrame]]] = field(default_factory=dict)
    # Whether to score every fact at the ends, and save the model.
    whole: bool = True


def tune(folder: RunFolder, settings: Settings, watched: Watched, how: Machinery, purpose: Purpose) -> None:
    assert settings.steps and settings.probes_per_doubling
    ranks, fsdp, facts = how.ranks, how.fsdp, watched.facts
    with torch.random.fork_rng(devices=[]), ExitStack() as stack:
        torch.manual_seed(settings.seed)
        network, tokenizer = make_network(settings, facts, "cpu" if fsdp else how.device, how.trust_remote_code)
        own = (weight for name, weight in network.named_parameters() if "lora_" not in name)
        weights = None if settings.model == TINY else weights_digest(own)
        if how.resume and ranks.agree(folder.started) and folder.manifest()["weights"] != weights:
            raise InputError(
                f"{settings.model} has changed since {folder.path} was started. Restore it, or start a new run."
            )
        if fsdp:
            shard(network, choose_device(how.device), ranks)
        forward = Forward(network)
        prober = Prober(
            forward,
            tokenizer,
            watched,
            everything=purpose.whole,
            general=settings.model != TINY and purpose.whole,
            tracker=tracker(network, settings.spectra),
            ranks=ALONE if fsdp else ranks,
        )
        encoded = prober.encoded.values() if purpose.whole else encode_facts(facts, prober.vocabulary, forward.length)
        examples = training_examples(facts, encoded, prober.vocabulary, forward.length)
        trainer, items = Trainer(forward, examples, settings, ranks), list(examples.values())

        def begin() -> None:
            stack.enter_context(folder.locked())
            if not (how.resume and folder.started):
                folder.check_free(how.resume)  # another run may have taken it while the model loaded
                prober.start(folder, purpose.made_by, asdict(settings), weights=weights, **purpose.about)

        def measure(step: int, thorough: bool, advance: Advance) -> Probe:
            probe = prober.measure(thorough, advance)
            if step in purpose.tables:
                probe.tables.update(purpose.tables[step](prober))
            return probe

        def reviewed(step: int) -> Course:
            # After a resume, the sampler may be ahead of the probe that is looked at again.
            lost = trainer.focus.given_up if trainer.focus and trainer.taken == step else None
            given_up = None if lost is None else {"examples": lost, "items": sorted({items[i] for i in lost})}
            return review(folder, step, methods(settings.steer), settings.patience, given_up)

        def save() -> None:
            gathered = {name: whole(weight.detach()).cpu() for name, weight in trainer.trained.items()} if fsdp else {}

            def write() -> None:
                plain = make_network(settings, facts, "cpu", how.trust_remote_code)[0] if fsdp else network
                plain.load_state_dict(gathered, strict=False)
                save_network(plain, tokenizer, settings, folder.path)

            if purpose.whole:
                ranks.first(write)

        ranks.first(begin)
        with progress_bar("Training", settings.steps, how.progress and not ranks.rank) as bar:
            schedule = sorted({*probe_steps(settings.steps, settings.probes_per_doubling), *purpose.tables})
            train(folder, trainer, measure, schedule, how.checkpoint_every, save, bar, reviewed)
