"""Which protein chains are trained on, and which are held out."""

import re
from dataclasses import dataclass, replace

import numpy as np

from stagewise._errors import InputError
from stagewise._paper.proteins.chains import UNRESOLVED, Chain, read_chains
from stagewise._paths import PathLike
from stagewise._phrasing import count

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
UNKNOWN = "X"
HELD_OUT_SHARE = 0.2
_HOLD_OUT_STREAM = 6  # of the seed's random numbers
_UNUSUAL_RESIDUE = re.compile(f"[^{AMINO_ACIDS}]")


@dataclass(frozen=True)
class Proteins:
    """The chains of an experiment. `notes` says in sentences what was changed or left out."""

    source: str
    trained: list[Chain]
    held_out: list[Chain]
    notes: list[str]


def read_proteins(source: PathLike, test: PathLike | None, classes: int, seed: int) -> Proteins:
    """Read the chains, and divide them into those to train on and those to test on.

    Held-out chains are those of `test`, else those that the files mark, else a fifth of the distinct ones.
    """
    chains = read_chains(source, classes)
    notes = []
    if test is not None:
        test_chains = [replace(chain, held_out=True) for chain in read_chains(test, classes)]
        chains = [chain for chain in chains if not chain.held_out] + test_chains
    elif not any(chain.held_out for chain in chains):
        drawn = _draw_held_out(chains, seed)
        chains = [replace(chain, held_out=chain.residues in drawn) for chain in chains]
        notes.append(f"No chains are marked for testing, so {count(len(drawn), 'sequence')} are held out at random.")

    unusual = sum(len(_UNUSUAL_RESIDUE.findall(chain.residues)) for chain in chains)
    if unusual:
        notes.append(f"Residues that are none of the twenty usual ones, which are read as {UNKNOWN}: {unusual:,}.")
        chains = [replace(chain, residues=_UNUSUAL_RESIDUE.sub(UNKNOWN, chain.residues)) for chain in chains]

    proteins = _divide(str(source), chains, notes)
    if len(proteins.trained) < 2 or len(proteins.held_out) < 2:
        raise InputError(
            f"{source} leaves {count(len(proteins.trained), 'chain')} to train on and {len(proteins.held_out):,} to "
            "test on, with resolved residues and no repeats. Give at least two of each."
        )
    return proteins


def _draw_held_out(chains: list[Chain], seed: int) -> set[str]:
    """Return a random share of the distinct sequences."""
    sequences = sorted({chain.residues for chain in chains})
    order = np.random.default_rng([seed, _HOLD_OUT_STREAM]).permutation(len(sequences))
    held_out_count = round(HELD_OUT_SHARE * len(sequences))
    return {sequences[index] for index in order[:held_out_count]}


def _divide(source: str, chains: list[Chain], earlier_notes: list[str]) -> Proteins:
    """Return the chains that are fit to train and to test on, with a further note on each sort that is left out."""
    trained = [chain for chain in chains if not chain.held_out]
    held_out = [chain for chain in chains if chain.held_out]
    trained_sequences = {chain.residues for chain in trained}
    unseen = [chain for chain in held_out if chain.residues not in trained_sequences]
    distinct = _merge_repeats(unseen)
    labelled_trained = [chain for chain in trained if _has_label(chain)]
    labelled_held_out = [chain for chain in distinct if _has_label(chain)]

    unlabelled = len(trained) + len(distinct) - len(labelled_trained) - len(labelled_held_out)
    left_out = {
        "Held-out chains that are also trained, which are left out": len(held_out) - len(unseen),
        "Held-out chains that repeat, which count once": len(unseen) - len(distinct),
        "Chains with no resolved residue, which are left out": unlabelled,
    }
    notes = [f"{description}: {number:,}." for description, number in left_out.items() if number]
    return Proteins(source, labelled_trained, labelled_held_out, earlier_notes + notes)


def _merge_repeats(chains: list[Chain]) -> list[Chain]:
    """Return one chain for each sequence, with each residue's label from the first repeat that resolves it.

    CB513 gives a chain once for each of its domains, with the others masked.
    """
    merged: dict[str, Chain] = {}
    for chain in chains:
        earlier = merged.get(chain.residues, chain)
        pairs = zip(earlier.labels, chain.labels, strict=True)
        labels = "".join(new if old == UNRESOLVED else old for old, new in pairs)
        merged[chain.residues] = replace(earlier, labels=labels)
    return list(merged.values())


def _has_label(chain: Chain) -> bool:
    return any(label != UNRESOLVED for label in chain.labels)
