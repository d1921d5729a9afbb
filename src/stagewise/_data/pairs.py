"""Minimal pairs: a good sentence and a bad one, in BLiMP's layout or any table."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import regex

from stagewise._data.datasets.named import locate
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.tables import Source, read_cells, read_records, within_limit
from stagewise._errors import InputError, require_count, require_seed
from stagewise._text.words import is_unspaced

ALL = "all"
PAIR_COLUMNS = {
    "good": ("good", "sentence_good", "good_sentence", "grammatical", "acceptable", "good_continuation"),
    "bad": ("bad", "sentence_bad", "bad_sentence", "ungrammatical", "unacceptable", "bad_continuation"),
    "prefix": ("prefix",),
    "field": ("field", "category", "phenomenon", "kind"),
}


@dataclass(frozen=True, eq=False)
class PairSet:
    """`table` has each pair's `item`, `field`, and `good` and `bad` sentences."""

    source: str
    table: pl.DataFrame
    notes: tuple[str, ...]


def read_pairs(source: Source | PairSet, encoding: str = "utf-8") -> PairSet:
    """From a table, records, or a folder of JSON Lines files."""
    if isinstance(source, PairSet):
        return source
    name = str(source) if isinstance(source, str | os.PathLike) else "records"
    notes: list[str] = []
    if isinstance(source, str | os.PathLike):
        read = _cells_in_files(locate(source), encoding, notes)
    else:
        read = read_cells(enumerate(records_of(source), start=1), Columns(name, {}, PAIR_COLUMNS, ("good", "bad")))
    # BLiMP itself writes one field in two ways.
    rows = [
        (regex.sub(r"[\s/_-]+", "_", cells.get("field", "").casefold()), *_sentences(cells))
        for _, cells in within_limit(name, read)
    ]
    if not rows:
        raise InputError(f"{name} holds no pairs. It needs rows with a good and a bad sentence.")
    table = pl.DataFrame(rows, ["field", "good", "bad"], orient="row").with_row_index("item")
    table = table.with_columns(
        pl.col("item").cast(pl.Int64), pl.col("field").replace("", "other" if any(row[0] for row in rows) else ALL)
    )
    same = (table["good"] == table["bad"]).sum()
    if same:
        notes.append(f"Pairs of two equal sentences, which are never correct: {same:,}.")
    return PairSet(name, table, tuple(notes))


def _cells_in_files(path: Path, encoding: str, notes: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a file, or a folder's JSON Lines files, and add to `notes` what was left out."""
    for file in sorted(path.glob("*.jsonl")) or [path]:
        columns = Columns(str(file), {}, PAIR_COLUMNS, ("good", "bad"))
        table = read_records(file, columns, encoding)
        notes.extend(table.notes)
        yield from read_cells(table, columns)


def _sentences(cells: dict[str, str]) -> Iterator[str]:
    """Each after the `prefix` that they share, unless they are whole already."""
    prefix = cells.get("prefix", "")
    for text in (cells["good"], cells["bad"]):
        gap = "" if is_unspaced(text[0]) or text[0] in ".,;:!?'’" else " "
        yield text if text.startswith(prefix) else prefix + gap + text


def draw_pairs(pairs: PairSet, size: int | None, seed: int, evenly: bool = False) -> PairSet:
    """At most `size` pairs, with the fields in proportion or `evenly`."""
    require_seed(seed)
    if size is not None:
        require_count("--probe-pairs" if evenly else "--limit", size, 1)
    if size is None or size >= len(pairs.table):
        return pairs
    shuffled = pairs.table[np.random.default_rng([seed, 5]).permutation(len(pairs.table))]
    turn = (pl.int_range(pl.len()) + 0.5) / (1 if evenly else pl.len())
    drawn = shuffled.sort(turn.over("field"), maintain_order=True).head(size).sort("item")
    note = f"{size:,} of the {len(pairs.table):,} pairs were drawn, with seed {seed}."
    return replace(pairs, table=drawn, notes=(*pairs.notes, note))
