"""Proteins: is what a residue gives alone learned before what its context adds?"""

import hashlib
from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl
import torch

from stagewise._data.proteins import Proteins
from stagewise._models.loading import choose_device, save_model
from stagewise._paper.presets import ProteinsPreset
from stagewise._paper.structure import Labeller, StructureProber, StructureTrainer, make_labeller, pieces
from stagewise._probes.facts import Probe
from stagewise._probes.schedule import probe_steps
from stagewise._progress import progress_bar
from stagewise._record.folder import UNFINISHED, RunFolder
from stagewise._training.loop import train
from stagewise._training.settings import Settings
from stagewise._training.tuning import Machinery
from stagewise._words import nats, percent

PROBES_PER_DOUBLING = 2


@dataclass(frozen=True)
class _ChainsProbe(Probe):
    @property
    def status(self) -> str:
        return f"loss {nats(self.more['loss'])}  correct {percent(self.more['correct'])}"


def reproduce_proteins(
    folder: RunFolder, data: Proteins, classes: int, preset: ProteinsPreset, settings: Settings, how: Machinery
) -> None:
    steps, lr = settings.steps or preset.steps, preset.lr if settings.lr is None else settings.lr
    settings = replace(settings, steps=steps, lr=lr, batch_size=preset.batch_size)
    rng = np.random.default_rng([settings.seed, 3])
    trained, probed = (
        [chains[i] for i in sorted(rng.permutation(len(chains))[:most])]
        for chains, most in ((data.trained, settings.limit), (data.held_out, preset.probed))
    )
    recorded = {name: asdict(settings)[name] for name in ("model", "steps", "lr", "batch_size", "seed", "limit")}
    recorded |= {"classes": classes, "window": preset.window}
    digest = hashlib.sha256(repr((trained, probed)).encode()).hexdigest()
    folder.check_same(how.resume, "reproduce", recorded, digest)
    if folder.status() != UNFINISHED:
        return
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model, tokenizer = make_labeller(settings.model, classes)
        labeller = Labeller(model.to(choose_device(how.device)), tokenizer)
        examples = pieces(trained, classes, preset.window)
        prober = StructureProber(labeller, examples, pieces(probed, classes, preset.window), classes, settings.seed)
        items = prober.baselines().with_columns(name=pl.Series([chain.name for chain in probed]))

        def measure(step: int, thorough: bool, advance: object) -> Probe:
            results = prober()
            means = {name: float(results[name].sum()) / float(items["residues"].sum()) for name in ("loss", "correct")}
            return _ChainsProbe(results, {}, {}, {}, {"full": thorough, **means})

        def save() -> None:
            save_model(model, tokenizer, folder.path / "model")

        with folder.locked(), progress_bar("Training", steps, how.progress) as bar:
            if not (how.resume and folder.started):
                folder.check_free(how.resume)
                about = {"source": data.source, "notes": data.notes, "digest": digest, "trained": len(trained)}
                folder.start("proteins", recorded, items, made_by="reproduce", data=about, device=str(model.device))
            trainer, schedule = StructureTrainer(labeller, examples, settings), probe_steps(steps, PROBES_PER_DOUBLING)
            train(folder, trainer, measure, schedule, how.checkpoint_every, save, bar)
