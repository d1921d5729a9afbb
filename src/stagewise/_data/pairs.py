"""Minimal pairs: a good sentence and a bad one, in BLiMP's layout or any table."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import regex

from stagewise._data.datasets.named import locate
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.tables import Source, read_cells, read_records, within_limit
from stagewise._errors import InputError, require_count, require_seed
from stagewise._text.scripts import is_unspaced

ALL = "all"  # the field of every pair, in a source that names no fields
PAIR_COLUMNS = {
    "good": ("good", "sentence_good", "good_sentence", "grammatical", "acceptable", "good_continuation"),
    "bad": ("bad", "sentence_bad", "bad_sentence", "ungrammatical", "unacceptable", "bad_continuation"),
    "prefix": ("prefix",),
    "field": ("field", "category", "phenomenon", "kind"),
}
# A continuation that starts with one of these follows its prefix without a space.
_ATTACHED_PUNCTUATION = ".,;:!?'’"
# This keeps the draw of pairs apart from other draws with the same seed.
_RANDOM_STREAM = 5


@dataclass(frozen=True, eq=False)
class PairSet:
    """The minimal pairs of a source. `table` has each pair's `item`, `field`, and `good` and `bad` sentences."""

    source: str
    table: pl.DataFrame
    notes: tuple[str, ...]


class _Pair(NamedTuple):
    field: str
    good: str
    bad: str


def read_pairs(source: Source | PairSet, encoding: str = "utf-8") -> PairSet:
    """Read minimal pairs from a table, records, or a folder of JSON Lines files."""
    if isinstance(source, PairSet):
        return source
    notes: list[str] = []
    if isinstance(source, str | os.PathLike):
        name = str(source)
        numbered_cells = _cells_in_files(locate(source), encoding, notes)
    else:
        name = "records"
        numbered_cells = read_cells(enumerate(records_of(source), start=1), _pair_columns(name))
    pairs = [_pair_in(cells) for _, cells in within_limit(name, numbered_cells)]
    if not pairs:
        raise InputError(f"{name} holds no pairs. It needs rows with a good and a bad sentence.")

    table = _pairs_table(pairs)
    equal_pairs = (table["good"] == table["bad"]).sum()
    if equal_pairs:
        notes.append(f"Pairs of two equal sentences, which are never correct: {equal_pairs:,}.")
    return PairSet(name, table, tuple(notes))


def _pair_columns(source: str) -> Columns:
    return Columns(source, {}, PAIR_COLUMNS, ("good", "bad"))


def _cells_in_files(path: Path, encoding: str, notes: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a file, or a folder's JSON Lines files, and add to `notes` what was left out."""
    files = sorted(path.glob("*.jsonl"))
    if not files:
        files = [path]
    for file in files:
        columns = _pair_columns(str(file))
        table = read_records(file, columns, encoding)
        notes.extend(table.notes)
        yield from read_cells(table, columns)


def _pair_in(cells: dict[str, str]) -> _Pair:
    # BLiMP itself writes one field in two ways.
    field = regex.sub(r"[\s/_-]+", "_", cells.get("field", "").casefold())
    prefix = cells.get("prefix", "")
    return _Pair(field, _whole_sentence(prefix, cells["good"]), _whole_sentence(prefix, cells["bad"]))


def _whole_sentence(prefix: str, text: str) -> str:
    """Return the text after the prefix that a pair shares, unless it is whole already."""
    if text.startswith(prefix):
        return text
    if is_unspaced(text[0]) or text[0] in _ATTACHED_PUNCTUATION:
        return prefix + text
    return f"{prefix} {text}"


def _pairs_table(pairs: list[_Pair]) -> pl.DataFrame:
    """Return the pairs as a table, numbered, and with a field for those that name none."""
    default_field = "other" if any(pair.field for pair in pairs) else ALL
    table = pl.DataFrame(pairs, _Pair._fields, orient="row").with_row_index("item")
    return table.with_columns(pl.col("item").cast(pl.Int64), pl.col("field").replace("", default_field))


def draw_pairs(pairs: PairSet, size: int | None, seed: int, evenly: bool = False) -> PairSet:
    """Return at most `size` pairs, with the fields in proportion or `evenly`."""
    require_seed(seed)
    if size is None:
        return pairs
    option = "--probe-pairs" if evenly else "--limit"
    require_count(option, size, 1)
    if size >= len(pairs.table):
        return pairs

    rng = np.random.default_rng([seed, _RANDOM_STREAM])
    shuffled = pairs.table[rng.permutation(len(pairs.table))]
    # Sorted by their rank within their field, the fields take turns. As a share of it, a larger field has more turns.
    divisor = 1 if evenly else pl.len()
    rank = (pl.int_range(pl.len()) + 0.5) / divisor
    interleaved = shuffled.sort(rank.over("field"), maintain_order=True)
    drawn = interleaved.head(size).sort("item")
    note = f"{size:,} of the {len(pairs.table):,} pairs were drawn, with seed {seed}."
    return replace(pairs, table=drawn, notes=(*pairs.notes, note))
