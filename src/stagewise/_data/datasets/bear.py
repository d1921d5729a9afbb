"""BEAR's layout: a file of subjects for each relation, and one of every relation's templates and answers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from stagewise._data.corpus import TRAINED, Corpus, Fact, Kind, Reply, texts_of
from stagewise._data.finding.kinds import describe_kinds
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.files import read_text
from stagewise._data.formats.tables import read_cells, read_records
from stagewise._errors import InputError
from stagewise._phrasing import quote, some

METADATA = "metadata_relations.json"
_NAMES = {"sub_label": ("sub_label",), "answer_idx": ("answer_idx",)}


def is_bear(path: Path) -> bool:
    if path.is_dir():
        return (path / METADATA).is_file()
    return path.is_file() and (path.parent / METADATA).is_file() and path.stem in _relations(path.parent)


def _relations(folder: Path) -> dict[str, Any]:
    try:
        about = json.loads(read_text(folder / METADATA, "utf-8"))
        return {name: (list(r["templates"]), tuple(r["answer_space_labels"])) for name, r in about.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{folder / METADATA} is damaged: each relation needs 'templates' and 'answer_space_labels'."
        ) from None


def read_bear(path: Path, source: str, template: int, answers: str) -> Corpus:
    """One relation's file, or every one in a folder. A relation is a kind, and its answers are those listed for it."""
    folder = path if path.is_dir() else path.parent
    relations = _relations(folder)
    files = [file for name in relations if (file := folder / f"{name}.jsonl").is_file()] if path.is_dir() else [path]
    facts: list[Fact] = []
    turned = []
    for file in files:
        templates, valid = relations[file.stem]
        if not isinstance(template, int) or not 0 <= template < len(templates):
            raise InputError(f"--template is {template}. {file.stem} has templates 0 to {len(templates) - 1}.")
        chosen = templates[template]
        # The split reads the answer after the subject, so it may need another template than ranking does.
        usable = [t for t in (chosen, *templates) if "[X]" in t.partition("[Y]")[0] and "[Y]" in t]
        if not usable or chosen.count("[Y]") != 1:
            raise InputError(f"{folder / METADATA}: {file.stem} needs one [Y] in a template, and one with [X] first.")
        if usable[0] != chosen:
            turned.append(file.stem)
        columns = Columns(str(file), {}, _NAMES, ("sub_label", "answer_idx"))
        for row, cells in read_cells(read_records(file, columns, "utf-8"), columns):
            subject, place = cells["sub_label"], cells["answer_idx"]
            if not (place.isdecimal() and int(place) < len(valid)):
                raise InputError(f"{file}, row {row}: answer_idx is {quote(place)}. Give 0 to {len(valid) - 1}.")
            before, after = _filled(usable[0], subject)
            ranked_in = None if usable[0] == chosen and before.endswith(" ") else _filled(chosen, subject)
            n, reply = len(facts), Reply("", after, None)
            facts.append(
                Fact(n, before.rstrip(), (valid[int(place)],), file.stem, subject, TRAINED, n + 1, reply, ranked_in)
            )
    if not facts:
        raise InputError(f"{source} holds no facts. It needs a relation's file, such as P36.jsonl, with rows.")
    listed = {fact.kind: Kind(relations[fact.kind][1], True, None, "BEAR's answer set") for fact in facts}
    kinds, notes = describe_kinds(facts, answers) if answers == "shape" else (listed, [])
    if turned:
        notes.append(
            f"Relations whose template has the answer first, which only ranking can use: {some(turned)}. "
            "Their split takes the first template that has the subject first."
        )
    kinds = {name: replace(kind, answers=listed[name].answers) for name, kind in kinds.items()}
    return Corpus(source, texts_of(facts), tuple(facts), kinds, None, tuple(notes))


def _filled(template: str, subject: str) -> tuple[str, str]:
    """The sentence before the answer, with a capital, and after it."""
    before, after = (part.replace("[X]", subject) for part in template.split("[Y]", 1))
    return before[:1].upper() + before[1:], after
