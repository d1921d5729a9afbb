"""Bring the records of well-known data sets into the plain layout, with a column for each role."""

from collections.abc import Iterable, Iterator, Mapping
from string import ascii_uppercase
from typing import Any

from stagewise._errors import InputError
from stagewise._words import quote

Numbered = tuple[int, Any]
_CHOICES, _CHOSEN = ("choices", "options"), ("answer", "label", "answerkey", "answer_index", "answer_idx")


def plain_records(records: Iterable[Numbered], source: str, notes: list[str]) -> list[Numbered]:
    plain: list[Numbered] = []
    unanswered = 0
    for number, record in records:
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


def _with_choices(records: list[Numbered], source: str, notes: list[str]) -> list[Numbered]:
    """An answer that is the number or letter of one of the record's choices becomes that choice."""
    found = {}
    for n, (_, record) in enumerate(records if records and _key(records[0][1], _CHOICES) else ()):
        choices, key = record.get(_key(record, _CHOICES)), _key(record, _CHOSEN)
        choices = choices.get("text") if isinstance(choices, Mapping) else choices
        if key and isinstance(choices, list | tuple) and isinstance(record[key], str | int):
            found[n] = key, str(record[key]).strip(), [str(c) if isinstance(c, int | float) else c for c in choices]
    if all(answer in choices for _, answer, choices in found.values()):
        return records
    # A prompt that lists the options itself is answered by the label.
    prompts = {n: records[n][1].get(_key(records[n][1], ("prompt", "question"))) for n in found}
    if all(isinstance(c, str) and c in (prompts[n] or "") for n, (*_, choices) in found.items() for c in choices):
        return records
    numbers = [(int(answer), len(choices)) for _, answer, choices in found.values() if answer.isdecimal()]
    first = int(all(number for number, _ in numbers) and any(number == size for number, size in numbers))
    for n, (key, answer, choices) in found.items():
        number, record = records[n]
        letter = ascii_uppercase.find(answer.upper()) if len(answer) == 1 else -1
        place = int(answer) - first if answer.isdecimal() else letter
        if not (0 <= place < len(choices) or answer in choices):
            raise InputError(
                f"{source}, row {number}: the answer {quote(answer)} names none of its {len(choices)} choices."
            )
        rest = {name: value for name, value in record.items() if name not in (key, _key(record, _CHOICES))}
        records[n] = number, {**rest, "answer": choices[place] if 0 <= place < len(choices) else answer}
    counted = f", counted from {first}" if numbers else ""
    notes.append(f"Each answer names one of its row's choices{counted}, so it is read as that choice's text.")
    return records


def _key(record: Mapping[str, Any], names: tuple[str, ...]) -> str:
    own = {str(key).casefold(): key for key in record}
    return next((own[name] for name in names if name in own), "")
