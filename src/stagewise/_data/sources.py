"""Tell what a source holds: facts, minimal pairs, or running text."""

import os
from itertools import islice
from typing import Any

from stagewise._data.corpus import Corpus
from stagewise._data.formats.columns import MissingColumn
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.tables import MAX_ROWS, Source
from stagewise._data.pairs import PairSet, draw_pairs, read_pairs
from stagewise._data.read import read_facts
from stagewise._data.running_text import LEAST_PASSAGES, PASSAGE_BYTES, RunningText
from stagewise._data.selection import select
from stagewise._data.text_reader import CORPUS_BYTES, is_large_plain_text, read_running_text
from stagewise._errors import InputError

Data = Corpus | PairSet | RunningText
_SO_IT_IS_TEXT = "so it is measured as running text. --read-as facts looks for facts in it instead."


def read_corpus(source: Source, *, encoding: str = "utf-8") -> RunningText:
    """Read running text from documents, a folder of them, or rows such as `{"text": ...}`.

    Plain text and JSON Lines are streamed, so they may be of any size.

    Args:
        source: A file, a folder, the name of a data set, or records.
        encoding: The files' text encoding.
    """
    return read_running_text(source, encoding, [])


def as_data(data: Source | Data, read_as: str = "auto", **options: Any) -> Data:
    """Read a source as facts, as minimal pairs if it has their columns, or as running text.

    Data that is read already is returned as it is. The options are those of `read_facts`.
    """
    if isinstance(data, Data):
        if options.get("prompt_template") is not None:
            raise InputError("These facts are read already. Give the prompt_template to read_facts.")
        return data

    source = _readable_twice(data)
    has_questions = options.get("questions") is not None
    if read_as == "text":
        if has_questions:
            raise InputError("--questions are probed beside facts. Drop them, or --read-as text.")
        return read_running_text(source, options.get("encoding", "utf-8"), [])
    may_be_text = read_as == "auto" and not has_questions
    return _read_by_content(source, may_be_text, options)


def _readable_twice(source: Source) -> Source:
    """Return a path as it is, and records as a list. Of too many records, one more than the limit is kept."""
    if isinstance(source, str | os.PathLike):
        return source
    return list(islice(records_of(source), MAX_ROWS + 1))


def _read_by_content(source: Source, may_be_text: bool, options: dict[str, Any]) -> Data:
    """Read a source as whatever it turns out to hold."""
    encoding = options.get("encoding", "utf-8")
    columns = options.get("columns") or {}
    try:
        if may_be_text and is_large_plain_text(source, encoding, columns):
            note = f"This is over {CORPUS_BYTES // 1000} kB of plain text, {_SO_IT_IS_TEXT}"
            return read_running_text(source, encoding, [note])
        corpus = read_facts(source, **options)
    except MissingColumn as facts_error:
        return _read_pairs_instead(source, encoding, facts_error)
    if may_be_text and _is_better_read_as_text(corpus):
        note = f"This text holds too few facts to judge by, {_SO_IT_IS_TEXT}"
        return read_running_text(source, encoding, [note])
    return corpus


def _read_pairs_instead(source: Source, encoding: str, facts_error: MissingColumn) -> PairSet:
    """Read as pairs a table that lacks the columns of facts. If it is neither, raise the error that fits it better."""
    try:
        return read_pairs(source, encoding)
    except MissingColumn as pairs_error:
        if pairs_error.near and not facts_error.near:
            raise pairs_error from None
        raise facts_error from None


def _is_better_read_as_text(corpus: Corpus) -> bool:
    """Return whether a corpus is passages with too few facts, and is long enough to measure as running text."""
    if not corpus.too_few_facts or any(text.prompt for text in corpus.texts):
        return False
    size = sum(len(text.reply.encode()) for text in corpus.texts)
    return size > LEAST_PASSAGES * PASSAGE_BYTES


def as_facts(data: Source | Data) -> Corpus:
    """Read a source as facts, and refuse minimal pairs and running text."""
    trainable = as_trainable(as_data(data, "facts"))
    if isinstance(trainable, RunningText):
        raise InputError(f"{trainable.source} is read as running text, and this needs facts.")
    return trainable


def as_trainable(data: Source | Data) -> Corpus | RunningText:
    """Read a source as facts or running text, and refuse minimal pairs."""
    data = as_data(data)
    if isinstance(data, PairSet):
        raise InputError(f"{data.source} holds minimal pairs, and this needs facts. `score` and `scan` take pairs.")
    return data


def drawn(data: Data, limit: int | None, hold_out: float | None, seed: int) -> Data:
    """Return what `--limit` and `--hold-out` leave of the data."""
    if isinstance(data, Corpus):
        return select(data, limit, hold_out, seed)
    if hold_out:
        raise _only_for_facts("--hold-out", data.source)
    if isinstance(data, PairSet):
        return draw_pairs(data, limit, seed)
    if limit is not None:
        raise _only_for_facts("--limit", data.source)
    return data


def _only_for_facts(option: str, source: str) -> InputError:
    return InputError(f"{option} is for facts, and {source} is not read as facts. Drop it.")
