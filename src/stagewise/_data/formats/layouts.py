"""Bring the records of well-known data sets into the plain layout, with a column for each role."""

from collections.abc import Iterator, Mapping
from typing import Any

from stagewise._data.formats.cell_texts import describe_value
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.records import NumberedRecord, Table
from stagewise._data.notes import LeftOutNote
from stagewise._errors import InputError

# A record with none of these keys is plain already.
_LAYOUT_KEYS = frozenset(["requested_rewrite", "paragraphs", "qas", "answers"])


def plain_records(table: Table, columns: Columns) -> Table:
    """Flatten CounterFact's and SQuAD's records, and name the messages of a chat that is a bare list."""
    records: list[NumberedRecord] = []
    unanswered = 0
    for number, raw_record in table:
        if type(raw_record) is dict and _LAYOUT_KEYS.isdisjoint(raw_record):
            records.append((number, raw_record))
            continue
        where = f"{columns.source}, row {number}"
        record = _as_object(raw_record, where)
        if "requested_rewrite" in record:
            record = _flatten_counterfact(record, columns, where)
        is_nested = _is_nested_squad(record)
        questions = _squad_questions(record, where) if is_nested else [record]
        for question in questions:
            answers = _squad_answers(question.get("answers"))
            if answers == [] and "context" in question:
                unanswered += 1
                continue
            # Nested questions have no rows of their own, so they are counted.
            row = len(records) + 1 if is_nested else number
            flat_question = question if answers is None else {**question, "answers": answers}
            records.append((row, flat_question))
    if unanswered:
        table.notes.append(
            LeftOutNote(f"Questions that have no answer in their context, which are left out: {unanswered:,}.")
        )
    return Table(records, table.notes)


def _as_object(record: Any, where: str) -> Mapping[str, Any]:
    """Return a record as an object. A bare list of objects is taken for the messages of a chat."""
    if isinstance(record, list) and record and isinstance(record[0], Mapping):
        return {"messages": record}
    if not isinstance(record, Mapping):
        raise InputError(f"{where}: expected an object with a prompt and an answer, not {describe_value(record)}.")
    return record


def _flatten_counterfact(record: Mapping[str, Any], columns: Columns, where: str) -> dict[str, Any]:
    """Flatten a request for an edit, which has an old and a new target."""
    flat_record = {key: value for key, value in record.items() if key != "requested_rewrite"}
    request = record["requested_rewrite"]
    try:
        flat_record["prompt"] = request["prompt"].replace("{}", request["subject"])
        flat_record["subject"] = request["subject"]
        flat_record["relation_id"] = request.get("relation_id")
        for target in ("target_true", "target_new"):
            if target in request:
                flat_record[target] = request[target]["str"]
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{where}: CounterFact's 'requested_rewrite' needs a 'prompt', a 'subject', and targets with a 'str'."
        ) from None
    # In the published data set, which this key marks, the new targets are false on purpose.
    if "pararel_idx" in record and "answer" not in columns.chosen:
        flat_record.pop("target_new", None)
    return flat_record


def _is_nested_squad(record: Mapping[str, Any]) -> bool:
    """Return whether a record is an article or a paragraph of SQuAD's, and not itself a question."""
    if "question" in record or "prompt" in record:
        return False
    return "paragraphs" in record or "qas" in record


def _squad_questions(record: Mapping[str, Any], where: str) -> Iterator[Mapping[str, Any]]:
    """Yield a record for each question in an article or a paragraph."""
    try:
        for paragraph in record.get("paragraphs", [record]):
            for entry in paragraph["qas"]:
                yield {"context": paragraph["context"], "question": entry["question"], "answers": entry["answers"]}
    except (KeyError, TypeError):
        raise InputError(
            f"{where}: SQuAD's paragraphs need a 'context', and 'qas' with 'question' and 'answers'."
        ) from None


def _squad_answers(answers: Any) -> list[Any] | None:
    """Return the texts of SQuAD's answers, or None if they are in no layout of SQuAD's."""
    if isinstance(answers, Mapping):
        texts = answers.get("text")
        if texts is None:
            return None
        return list(texts) if isinstance(texts, list | tuple) else [texts]
    if isinstance(answers, list) and all(isinstance(answer, Mapping) and "text" in answer for answer in answers):
        return [answer["text"] for answer in answers]
    return None
