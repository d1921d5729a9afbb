"""Read a command's data, which may also be the copy that a run folder holds."""

import os
from typing import Any

from stagewise._data.corpus import Corpus
from stagewise._data.options import DataOption, FactReading, Reading
from stagewise._data.pairs import PairSet, read_pairs
from stagewise._data.sources import Data, as_data, as_facts
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._record.corpus import stored_corpus, stored_pairs
from stagewise._record.opening import is_run, open_run

# The options of a command that may name files or models on disk.
FILE_OPTIONS = frozenset(
    {"data", "pairs", "questions", "outside", "own_text", "test"}
    | {"model", "base", "checkpoints", "runs", "tokenizer", "judge", "writer"}
)


def read_data(data: DataOption, reading: Reading) -> Data:
    """Return the facts, minimal pairs or running text that `data` stands for."""
    return _read(data, reading, reading.read_as)


def read_data_as_facts(data: DataOption, reading: Reading) -> Corpus:
    """Return the facts that `data` stands for, for a command that can use nothing else."""
    read_as = "facts" if reading.read_as == "auto" else reading.read_as
    return as_facts(_read(data, reading, read_as))


def read_probed_pairs(pairs: Any, reading: Reading) -> PairSet | None:
    """Return the minimal pairs of --pairs, if there are any."""
    return None if pairs is None else read_pairs(pairs, reading.encoding)


def _read(data: DataOption, reading: Reading, read_as: str) -> Data:
    if isinstance(data, Data):
        if reading.has_reading_options:
            raise InputError("These facts are read already. Give the options for reading to read_facts.")
        return data
    if isinstance(data, str | os.PathLike) and is_run(data):
        return _data_of_run(data, reading)
    return as_data(data, read_as, columns=reading.columns, **dict(reading.part(FactReading)))


def _data_of_run(path: PathLike, reading: Reading) -> Corpus | PairSet:
    """Return the facts that a run folder holds, or its minimal pairs if it has only those."""
    folder = open_run(path)
    if folder.manifest.source in ("proteins", "text") or not folder.manifest.origin.source:
        raise InputError(f"{path} is a run that holds no facts. Give a file of facts.")
    if reading.has_reading_options:
        raise InputError(f"{path} is a run, whose facts are read already. Drop the reading options.")
    pairs = None if folder.manifest.data else stored_pairs(folder)
    return pairs or stored_corpus(folder)
