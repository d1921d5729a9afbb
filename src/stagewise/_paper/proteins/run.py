"""Proteins: is what a residue gives alone learned before what its context adds?"""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from stagewise._models.loading import choose_device
from stagewise._paper.presets import ProteinsPreset
from stagewise._paper.proteins.data import Proteins
from stagewise._paper.proteins.model import Labeller, StructureProbe, StructureTrainer, make_labeller, pieces
from stagewise._probes.schedule import probe_steps
from stagewise._record.manifest import Origin
from stagewise._record.opening import is_done
from stagewise._training.loop import Job, RunOptions, seeded, train
from stagewise._training.settings import Settings

PROBES_PER_DOUBLING = 2


def reproduce_proteins(
    path: Path, data: Proteins, classes: int, preset: ProteinsPreset, settings: Settings, options: RunOptions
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
    if is_done(path, "reproduce", recorded, digest):
        return
    with seeded(settings.seed):
        model, tokenizer = make_labeller(settings.model, classes)
        labeller = Labeller(model.to(choose_device(options.device)), tokenizer)
        examples, names = pieces(trained, classes, preset.window), [chain.name for chain in probed]
        probe = StructureProbe(labeller, examples, pieces(probed, classes, preset.window), names, settings.seed)
        about = {"source": "proteins", "made_by": "reproduce", "settings": recorded, "device": str(model.device)}
        trainer, origin = StructureTrainer(labeller, examples, settings), Origin(data.source, tuple(data.notes), digest)
        train(path, Job(trainer, [probe], probe_steps(steps, PROBES_PER_DOUBLING), about | {"data": origin}), options)
