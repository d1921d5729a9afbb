"""Protein chains with each residue's secondary structure, from FLIP's FASTA files or NetSurfP's tables."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from stagewise._data.datasets.named import locate
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.files import read_text
from stagewise._data.formats.rows import is_held_out
from stagewise._data.formats.tables import read_cells, read_records
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._phrasing import count, quote, quote_first_few

# The letters of DSSP's classes of secondary structure, by their number.
CLASSES = {3: "HEC", 8: "HGIEBTSC"}
UNRESOLVED = "-"  # in place of a class
_EIGHT_TO_THREE = str.maketrans(CLASSES[8], "HHHEECCC")

# FLIP's three files by what they hold, with the stems that each may have.
_FASTA_STEMS = {"residues": ("sequences",), "labels": ("sampled",), "mask": ("mask", "resolved")}
_HELD_OUT_HEADER = re.compile(r"\b(SET=(test|val)|VALIDATION=true)", re.IGNORECASE)

# A table's columns by what they hold, with the names that each may have.
_COLUMN_NAMES = {
    "sequence": ("sequence", "input", "seq"),
    "dssp3": ("dssp3", "sst3", "q3"),
    "dssp8": ("dssp8", "sst8", "q8"),
    "disorder": ("disorder",),  # NetSurfP writes 1 for a residue that is resolved
    "mask": ("mask", "cb513_mask", "resolved"),
    "split": ("split", "set"),
}
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+\b")  # the end of "1.0"


@dataclass(frozen=True)
class Chain:
    """A protein chain. `labels` has a class for each residue, or `UNRESOLVED` where its structure is not known."""

    name: str
    residues: str
    labels: str
    held_out: bool = False


class _FastaRecord(NamedTuple):
    header: str
    text: str


def read_chains(source: PathLike, classes: int) -> list[Chain]:
    """Return the chains of FLIP's folder, which any of its files may stand for, or of a table."""
    path = locate(source)
    suffix = path.suffix.lower()
    has_flip_stem = any(path.stem.lower() in stems for stems in _FASTA_STEMS.values())
    if suffix in (".fasta", ".fa") and not has_flip_stem:
        raise InputError(
            f"{source} has no labels beside it. Give a folder with sequences.fasta, sampled.fasta and mask.fasta."
        )
    if path.is_dir():
        return _read_flip(path, classes)
    if suffix == ".fasta" and path.is_file():
        return _read_flip(path.parent, classes)
    return _read_table(path, str(source), classes)


def _read_table(path: Path, source: str, classes: int) -> list[Chain]:
    """Return the chains of a table such as NetSurfP's. Messages call it `source`."""
    columns = Columns(source, {}, _COLUMN_NAMES, ("sequence",))
    chains = []
    for row, cells in read_cells(read_records(path, columns, "utf-8"), columns):
        where = f"{source}, row {row}"
        labels = cells.get(f"dssp{classes}") or cells.get("dssp8")
        if not labels:
            raise InputError(f"{where} has no labels. Put them in a column 'dssp{classes}'.")
        masks = [_ZERO_DECIMALS.sub("", cells[role]) for role in ("disorder", "mask") if cells.get(role)]
        chain = _parse_chain(f"row {row}", where, cells["sequence"], labels, masks, classes)
        chains.append(replace(chain, held_out=is_held_out(cells.get("split", ""), where)))
    return chains


def _read_flip(folder: Path, classes: int) -> list[Chain]:
    """Return the chains of FLIP's three files, whose records are joined by their ids."""
    paths = {role: _find_fasta(folder, role) for role in _FASTA_STEMS}
    records = {role: _read_fasta(path) for role, path in paths.items()}
    _require_same_ids({paths[role]: set(records[role]) for role in paths})

    chains = []
    for name, sequence in records["residues"].items():
        labels = records["labels"][name]
        mask = records["mask"][name]
        chain = _parse_chain(name, f"{folder}, chain {quote(name)}", sequence.text, labels.text, [mask.text], classes)
        chains.append(replace(chain, held_out=bool(_HELD_OUT_HEADER.search(labels.header))))

    three_classes = set(CLASSES[3] + UNRESOLVED)
    if classes == 8 and all(set(chain.labels) <= three_classes for chain in chains):
        raise InputError(f"{paths['labels']} has three classes only. For eight, give a NetSurfP table as --data.")
    return chains


def _find_fasta(folder: Path, role: str) -> Path:
    """Return the folder's file that holds the chains' residues, labels or mask."""
    names = [f"{stem}.fasta" for stem in _FASTA_STEMS[role]]
    for path in sorted(folder.iterdir()):
        if path.name.lower() in names:
            return path
    raise InputError(f"{folder} has no {' or '.join(names)}, with the chains' {role}.")


def _require_same_ids(ids_by_file: dict[Path, set[str]]) -> None:
    all_ids = set[str]().union(*ids_by_file.values())
    for path, ids in ids_by_file.items():
        missing = sorted(all_ids - ids)
        if missing:
            raise InputError(
                f"{path} lacks {quote_first_few(missing)}, which another of the three files has. "
                "If it was cut short, delete it "
                "and download it again."
            )


def _read_fasta(path: Path) -> dict[str, _FastaRecord]:
    """Return each record by its id, which is the first word of its header."""
    preamble, *entries = ("\n" + read_text(path, "utf-8")).split("\n>")
    if preamble.strip() or not entries:
        raise InputError(f"{path} is not FASTA: it must start with a line such as '>1es5-A'.")
    records = {}
    for entry in entries:
        header, _, text = entry.partition("\n")
        words = header.split()
        name = words[0] if words else ""
        if name in records:
            raise InputError(f"{path} has the id {quote(name)} twice. Remove or rename one.")
        records[name] = _FastaRecord(header, text)
    return records


def _parse_chain(name: str, where: str, residues: str, labels: str, masks: list[str], classes: int) -> Chain:
    """Check a chain's texts, and return it with labels in so many classes. Messages start with `where`.

    A residue is resolved only if every mask has 1 for it.
    """
    residues = _compact(residues).removesuffix("*")
    labels = _compact(labels)
    masks = [_compact(mask) for mask in masks]
    _check_letters(residues, "residue", "A-Z", len(residues), where)
    _check_letters(labels, "label", CLASSES[8], len(residues), where)
    for mask in masks:
        _check_letters(mask, "mask value", "01", len(residues), where)

    if classes == 3:
        labels = labels.translate(_EIGHT_TO_THREE)
    for mask in masks:
        labels = "".join([label if flag == "1" else UNRESOLVED for label, flag in zip(labels, mask, strict=True)])
    return Chain(name, residues, labels)


def _compact(text: str) -> str:
    """Return the text in capitals, without white space."""
    return "".join(text.split()).upper()


def _check_letters(text: str, noun: str, allowed: str, residue_count: int, where: str) -> None:
    """Refuse a text unless it has one `allowed` letter, which messages call a `noun`, for each residue."""
    stray = re.search(f"[^{allowed}]", text)
    if stray:
        raise InputError(f"{where}: {noun} {stray.start() + 1:,} is {stray[0]!r}, and must be one of {allowed}.")
    if len(text) != residue_count:
        raise InputError(
            f"{where} has {count(residue_count, 'residue')} and {count(len(text), noun)}. Make them agree."
        )
