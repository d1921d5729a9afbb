"""Read BEAR's layout: a file of subjects for each relation, and one of every relation's templates and answers.

In a template, [X] stands for the subject and [Y] for the answer.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stagewise._data.corpus import TRAINED, Corpus, Fact, Kind, Reply, texts_of
from stagewise._data.finding.kinds import describe_kinds
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.files import read_text
from stagewise._data.formats.tables import read_cells, read_records
from stagewise._errors import InputError
from stagewise._phrasing import quote, quote_first_few

METADATA = "metadata_relations.json"
_COLUMN_NAMES = {"sub_label": ("sub_label",), "answer_idx": ("answer_idx",)}


class _Relation(NamedTuple):
    """A relation as the metadata describes it."""

    name: str
    templates: list[str]
    answers: tuple[str, ...]


class _Templates(NamedTuple):
    """A relation's two templates. The split reads the answer after the subject, so it may need one of its own."""

    for_ranking: str
    for_split: str


def is_bear(path: Path) -> bool:
    """Return whether a path is a folder in BEAR's layout, or a relation's file in one."""
    if path.is_dir():
        return (path / METADATA).is_file()
    if not path.is_file() or not (path.parent / METADATA).is_file():
        return False
    return path.stem in _read_relations(path.parent)


def read_bear(path: Path, source: str, template: int, answers: str) -> Corpus:
    """Read one relation's file, or every one in a folder. A relation is a kind, with the answers listed for it."""
    folder = path if path.is_dir() else path.parent
    relations = _read_relations(folder)
    facts: list[Fact] = []
    answer_first_relations = []
    for file in _relation_files(path, relations):
        relation = relations[file.stem]
        templates = _choose_templates(relation, template, folder)
        if templates.for_split != templates.for_ranking:
            answer_first_relations.append(relation.name)
        facts += _read_facts(file, relation, templates, first_id=len(facts))
    if not facts:
        raise InputError(f"{source} holds no facts. It needs a relation's file, such as P36.jsonl, with rows.")

    if answers == "shape":
        kinds, notes = describe_kinds(facts, answers)
        kinds = {name: replace(kind, answers=relations[name].answers) for name, kind in kinds.items()}
    else:
        kinds = {fact.kind: _listed_kind(relations[fact.kind]) for fact in facts}
        notes = []
    if answer_first_relations:
        notes.append(
            "Relations whose template has the answer first, which only ranking can use: "
            f"{quote_first_few(answer_first_relations)}. "
            "Their split takes the first template that has the subject first."
        )
    return Corpus(source, texts_of(facts), tuple(facts), kinds, join=None, notes=tuple(notes))


def _read_relations(folder: Path) -> dict[str, _Relation]:
    """Read every relation in a folder's metadata, by its name."""
    relations = {}
    try:
        metadata = json.loads(read_text(folder / METADATA, "utf-8"))
        for name, entry in metadata.items():
            relations[name] = _Relation(name, list(entry["templates"]), tuple(entry["answer_space_labels"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{folder / METADATA} is damaged: each relation needs 'templates' and 'answer_space_labels'."
        ) from None
    return relations


def _relation_files(path: Path, relations: dict[str, _Relation]) -> list[Path]:
    """Return the file that a path names, or the relations' files that its folder has."""
    if not path.is_dir():
        return [path]
    files = [path / f"{name}.jsonl" for name in relations]
    return [file for file in files if file.is_file()]


def _listed_kind(relation: _Relation) -> Kind:
    return Kind(relation.answers, listed=True, shape=None, reason="BEAR's answer set")


def _choose_templates(relation: _Relation, number: int, folder: Path) -> _Templates:
    """Return the template of this number for ranking, and for the split too if it has the subject first."""
    if not isinstance(number, int) or not 0 <= number < len(relation.templates):
        raise InputError(f"--template is {number}. {relation.name} has templates 0 to {len(relation.templates) - 1}.")
    chosen = relation.templates[number]
    subject_first = [template for template in (chosen, *relation.templates) if _has_subject_first(template)]
    if not subject_first or chosen.count("[Y]") != 1:
        raise InputError(f"{folder / METADATA}: {relation.name} needs one [Y] in a template, and one with [X] first.")
    return _Templates(for_ranking=chosen, for_split=subject_first[0])


def _has_subject_first(template: str) -> bool:
    before_answer, _, _ = template.partition("[Y]")
    return "[Y]" in template and "[X]" in before_answer


def _read_facts(file: Path, relation: _Relation, templates: _Templates, first_id: int) -> Iterator[Fact]:
    """Yield a fact for each row of a relation's file."""
    columns = Columns(str(file), {}, _COLUMN_NAMES, required=tuple(_COLUMN_NAMES))
    rows = read_cells(read_records(file, columns, "utf-8"), columns)
    for fact_id, (row, cells) in enumerate(rows, start=first_id):
        subject = cells["sub_label"]
        answer_index = cells["answer_idx"]
        if not answer_index.isdecimal() or int(answer_index) >= len(relation.answers):
            raise InputError(
                f"{file}, row {row}: answer_idx is {quote(answer_index)}. Give 0 to {len(relation.answers) - 1}."
            )
        before, after = _fill_template(templates.for_split, subject)
        # Ranking can use the fact's own prompt only if a space joins that to the answer.
        ranks_as_prompted = templates.for_split == templates.for_ranking and before.endswith(" ")
        yield Fact(
            id=fact_id,
            prompt=before.rstrip(),
            answers=(relation.answers[int(answer_index)],),
            kind=relation.name,
            subject=subject,
            group=TRAINED,
            row=fact_id + 1,
            reply=Reply(lead="", tail=after, turns=None),
            ranked_in=None if ranks_as_prompted else _fill_template(templates.for_ranking, subject),
        )


def _fill_template(template: str, subject: str) -> tuple[str, str]:
    """Return the sentence before the answer, with a capital, and the sentence after it."""
    before, _, after = template.partition("[Y]")
    before = before.replace("[X]", subject)
    after = after.replace("[X]", subject)
    return before[:1].upper() + before[1:], after
