"""Bring the records of well-known data sets into the plain layout, with a column for each role."""

from collections.abc import Iterator, Mapping
from typing import Any

from stagewise._data.formats.columns import Columns
from stagewise._data.formats.records import Numbered, Table
from stagewise._errors import InputError
from stagewise._phrasing import quote

_SPECIAL = frozenset(["requested_rewrite", "paragraphs", "qas", "answers"])


def plain_records(table: Table, columns: Columns) -> Table:
    """Flatten CounterFact's and SQuAD's records, and name the messages of a chat that is a bare list."""
    plain: list[Numbered] = []
    unanswered = 0
    for number, record in table:
        if type(record) is dict and _SPECIAL.isdisjoint(record):
            plain.append((number, record))
            continue
        where = f"{columns.source}, row {number}"
        if isinstance(record, list) and record and isinstance(record[0], Mapping):
            record = {"messages": record}
        if not isinstance(record, Mapping):
            raise InputError(f"{where}: expected an object with a prompt and an answer, not {described(record)}.")
        if "requested_rewrite" in record:
            record = _counterfact(record, columns, where)
        nested = ("paragraphs" in record or "qas" in record) and not ("question" in record or "prompt" in record)
        for question in _squad(record, where) if nested else (record,):
            answers = question.get("answers")
            texts = _spans(answers) if isinstance(answers, Mapping | list) else None
            if texts is not None:
                question = {**question, "answers": texts}
            if texts == [] and "context" in question:
                unanswered += 1
            else:
                plain.append((len(plain) + 1 if nested else number, question))
    if unanswered:
        table.notes.append(f"Questions that have no answer in their context, which are left out: {unanswered:,}.")
    return Table(plain, table.notes)


def described(value: Any) -> str:
    """A value that is out of place. A container is only named, since it may be huge or deeply nested."""
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, Mapping):
        return "an object"
    return quote(str(value))


def _counterfact(record: Mapping[str, Any], columns: Columns, where: str) -> dict[str, Any]:
    """Flatten a request for an edit, which has an old and a new target."""
    try:
        fact = record["requested_rewrite"]
        flat = {key: value for key, value in record.items() if key != "requested_rewrite"}
        flat["prompt"] = fact["prompt"].replace("{}", fact["subject"])
        flat["subject"] = fact["subject"]
        flat["relation_id"] = fact.get("relation_id")
        flat |= {target: fact[target]["str"] for target in ("target_true", "target_new") if target in fact}
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{where}: CounterFact's 'requested_rewrite' needs a 'prompt', a 'subject', and targets with a 'str'."
        ) from None
    # In the published data set, which this key marks, the new targets are false on purpose.
    if "pararel_idx" in record and "answer" not in columns.chosen:
        flat.pop("target_new", None)
    return flat


def _squad(record: Mapping[str, Any], where: str) -> Iterator[Mapping[str, Any]]:
    try:
        for paragraph in record.get("paragraphs", [record]):
            for asked in paragraph["qas"]:
                yield {"context": paragraph["context"], "question": asked["question"], "answers": asked["answers"]}
    except (KeyError, TypeError):
        raise InputError(
            f"{where}: SQuAD's paragraphs need a 'context', and 'qas' with 'question' and 'answers'."
        ) from None


def _spans(answers: Any) -> list[Any] | None:
    """The texts of SQuAD's answers. None if they are in no layout of SQuAD's."""
    if isinstance(answers, Mapping):
        texts = answers.get("text")
        if texts is None:
            return None
        return list(texts) if isinstance(texts, list | tuple) else [texts]
    if all(isinstance(answer, Mapping) and "text" in answer for answer in answers):
        return [answer["text"] for answer in answers]
    return None
