"""Proteins: is what a residue gives alone learned before what its context adds?"""

import hashlib
from pathlib import Path

import numpy as np

from stagewise._models.loading import choose_device
from stagewise._paper.presets import ProteinsPreset
from stagewise._paper.proteins.chains import Chain
from stagewise._paper.proteins.data import Proteins
from stagewise._paper.proteins.model import Labeller, StructureTrainer, cut_into_pieces, load_esm
from stagewise._paper.proteins.probe import StructureProbe
from stagewise._probes.schedule import probe_steps
from stagewise._record.manifest import Origin
from stagewise._record.opening import is_done
from stagewise._training.loop import Job, LoopOptions, seeded, train
from stagewise._training.settings import Settings

PROBES_PER_DOUBLING = 2
_SAMPLE_STREAM = 3  # of the seed's random numbers
_RECORDED_SETTINGS = ("model", "steps", "lr", "batch_size", "seed", "limit")


def reproduce_proteins(
    path: Path, data: Proteins, classes: int, preset: ProteinsPreset, settings: Settings, options: LoopOptions
) -> None:
    """Train a labeller into the run folder at `path`, unless that holds this run, finished.

    The preset fills in what the settings leave open.
    """
    steps = settings.steps or preset.steps
    lr = preset.lr if settings.lr is None else settings.lr
    settings = settings.changed(steps=steps, lr=lr, batch_size=preset.batch_size)

    rng = np.random.default_rng([settings.seed, _SAMPLE_STREAM])
    trained = _sample(data.trained, settings.limit, rng)
    probed = _sample(data.held_out, preset.probed, rng)
    digest = hashlib.sha256(repr((trained, probed)).encode()).hexdigest()
    recorded = {name: getattr(settings, name) for name in _RECORDED_SETTINGS}
    recorded |= {"classes": classes, "window": preset.window}
    if is_done(path, "reproduce", recorded, digest):
        return

    trained_pieces = cut_into_pieces(trained, classes, preset.window)
    probed_pieces = cut_into_pieces(probed, classes, preset.window)
    probed_names = [chain.name for chain in probed]
    with seeded(settings.seed):
        model, tokenizer = load_esm(settings.model, classes)
        labeller = Labeller(model.to(choose_device(options.device)), tokenizer)
        probe = StructureProbe(labeller, trained_pieces, probed_pieces, probed_names, settings.seed)
        trainer = StructureTrainer(labeller, trained_pieces, settings)
        about = {
            "source": "proteins",
            "made_by": "reproduce",
            "settings": recorded,
            "device": str(model.device),
            "data": Origin(data.source, tuple(data.notes), digest),
        }
        train(path, Job(trainer, [probe], probe_steps(steps, PROBES_PER_DOUBLING), about), options)


def _sample(chains: list[Chain], most: int | None, rng: np.random.Generator) -> list[Chain]:
    """Return at most so many random chains, or all for None, in their own order."""
    chosen = rng.permutation(len(chains))[:most]
    return [chains[index] for index in sorted(chosen)]
