"""Protein chains with each residue's secondary structure, from FLIP's FASTA files or NetSurfP's tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stagewise._data.datasets.named import locate
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.files import read_text
from stagewise._data.formats.rows import is_held_out
from stagewise._data.formats.tables import read_cells, read_records
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._phrasing import count, quote, some

CLASSES = {3: "HEC", 8: "HGIEBTSC"}
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
UNKNOWN = "X"
HELD_OUT = 0.2
_EIGHT_TO_THREE = str.maketrans(CLASSES[8], "HHHEECCC")
_UNUSUAL = re.compile(f"[^{AMINO_ACIDS}]")
_FASTA = {"residues": ("sequences",), "labels": ("sampled",), "mask": ("mask", "resolved")}
_NAMES = {
    "sequence": ("sequence", "input", "seq"),
    "dssp3": ("dssp3", "sst3", "q3"),
    "dssp8": ("dssp8", "sst8", "q8"),
    "disorder": ("disorder",),  # NetSurfP writes 1 for a residue that is resolved
    "mask": ("mask", "cb513_mask", "resolved"),
    "split": ("split", "set"),
}


@dataclass(frozen=True)
class Chain:
    """`labels` has a class for each residue, or "-" where its structure was not resolved."""

    name: str
    residues: str
    labels: str
    held_out: bool = False


@dataclass(frozen=True)
class Proteins:
    source: str
    trained: list[Chain]
    held_out: list[Chain]
    notes: list[str]


def read_proteins(source: PathLike, test: PathLike | None, classes: int, seed: int) -> Proteins:
    """Held-out chains are those of `test`, else those that the files mark, else a fifth of the distinct ones."""
    chains, notes = _read(source, classes), []
    if test is not None:
        chains = [c for c in chains if not c.held_out] + [replace(c, held_out=True) for c in _read(test, classes)]
    elif not any(chain.held_out for chain in chains):
        distinct = sorted({chain.residues for chain in chains})
        picks = np.random.default_rng([seed, 6]).permutation(len(distinct))[: round(HELD_OUT * len(distinct))]
        held = {distinct[i] for i in picks}
        chains = [replace(chain, held_out=chain.residues in held) for chain in chains]
        notes.append(f"No chains are marked for testing, so {count(len(held), 'sequence')} are held out at random.")
    if odd := sum(len(_UNUSUAL.findall(chain.residues)) for chain in chains):
        notes.append(f"Residues that are none of the twenty usual ones, which are read as {UNKNOWN}: {odd:,}.")
        chains = [replace(c, residues=_UNUSUAL.sub(UNKNOWN, c.residues)) for c in chains]
    trained = [chain for chain in chains if not chain.held_out]
    seen, fresh = {chain.residues for chain in trained}, dict[str, Chain]()
    for chain in (chain for chain in chains if chain.residues not in seen):
        # CB513 gives a chain once for each of its domains, with the others masked.
        first = fresh.setdefault(chain.residues, chain)
        labels = "".join(b if a == "-" else a for a, b in zip(first.labels, chain.labels, strict=True))
        fresh[chain.residues] = replace(first, labels=labels)
    kept = [[chain for chain in part if chain.labels.strip("-")] for part in (trained, fresh.values())]
    counts = {
        "Held-out chains that are also trained, which are left out": sum(
            c.held_out and c.residues in seen for c in chains
        ),
        "Held-out chains that repeat, which count once": sum(c.residues in fresh for c in chains) - len(fresh),
        "Chains with no resolved residue, which are left out": len(trained) + len(fresh) - sum(map(len, kept)),
    }
    notes += [f"{note}: {n:,}." for note, n in counts.items() if n]
    trained, held_out = kept
    if len(trained) < 2 or len(held_out) < 2:
        raise InputError(
            f"{source} leaves {count(len(trained), 'chain')} to train on and {len(held_out):,} to test on, with "
            "resolved residues and no repeats. Give at least two of each."
        )
    return Proteins(str(source), trained, held_out, notes)


def _read(source: PathLike, classes: int) -> list[Chain]:
    path = locate(source)
    if path.suffix.lower() in (".fasta", ".fa") and not any(path.stem.lower() in stems for stems in _FASTA.values()):
        raise InputError(
            f"{source} has no labels beside it. Give a folder with sequences.fasta, sampled.fasta and mask.fasta."
        )
    if path.is_dir() or (path.suffix.lower() == ".fasta" and path.is_file()):
        return list(_flip(path if path.is_dir() else path.parent, classes))
    columns = Columns(str(source), {}, _NAMES, ("sequence",))
    chains = []
    for row, cells in read_cells(read_records(path, columns, "utf-8"), columns):
        where = f"{source}, row {row}"
        if not (labels := cells.get(f"dssp{classes}") or cells.get("dssp8")):
            raise InputError(f"{where} has no labels. Put them in a column 'dssp{classes}'.")
        masks = [re.sub(r"(?<=\d)\.0+\b", "", cells[role]) for role in ("disorder", "mask") if cells.get(role)]
        chain = _chain(f"row {row}", where, cells["sequence"], labels, masks, classes)
        chains.append(replace(chain, held_out=is_held_out(cells.get("split", ""), where)))
    return chains


def _flip(folder: Path, classes: int) -> Iterator[Chain]:
    files = {}
    for role, stems in _FASTA.items():
        if not (found := [p for p in sorted(folder.iterdir()) if p.name.lower() in (f"{s}.fasta" for s in stems)]):
            raise InputError(
                f"{folder} has no {' or '.join(f'{stem}.fasta' for stem in stems)}, with the chains' {role}."
            )
        files[role] = found[0]
    residues, labels, masks = records = [_fasta(path) for path in files.values()]
    every = {name for each in records for name in each}
    for path, each in zip(files.values(), records, strict=True):
        if lacking := sorted(every - each.keys()):
            raise InputError(
                f"{path} lacks {some(lacking)}, which another of the three files has. If it was cut short, delete it "
                "and download it again."
            )
    chains = []
    for name, (_, sequence) in residues.items():
        header, text = labels[name]
        chain = _chain(name, f"{folder}, chain {quote(name)}", sequence, text, [masks[name][1]], classes)
        chains.append(replace(chain, held_out=bool(re.search(r"(?i)\b(SET=(test|val)|VALIDATION=true)", header))))
    if classes == 8 and all(set(chain.labels) <= set(CLASSES[3] + "-") for chain in chains):
        raise InputError(f"{files['labels']} has three classes only. For eight, give a NetSurfP table as --data.")
    yield from chains


def _fasta(path: Path) -> dict[str, tuple[str, str]]:
    """Each record's header and text, by its id."""
    before, *entries = ("\n" + read_text(path, "utf-8")).split("\n>")
    if before.strip() or not entries:
        raise InputError(f"{path} is not FASTA: it must start with a line such as '>1es5-A'.")
    records = {}
    for entry in entries:
        header, _, text = entry.partition("\n")
        name = "".join(header.split()[:1])
        if name in records:
            raise InputError(f"{path} has the id {quote(name)} twice. Remove or rename one.")
        records[name] = header, text
    return records


def _chain(name: str, where: str, residues: str, labels: str, masks: list[str], classes: int) -> Chain:
    residues, labels, *masks = ("".join(text.split()).upper() for text in (residues, labels, *masks))
    residues = residues.removesuffix("*")
    parts = [("residue", residues, "A-Z"), ("label", labels, CLASSES[8]), *(("mask value", m, "01") for m in masks)]
    for what, text, letters in parts:
        if odd := re.search(f"[^{letters}]", text):
            raise InputError(f"{where}: {what} {odd.start() + 1:,} is {odd[0]!r}, and must be one of {letters}.")
        if len(text) != len(residues):
            raise InputError(
                f"{where} has {count(len(residues), 'residue')} and {count(len(text), what)}. Make them agree."
            )
    labels = labels.translate(_EIGHT_TO_THREE) if classes == 3 else labels
    for mask in masks:
        labels = "".join([label if resolved == "1" else "-" for label, resolved in zip(labels, mask, strict=True)])
    return Chain(name, residues, labels)
