"""A run's facts and pairs, kept in its folder so that it can be resumed and scored again without the data file."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from stagewise._data.facts import Corpus, Fact, Kind, Reply
from stagewise._data.pairs import PairSet
from stagewise._data.shapes import Shape
from stagewise._errors import InputError
from stagewise._files import write_json
from stagewise._record.folder import RunFolder


def digest(data: Corpus, pairs: PairSet | None = None) -> str:
    """Identifies what a file says, wherever it lies."""
    hasher = hashlib.sha256(json.dumps([data.join, [kind.valid for kind in data.kinds.values()]]).encode())
    for fact in data.facts:
        hasher.update(json.dumps([fact.prompt, fact.answers, fact.kind, fact.group, fact.reply]).encode())
    if pairs:
        hasher.update(json.dumps(pairs.table.rows()).encode())
    return hasher.hexdigest()


def fact_columns(facts: Sequence[Fact]) -> dict[str, pl.Series]:
    """The facts as columns of `items.parquet`. The last three are null unless a fact lies in a reply."""
    plain = ("group", "kind", "row", "prompt", "subject", "answer_in_prompt")
    columns = {name: pl.Series([getattr(fact, name) for fact in facts]) for name in plain}
    replies = [fact.reply or (None, None, None) for fact in facts]
    if any(fact.ranked_in for fact in facts):
        columns["ranked_in"] = pl.Series(
            [fact.ranked_in and json.dumps(fact.ranked_in) for fact in facts], dtype=pl.String
        )
    return columns | {
        "answers": pl.Series([list(fact.answers) for fact in facts], dtype=pl.List(pl.String)),
        "lead": pl.Series([reply[0] for reply in replies], dtype=pl.String),
        "tail": pl.Series([reply[1] for reply in replies], dtype=pl.String),
        "earlier_turns": pl.Series([None if r[2] is None else json.dumps(r[2]) for r in replies], dtype=pl.String),
    }


def _reply(lead: str | None, tail: str, turns: str | None) -> Reply | None:
    return None if lead is None else Reply(lead, tail, None if turns is None else tuple(map(tuple, json.loads(turns))))


def store_kinds(folder: RunFolder, data: Corpus) -> dict[str, Any]:
    """Write the kinds, and return the rest of what `items.parquet` lacks, for the manifest."""
    write_json(folder.path / "kinds.json", {name: asdict(kind) for name, kind in data.kinds.items()})
    return {"source": data.source, "join": data.join, "notes": data.notes}


def stored_kinds(folder: RunFolder) -> dict[str, Kind]:
    path = folder.path / "kinds.json"
    try:
        return {
            name: Kind(tuple(k["answers"]), k["listed"], k["shape"] and Shape(**k["shape"]), k["reason"])
            for name, k in json.loads(path.read_bytes()).items()
        }
    except (OSError, ValueError, KeyError):
        raise InputError(f"{path} is missing or damaged. Copy the whole run folder again.") from None


def stored_facts(folder: RunFolder) -> Corpus:
    about = folder.manifest()["data"]
    facts = tuple(
        Fact(
            r["prompt"],
            tuple(r["answers"]),
            r["kind"],
            r["subject"],
            r["group"],
            r["row"],
            _reply(r["lead"], r["tail"], r["earlier_turns"]),
            tuple(json.loads(r["ranked_in"])) if r.get("ranked_in") else None,
        )
        for r in folder.items().iter_rows(named=True)
    )
    return Corpus(about["source"], facts, stored_kinds(folder), about["join"], tuple(about["notes"]))


def store_pairs(folder: RunFolder, pairs: PairSet) -> dict[str, Any]:
    """Write the pairs, and return the rest, for the manifest."""
    folder.write_items(pairs.table, "pairs")
    return {"source": pairs.source, "notes": pairs.notes}


def stored_pairs(folder: RunFolder) -> PairSet | None:
    about = folder.manifest().get("pairs")
    return about and PairSet(about["source"], folder.items("pairs"), tuple(about["notes"]))
