"""The size of each experiment: small enough for two cores, or as in the authors' scripts."""

from dataclasses import dataclass

GPT2 = "openai-community/gpt2"


@dataclass(frozen=True)
class FactsPreset:
    """The size of an experiment on facts.

    The spectra are cut after `early` epochs and at the end. `padded` is the epochs of the run that reads a pad.
    """

    limit: int | None
    lr: float
    early: int
    epochs: int
    probe_facts: int
    probes_per_doubling: int = 2
    padded: float = 0
    epoch_decay: float = 1


@dataclass(frozen=True)
class ProteinsPreset:
    """The size of the experiment on proteins.

    Chains are cut into pieces of at most `window` residues, and `probed` held-out chains are scored.
    """

    lr: float
    steps: int
    window: int
    probed: int | None
    batch_size: int = 16


# By experiment, and whether it is the full one.
FACTS = {
    ("counterfact", False): FactsPreset(
        limit=192, lr=1e-4, early=2, epochs=4, probe_facts=128, probes_per_doubling=4, padded=0.5
    ),
    ("counterfact", True): FactsPreset(limit=None, lr=5e-6, early=5, epochs=100, probe_facts=1024, padded=100),
    ("hotpotqa", False): FactsPreset(limit=192, lr=1e-4, early=2, epochs=10, probe_facts=192, probes_per_doubling=3),
    ("hotpotqa", True): FactsPreset(limit=None, lr=5e-6, early=8, epochs=40, probe_facts=1024, epoch_decay=0.95),
}
PROTEINS = {
    ("scratch", "small"): ProteinsPreset(lr=1e-3, steps=1500, window=128, probed=128),
    ("scratch", "full"): ProteinsPreset(lr=5e-4, steps=50_000, window=512, probed=None),
    ("pretrained", "small"): ProteinsPreset(lr=1e-4, steps=200, window=128, probed=48),
    ("pretrained", "full"): ProteinsPreset(lr=1e-4, steps=5000, window=512, probed=None),
}
