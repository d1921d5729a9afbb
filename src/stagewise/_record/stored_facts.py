"""A run's facts, kept in its folder so that it can be resumed and scored again without the data file."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

from stagewise._data.facts import Fact, FactSet, Kind
from stagewise._data.shapes import Shape
from stagewise._errors import InputError
from stagewise._record.files import write_json
from stagewise._record.folder import RunFolder


def digest(data: FactSet) -> str:
    """Identifies what a file says, wherever it lies."""
    hasher = hashlib.sha256(json.dumps([data.join, [kind.valid for kind in data.kinds.values()]]).encode())
    for fact in data.facts:
        hasher.update(json.dumps([fact.prompt, fact.answers, fact.kind, fact.group]).encode())
    return hasher.hexdigest()


def store_kinds(folder: RunFolder, data: FactSet) -> dict[str, Any]:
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


def stored_facts(folder: RunFolder) -> FactSet:
    about = folder.manifest()["data"]
    rows = folder.items().select("prompt", "answers", "kind", "subject", "group", "row").iter_rows()
    facts = tuple(Fact(prompt, tuple(answers), *rest) for prompt, answers, *rest in rows)
    return FactSet(about["source"], facts, stored_kinds(folder), about["join"], tuple(about["notes"]))
