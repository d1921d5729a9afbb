"""A run's corpus and pairs, kept in its folder so that it can be resumed and scored again without the data file."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import polars as pl
from pydantic import BaseModel, TypeAdapter

from stagewise._data.corpus import Corpus, Fact, Kind, Location, Reply, Text, Untrained, texts_of
from stagewise._data.pairs import PairSet
from stagewise._data.prior import prior_losses
from stagewise._data.turns import Turns, said_alike
from stagewise._record import format_1
from stagewise._record.folder import RunFolder, reading
from stagewise._record.manifest import Origin


def digest(data: Corpus | None, pairs: PairSet | None = None) -> str:
    """Identifies the questions, facts and pairs in a file, wherever it lies."""
    identity = facts_digest(data, pairs)
    factless = [question for question in data.questions if not question.items] if data else []
    if not factless:
        return identity
    asked = [[question.prompt, said_alike(question.turns), question.answers, question.group] for question in factless]
    return hashlib.sha256(json.dumps([identity, asked]).encode()).hexdigest()


def is_same_data(folder: RunFolder, data: Corpus) -> bool:
    """Whether the run was started with this data. Before format 3, only its facts told."""
    identity = digest(data) if folder.manifest.format >= 3 else facts_digest(data)
    return identity == folder.manifest.origin.digest


def facts_digest(data: Corpus | None, pairs: PairSet | None = None) -> str:
    options = [data.join, [kind.valid for kind in data.kinds.values()]] if data else [None, []]
    hasher = hashlib.sha256((json.dumps(options) + (data.prefix if data else "")).encode())
    for fact in data.facts if data else ():
        reply = fact.reply and fact.reply._replace(turns=said_alike(fact.turns))
        hasher.update(json.dumps([fact.prompt, fact.answers, fact.kind, fact.group, reply]).encode())
    if pairs:
        hasher.update(json.dumps(pairs.table.rows()).encode())
    return hasher.hexdigest()


def _as_json(values: Sequence[object]) -> pl.Series:
    return pl.Series([None if value is None else json.dumps(value) for value in values], dtype=pl.String)


def stored_turns(stored: str | None) -> Turns | None:
    return None if stored is None else tuple(map(tuple, json.loads(stored)))


def items_table(facts: Sequence[Fact]) -> pl.DataFrame:
    """What is true of each fact whatever the weights are. `lead` and `tail` are null unless it lies in a reply."""
    plain = ("group", "kind", "row", "prompt", "subject", "answer_in_prompt")
    columns = {name: pl.Series([getattr(fact, name) for fact in facts]) for name in plain}
    if any(fact.ranked_in for fact in facts):
        columns["ranked_in"] = _as_json([fact.ranked_in for fact in facts])
    if any(fact.location for fact in facts):
        for n, name in enumerate(Location._fields):
            columns[name] = pl.Series([fact.location[n] if fact.location else None for fact in facts])
    return pl.DataFrame({"item": range(len(facts)), **columns}).with_columns(
        answers=pl.Series([list(fact.answers) for fact in facts], dtype=pl.List(pl.String)),
        lead=pl.Series([fact.reply and fact.reply.lead for fact in facts], dtype=pl.String),
        tail=pl.Series([fact.reply and fact.reply.tail for fact in facts], dtype=pl.String),
        earlier_turns=_as_json([fact.turns for fact in facts]),
        prior_loss=prior_losses(facts),
    )


def _texts_table(texts: Sequence[Text]) -> pl.DataFrame:
    rows = [(text.prompt, text.reply, text.row) for text in texts]
    table = pl.DataFrame(rows, ["prompt", "reply", "row"], orient="row")
    return table.with_columns(earlier_turns=_as_json([text.turns for text in texts]))


def _texts_in(table: pl.DataFrame) -> tuple[Text, ...]:
    rows = table["prompt", "reply", "earlier_turns", "row"].rows()
    return tuple(Text(prompt, reply, stored_turns(turns), row) for prompt, reply, turns, row in rows)


def corpus_record(data: Corpus, items: pl.DataFrame, identity: str | None) -> tuple[Origin, dict[str, Any]]:
    """What the manifest says of a corpus, and the files that hold it."""
    files: dict[str, Any] = {
        "items": items.with_columns(fact=pl.Series([fact.id for fact in data.facts])),
        "texts": _texts_table(data.texts),
        "kinds": {name: asdict(kind) for name, kind in data.kinds.items()},
    }
    if data.untrained:
        untrained = _texts_table([wording.text for wording in data.untrained])
        files["untrained"] = untrained.with_columns(group=pl.Series([wording.group for wording in data.untrained]))
    origin = Origin(data.source, data.notes, identity, data.join, data.too_few_facts, data.prefix, data.not_trained)
    return replace(origin, has_untrained=bool(data.untrained)), files


def stored_kinds(folder: RunFolder) -> dict[str, Kind]:
    with reading(path := folder.path / "kinds.json"):
        return TypeAdapter(dict[str, Kind]).validate_json(path.read_bytes())


def stored_corpus(folder: RunFolder) -> Corpus:
    def fact(r: dict[str, Any]) -> Fact:
        reply = None if r["lead"] is None else Reply(r["lead"], r["tail"], stored_turns(r["earlier_turns"]))
        ranked_in = tuple(json.loads(r["ranked_in"])) if r.get("ranked_in") else None
        plain = {name: r[name] for name in ("prompt", "kind", "subject", "group", "row")}
        plain["location"] = None if r.get("file") is None else Location(r["file"], r["line"], r["section"])
        read = Fact(r.get("fact", 0), answers=tuple(r["answers"]), reply=reply, ranked_in=ranked_in, **plain)
        return replace(read, among_options=True) if read.answer_in_prompt > r["answer_in_prompt"] else read

    origin, facts = folder.manifest.origin, list(map(fact, folder.items().iter_rows(named=True)))
    if folder.manifest.format == 1:
        texts, facts = texts_of(facts), format_1.with_ids(facts)
    else:
        texts = _texts_in(folder.items("texts"))
    untrained: tuple[Untrained, ...] = ()
    if folder.manifest.origin.has_untrained:
        table = folder.items("untrained")
        untrained = tuple(map(Untrained, _texts_in(table), table["group"]))
    read = origin.join, origin.notes, origin.too_few_facts, origin.prefix
    return Corpus(origin.source, texts, tuple(facts), stored_kinds(folder), *read, untrained=untrained)


def stored_text(folder: RunFolder, measure: str) -> tuple[int | None, tuple[str, ...]]:
    """The number of tokens and the paragraphs that a loss was measured on, if the folder has them."""
    if not (path := folder.path / f"{measure}.json").exists():
        return None, ()
    with reading(path):
        stored = _Text.model_validate_json(path.read_bytes())
    return stored.tokens, stored.text


class _Text(BaseModel):
    tokens: int
    text: tuple[str, ...]


def stored_pairs(folder: RunFolder) -> PairSet | None:
    origin = folder.manifest.pairs
    return PairSet(origin.source, folder.items("pairs"), origin.notes) if origin else None
