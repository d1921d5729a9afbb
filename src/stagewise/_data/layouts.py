"""Bring the records of well-known data sets into the plain layout, with a column for each role."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from stagewise._errors import InputError
from stagewise._words import quote

Numbered = tuple[int, Any]
_SPECIAL = frozenset(["requested_rewrite", "paragraphs", "qas", "answers"])
_LETTERS = tuple("ABCDEFGH")
_CHOICES, _CHOSEN = ("choices", "options"), ("answer", "label", "answerkey", "answer_index", "answer_idx")


def plain_records(records: Iterable[Numbered], source: str, notes: list[str]) -> list[Numbered]:
    plain: list[Numbered] = []
    unanswered = 0
    for number, record in records:
        if type(record) is dict and _SPECIAL.isdisjoint(record):
            plain.append((number, record))
            continue
        where = f"{source}, row {number}"
        if isinstance(record, list) and record and isinstance(record[0], Mapping):
            record = {"messages": record}
        if not isinstance(record, Mapping):
            raise InputError(f"{where}: expected an object with a prompt and an answer, not {described(record)}.")
        if "requested_rewrite" in record:
            record = _counterfact(record, where)
        nested = ("paragraphs" in record or "qas" in record) and not ("question" in record or "prompt" in record)
        for each in _squad(record, where) if nested else (record,):
            if isinstance(answers := each.get("answers"), Mapping | list) and (texts := _spans(answers)) is not None:
                each, unanswered = {**each, "answers": texts}, unanswered + (not texts)
                if not texts and "context" in each:
                    continue
            plain.append((len(plain) + 1 if nested else number, each))
    if unanswered:
        notes.append(f"Questions that have no answer in their context, which are left out: {unanswered:,}.")
    return _with_choices(plain, source, notes)


def described(value: Any) -> str:
    """A value that is out of place. A container is only named, since it may be huge or deeply nested."""
    return (
        "a list"
        if isinstance(value, list | tuple)
        else "an object"
        if isinstance(value, Mapping)
        else quote(str(value))
    )


def from_python(cell: Any) -> Any:
    """pandas writes a list into a cell as Python does. Any other cell is given back as it is."""
    if isinstance(cell, str):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
    return cell


def _counterfact(record: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The original layout. The fact is `target_true`; `target_new` is false on purpose."""
    try:
        fact = record["requested_rewrite"]
        return {
            **{key: value for key, value in record.items() if key != "requested_rewrite"},
            "prompt": fact["prompt"].replace("{}", fact["subject"]),
            "target_true": fact["target_true"]["str"],
            "relation_id": fact.get("relation_id"),
            "subject": fact["subject"],
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{where}: CounterFact's 'requested_rewrite' needs 'prompt', 'subject' and 'target_true.str'."
        ) from None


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
        return [texts] if isinstance(texts, str) else None if texts is None else list(texts)
    return [each["text"] for each in answers] if all(isinstance(a, Mapping) and "text" in a for a in answers) else None


def is_choice(column: str) -> bool:
    return column.casefold() in _CHOICES or column.upper() in _LETTERS


def _choices(record: Mapping[str, Any]) -> tuple[list[Any], list[str]]:
    """A record's choices, and their labels if it gives them."""
    given = record.get(_key(record, _CHOICES)) or {
        key: cell for key, cell in record.items() if cell and str(key).upper() in _LETTERS
    }
    given = from_python(given)
    labels: Any = []
    if isinstance(given, Mapping):
        given, labels = (given["text"], given.get("label") or []) if "text" in given else ([*given.values()], [*given])
    if not isinstance(given, list | tuple) or len(given) < 2:
        return [], []
    return [str(choice) if isinstance(choice, int | float) else choice for choice in given], list(map(str, labels))


def _with_choices(records: list[Numbered], source: str, notes: list[str]) -> list[Numbered]:
    """An answer that is the number or letter of one of the record's choices becomes that choice."""
    found = {}
    for n, (_, record) in enumerate(records if records and _choices(records[0][1])[0] else ()):
        (choices, labels), key = _choices(record), _key(record, _CHOSEN)
        prompt = record.get(_key(record, ("prompt", "question")))
        # A prompt that lists the options itself is answered by the label.
        listed = isinstance(prompt, str) and all(isinstance(choice, str) and choice in prompt for choice in choices)
        if key and choices and isinstance(record[key], str | int) and not listed:
            found[n] = key, str(record[key]).strip(), choices, labels
    numbers = [
        (int(a), len(own)) for _, a, own, labels in found.values() if a.isdecimal() and not labels and a not in own
    ]
    if all(answer in choices and answer not in labels for _, answer, choices, labels in found.values()):
        if found and all(a.isdecimal() and int(a) <= len(own) for _, a, own, _ in found.values()):
            raise InputError(
                f"{source}: each answer could be a choice's text or its number. Give its letter, as in 'B'."
            )
        return records
    first = int(all(number for number, _ in numbers) and any(number == size for number, size in numbers))
    for n, (key, answer, choices, labels) in found.items():
        number, record = records[n]
        if answer in choices and answer not in labels and not (numbers and answer.isdecimal()):
            continue
        if not labels:
            labels = [str(first + i) if answer.isdecimal() else chr(ord("A") + i) for i in range(len(choices))]
        if (choice := dict(zip(map(str.upper, labels), choices, strict=False)).get(answer.upper())) is None:
            raise InputError(
                f"{source}, row {number}: the answer {quote(answer)} names none of its {len(choices)} choices."
            )
        records[n] = (
            number,
            {**{k: v for k, v in record.items() if k != key and not is_choice(str(k))}, "answer": choice},
        )
    counted = f", counted from {first}" if numbers else ""
    notes.append(f"Each answer names one of its row's choices{counted}, so it is read as that choice's text.")
    return records


def _key(record: Mapping[str, Any], names: tuple[str, ...]) -> str:
    own = {str(key).casefold(): key for key in record}
    return next((own[name] for name in names if name in own), "")
