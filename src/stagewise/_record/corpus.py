"""A run's corpus and pairs, kept in its folder so that it can be resumed and scored again without the data file."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import polars as pl
from pydantic import BaseModel, TypeAdapter

from stagewise._data.corpus import Corpus, Fact, Kind, Location, Reply, Text, Untrained, texts_of
from stagewise._data.pairs import PairSet
from stagewise._data.prior import prior_losses
from stagewise._data.turns import Turns, without_followed_mark
from stagewise._record import format_1
from stagewise._record.folder import RunFolder, explain_read_errors
from stagewise._record.manifest import Origin


class StoredText(NamedTuple):
    """The text that a loss was measured on. A folder that does not have it gives None and no paragraphs."""

    tokens: int | None
    paragraphs: tuple[str, ...]


class _TextFile(BaseModel):
    """The JSON file that holds a `StoredText`."""

    tokens: int
    text: tuple[str, ...]


def digest(data: Corpus | None, pairs: PairSet | None = None) -> str:
    """Return a checksum that identifies the questions, facts and pairs in a file, wherever it lies."""
    facts_checksum = facts_digest(data, pairs)
    if data is None:
        return facts_checksum
    questions_without_facts = [
        [question.prompt, without_followed_mark(question.turns), question.answers, question.group]
        for question in data.questions
        if not question.items
    ]
    if not questions_without_facts:
        return facts_checksum
    return hashlib.sha256(json.dumps([facts_checksum, questions_without_facts]).encode()).hexdigest()


def facts_digest(data: Corpus | None, pairs: PairSet | None = None) -> str:
    """Return a checksum of the facts, of the options that they were read with, and of the pairs."""
    hasher = hashlib.sha256()
    if data is None:
        hasher.update(json.dumps([None, []]).encode())  # no join, and no kinds
    else:
        valid_answers = [kind.valid for kind in data.kinds.values()]
        hasher.update(json.dumps([data.join, valid_answers]).encode())
        hasher.update(data.prefix.encode())
        for fact in data.facts:
            reply = fact.reply._replace(turns=without_followed_mark(fact.turns)) if fact.reply else None
            hasher.update(json.dumps([fact.prompt, fact.answers, fact.kind, fact.group, reply]).encode())
    if pairs is not None:
        hasher.update(json.dumps(pairs.table.rows()).encode())
    return hasher.hexdigest()


def is_same_data(folder: RunFolder, data: Corpus) -> bool:
    """Return whether the run was started with this data. Before format 3, its digest covered only the facts."""
    checksum = digest(data) if folder.manifest.format >= 3 else facts_digest(data)
    return checksum == folder.manifest.origin.digest


def corpus_record(data: Corpus, items: pl.DataFrame, identity: str | None) -> tuple[Origin, dict[str, Any]]:
    """Return what the manifest says of a corpus whose digest is `identity`, and the files that hold it, by name."""
    fact_ids = pl.Series([fact.id for fact in data.facts])
    files: dict[str, Any] = {
        "items": items.with_columns(fact=fact_ids),
        "texts": _texts_table(data.texts),
        "kinds": {name: asdict(kind) for name, kind in data.kinds.items()},
    }
    if data.untrained:
        texts = _texts_table([wording.text for wording in data.untrained])
        groups = pl.Series([wording.group for wording in data.untrained])
        files["untrained"] = texts.with_columns(group=groups)
    origin = Origin(
        source=data.source,
        notes=data.notes,
        digest=identity,
        join=data.join,
        too_few_facts=data.too_few_facts,
        prefix=data.prefix,
        not_trained=data.not_trained,
        is_queries=data.is_queries,
        has_untrained=bool(data.untrained),
    )
    return origin, files


def items_table(facts: Sequence[Fact]) -> pl.DataFrame:
    """Return a table of what is true of each fact whatever the weights are.

    `lead` and `tail` are null unless the fact lies in a reply. There are columns for `ranked_in` and for the location
    only if some fact has one.
    """
    columns = {}
    for name in ("group", "kind", "row", "prompt", "subject", "answer_in_prompt"):
        columns[name] = pl.Series([getattr(fact, name) for fact in facts])
    if any(fact.ranked_in for fact in facts):
        columns["ranked_in"] = _json_column([fact.ranked_in for fact in facts])
    columns |= _location_columns([fact.location for fact in facts])
    replies = [fact.reply for fact in facts]
    return pl.DataFrame({"item": range(len(facts)), **columns}).with_columns(
        answers=pl.Series([list(fact.answers) for fact in facts], dtype=pl.List(pl.String)),
        lead=pl.Series([reply.lead if reply else None for reply in replies], dtype=pl.String),
        tail=pl.Series([reply.tail if reply else None for reply in replies], dtype=pl.String),
        earlier_turns=_json_column([fact.turns for fact in facts]),
        prior_loss=prior_losses(facts),
    )


def _texts_table(texts: Sequence[Text]) -> pl.DataFrame:
    rows = [(text.prompt, text.reply, text.row) for text in texts]
    table = pl.DataFrame(rows, ["prompt", "reply", "row"], orient="row")
    earlier_turns = _json_column([text.turns for text in texts])
    return table.with_columns(earlier_turns=earlier_turns, **_location_columns([text.location for text in texts]))


def _location_columns(locations: Sequence[Location | None]) -> dict[str, pl.Series]:
    """Return a column for each part of these locations, or no columns if there are none."""
    columns = {}
    if any(locations):
        for name in Location._fields:
            columns[name] = pl.Series([getattr(location, name) if location else None for location in locations])
    return columns


def _location_in(row: dict[str, Any]) -> Location | None:
    """Return the location in a row of a table, if it has one."""
    if row.get("file") is None:
        return None
    return Location(row["file"], row["line"], row["section"])


def _json_column(values: Sequence[object]) -> pl.Series:
    """Return a column with each value as JSON, and with null for None."""
    return pl.Series([None if value is None else json.dumps(value) for value in values], dtype=pl.String)


def stored_corpus(folder: RunFolder) -> Corpus:
    """Return the corpus that a run was started with."""
    origin = folder.manifest.origin
    facts = [_fact_in(row) for row in folder.items().iter_rows(named=True)]
    if folder.manifest.format == 1:  # which stored neither texts nor ids
        texts = texts_of(facts)
        facts = format_1.with_ids(facts)
    else:
        texts = _texts_in(folder.items("texts"))
    untrained = _untrained_in(folder.items("untrained")) if origin.has_untrained else ()
    return Corpus(
        source=origin.source,
        texts=texts,
        facts=tuple(facts),
        kinds=stored_kinds(folder),
        join=origin.join,
        notes=origin.notes,
        too_few_facts=origin.too_few_facts,
        prefix=origin.prefix,
        untrained=untrained,
    )


def _fact_in(row: dict[str, Any]) -> Fact:
    """Return the fact in a row of the table of items."""
    reply = None
    if row["lead"] is not None:
        reply = Reply(row["lead"], row["tail"], stored_turns(row["earlier_turns"]))
    ranked_in = None
    if row.get("ranked_in"):
        ranked_in = tuple(json.loads(row["ranked_in"]))
    fact = Fact(
        id=row.get("fact", 0),
        prompt=row["prompt"],
        answers=tuple(row["answers"]),
        kind=row["kind"],
        subject=row["subject"],
        group=row["group"],
        row=row["row"],
        reply=reply,
        ranked_in=ranked_in,
        location=_location_in(row),
    )
    # `among_options` is not stored. It is the only reason why an answer in the prompt would not have counted as one.
    if fact.answer_in_prompt and not row["answer_in_prompt"]:
        return replace(fact, among_options=True)
    return fact


def _texts_in(table: pl.DataFrame) -> tuple[Text, ...]:
    texts = []
    for row in table.iter_rows(named=True):
        turns = stored_turns(row["earlier_turns"])
        texts.append(Text(row["prompt"], row["reply"], turns, row["row"], _location_in(row)))
    return tuple(texts)


def _untrained_in(table: pl.DataFrame) -> tuple[Untrained, ...]:
    return tuple(Untrained(text, group) for text, group in zip(_texts_in(table), table["group"], strict=True))


def stored_turns(stored: str | None) -> Turns | None:
    """Return the turns in a cell of an `earlier_turns` column."""
    if stored is None:
        return None
    return tuple(tuple(turn) for turn in json.loads(stored))


def stored_kinds(folder: RunFolder) -> dict[str, Kind]:
    """Return the kinds of a run's facts, by name."""
    path = folder.path / "kinds.json"
    with explain_read_errors(path):
        return TypeAdapter(dict[str, Kind]).validate_json(path.read_bytes())


def stored_text(folder: RunFolder, measure: str) -> StoredText:
    """Return the number of tokens and the paragraphs that this loss was measured on."""
    path = folder.path / f"{measure}.json"
    if not path.exists():
        return StoredText(tokens=None, paragraphs=())
    with explain_read_errors(path):
        stored = _TextFile.model_validate_json(path.read_bytes())
    return StoredText(stored.tokens, stored.text)


def stored_pairs(folder: RunFolder) -> PairSet | None:
    """Return the minimal pairs that a run probes, if it has any."""
    origin = folder.manifest.pairs
    if origin is None:
        return None
    return PairSet(origin.source, folder.items("pairs"), origin.notes)
