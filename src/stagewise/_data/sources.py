"""Tell what a source holds: facts, minimal pairs, or running text."""

import json
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from stagewise._data.corpus import Corpus
from stagewise._data.datasets.bear import is_bear
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._data.datasets.named import locate
from stagewise._data.fact_table.cells import read_marked_cell
from stagewise._data.fact_table.reader import is_marked_table
from stagewise._data.formats.columns import Columns, MissingColumn
from stagewise._data.formats.conversion import CONVERTED, PAGE_BREAK, document_text
from stagewise._data.formats.documents import PLAIN, documents_at
from stagewise._data.formats.files import checked_text, ending, open_text
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.raw_turns import raw_exchanges
from stagewise._data.formats.tables import MAX_ROWS, Source, read_records
from stagewise._data.pairs import PairSet, draw_pairs, read_pairs
from stagewise._data.read import read_facts
from stagewise._data.running_text import LEAST_PASSAGES, PASSAGE_BYTES, RunningText
from stagewise._data.selection import select
from stagewise._errors import InputError, require_one_of

Data = Corpus | PairSet | RunningText
# Plain text above this size is a corpus, and not a document.
CORPUS_BYTES = 500_000


def read_corpus(source: Source, *, encoding: str = "utf-8") -> RunningText:
    """Read running text from documents, a folder of them, or rows such as `{"text": ...}`.

    Plain text and JSON Lines are streamed, so they may be of any size.
    """
    return _corpus(source, encoding, [])


def _corpus(source: Source, encoding: str, notes: list[str]) -> RunningText:
    if not isinstance(source, str | os.PathLike):
        return RunningText("records", _texts(enumerate(records_of(source), 1), "records"), notes, None, encoding)
    path, columns = locate(source), Columns(str(source), {})
    files, left_out = documents_at(path, columns, encoding)
    texts: Iterator[str]
    if files:
        texts = (part for file in files for part in _parts(file, encoding))
    elif ending(path) in (".jsonl", ".ndjson") and path.is_file():
        texts = _texts(_json_lines(path, encoding), str(source))
    else:
        table = read_records(path, columns, encoding)
        texts = _texts(iter(table), str(source))
        left_out += table.notes
    return RunningText(str(source), texts, notes + left_out, str(path.resolve()), encoding)


def _parts(path: Path, encoding: str) -> Iterator[str]:
    if ending(path) in CONVERTED:
        yield document_text(path, encoding).replace(PAGE_BREAK, "\n\n")
    else:
        with open_text(path, encoding) as file:
            while part := file.read(2**20):
                yield checked_text(path, part)
    yield "\n"


def _json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, start=1):
            try:
                yield from [(number, json.loads(checked_text(path, line)))] if line.strip("\ufeff \t\n") else []
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(
                    f"{path}, line {number}: not valid JSON ({error}). Mend it, or export the file again."
                ) from None


def _text_of(record: Any) -> Any:
    """None unless it is a row of raw text."""
    if not isinstance(record, dict):
        return None
    name = (
        "text" if len(record) == 1 and "text" in record else Columns("", {}).of_text(list(map(str, record))).get("text")
    )
    return None if name is None else record[name] or ""


def _texts(records: Iterator[tuple[int, Any]], source: str) -> Iterator[str]:
    for number, record in records:
        if not isinstance(text := _text_of(record), str):
            raise InputError(
                f"{source}, row {number}: running text needs a 'text' in each row, and no prompt or answer."
            )
        if is_marked_table(record):
            text, _ = read_marked_cell(text, f"{source}, row {number}")
        yield text if text.endswith("\n") or not text else text + "\n"


def _is_corpus(source: Any, options: dict[str, Any]) -> bool:
    """Whether it is a large amount of plain text, mostly without turns or marked facts. Only its start is read."""
    encoding, size = options.get("encoding", "utf-8"), 0
    records: Iterator[tuple[int, Any]]
    if isinstance(source, list):
        records = enumerate(source)
    elif source == BUILTIN or not (path := locate(source)).exists() or is_bear(path):
        return False
    elif files := documents_at(path, Columns(str(source), options.get("columns") or {}), encoding)[0]:
        parts = (part for file in files for part in _parts(file, encoding))
        plain = all(ending(file) in PLAIN for file in files)
        return plain and any((size := size + len(part.encode())) > CORPUS_BYTES for part in parts)
    elif ending(path) in (".jsonl", ".ndjson"):
        records = _json_lines(path, encoding)
    else:
        return False
    structured = 0
    try:
        for n, (_, record) in enumerate(records, start=1):
            if not isinstance(text := _text_of(record), str):
                return False
            structured += "[[" in text[:2000] or any(raw_exchanges(text[:4000]))
            if (size := size + len(text.encode(errors="replace"))) > CORPUS_BYTES:
                return structured <= n / 2
    except InputError:  # which reading it as facts will explain
        return False
    return False


def as_data(data: Source | Data, read_as: str = "auto", **options: Any) -> Data:
    """Facts, or minimal pairs if the table has their columns, or running text. The options are `read_facts`'s."""
    require_one_of("--read-as", read_as, ("auto", "facts", "text"))
    if isinstance(data, Data):
        if options.get("prompt_template") is not None:
            raise InputError("These facts are read already. Give the prompt_template to read_facts.")
        return data
    source = data if isinstance(data, str | os.PathLike) else list(islice(records_of(data), MAX_ROWS + 1))
    encoding, free = options.get("encoding", "utf-8"), read_as == "auto" and options.get("questions") is None
    how = "so it is measured as running text. --read-as facts looks for facts in it instead."
    if read_as == "text":
        if options.get("questions") is not None:
            raise InputError("--questions are probed beside facts. Drop them, or --read-as text.")
        return _corpus(source, encoding, [])
    try:
        if free and _is_corpus(source, options):
            return _corpus(source, encoding, [f"This is over {CORPUS_BYTES // 1000} kB of plain text, {how}"])
        facts = read_facts(source, **options)
    except MissingColumn as not_facts:
        try:
            return read_pairs(source, encoding)
        except MissingColumn as not_pairs:
            raise (not_pairs if not_pairs.near and not not_facts.near else not_facts) from None
    size = sum(len(text.reply.encode()) for text in facts.texts) if facts.too_few_facts else 0
    if free and size > LEAST_PASSAGES * PASSAGE_BYTES and not any(text.prompt for text in facts.texts):
        return _corpus(source, encoding, [f"This text holds too few facts to judge by, {how}"])
    return facts


def as_facts(data: Source | Data) -> Corpus:
    found = as_trainable(as_data(data, "facts"))
    if isinstance(found, RunningText):
        raise InputError(f"{found.source} is read as running text, and this needs facts.")
    return found


def as_trainable(data: Source | Data) -> Corpus | RunningText:
    if isinstance(found := as_data(data), PairSet):
        raise InputError(f"{found.source} holds minimal pairs, and this needs facts. `score` and `scan` take pairs.")
    return found


def drawn(data: Data, limit: int | None, hold_out: float | None, seed: int) -> Data:
    """What `--limit` and `--hold-out` leave of it."""
    if isinstance(data, Corpus):
        return select(data, limit, hold_out, seed)
    if hold_out or (limit is not None and isinstance(data, RunningText)):
        option = "--hold-out" if hold_out else "--limit"
        raise InputError(f"{option} is for facts, and {data.source} is not read as facts. Drop it.")
    return draw_pairs(data, limit, seed) if isinstance(data, PairSet) else data
