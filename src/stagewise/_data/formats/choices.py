"""Replace an answer that names one of its row's choices with that choice's text."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import regex

from stagewise._data.formats.cell_lists import decoded
from stagewise._data.formats.columns import CHOICE_LISTS, REPLIES, Columns, choice_columns, named, plain_name
from stagewise._data.formats.records import Table
from stagewise._errors import InputError
from stagewise._phrasing import quote

_LETTER = regex.compile(r"[A-Za-z]")
_NUMBER = regex.compile(r"[0-9]{1,3}(?:\.0)?")
_BY_TEXT = "by its text"


class _Question(NamedTuple):
    place: int  # among the table's records
    row: int
    column: str
    answer: str
    choices: list[str]
    labels: list[str]  # in upper case, if the record gives any


def _at(question: _Question, place: int) -> str | None:
    return question.choices[place] if 0 <= place < len(question.choices) else None


def _by_label(question: _Question) -> str | None:
    label = question.answer.upper()
    return _at(question, question.labels.index(label)) if label in question.labels else None


def _by_text(question: _Question) -> str | None:
    if question.answer in question.choices:
        return question.answer
    return next((text for text in question.choices if text.casefold() == question.answer.casefold()), None)


def _by_letter(question: _Question) -> str | None:
    if question.labels or not _LETTER.fullmatch(question.answer):
        return None
    return _at(question, ord(question.answer.upper()) - ord("A"))


def _by_number(question: _Question, first: int) -> str | None:
    if question.labels or not _NUMBER.fullmatch(question.answer):
        return None
    return _at(question, int(float(question.answer)) - first)


# A reading gives the choice that an answer names, or None if it does not fit.
_READINGS: dict[str, Callable[[_Question], str | None]] = {
    _BY_TEXT: _by_text,
    "by its label": _by_label,
    "by its letter": _by_letter,
    "counted from 0": partial(_by_number, first=0),
    "counted from 1": partial(_by_number, first=1),
}


def with_choices(table: Table, columns: Columns) -> Table:
    """Read the answers in the one way that fits every row, and refuse if there is none or more than one."""
    questions = [_question(place, row, record, columns) for place, (row, record) in enumerate(table)]
    with_a_choice = [question for question in questions if question]
    if not with_a_choice:
        return table
    reading = _only_reading(with_a_choice, columns.source)
    if reading != _BY_TEXT:
        table.notes.append(
            f"Answers that name a choice, {reading}, which are read as its text: {len(with_a_choice):,}."
        )

    records = list(table.records)
    for question in with_a_choice:
        _, record = records[question.place]
        spent = {*named(tuple(record), CHOICE_LISTS), *choice_columns(tuple(record))}
        kept = {column: cell for column, cell in record.items() if column not in spent}
        column = question.column
        if not columns.matches("answer", list(kept)):  # such as `label`, which is the answer only beside choices
            del kept[column]
            column = "answer"
        kept[column] = _READINGS[reading](question)
        records[question.place] = (question.row, kept)
    return Table(records, table.notes)


def _question(place: int, row: int, record: Mapping[str, Any], columns: Columns) -> _Question | None:
    """None unless the record's answer may stand for a choice."""
    header = tuple(record)
    column = columns.column_of("answer", header, row)
    if column is None or plain_name(column) in REPLIES or not isinstance(record[column], str | int | float):
        return None
    answer = _text(record[column])
    choices, labels = _choices(record)
    if isinstance(choices, str) and len(answer) == 1:
        raise InputError(
            f"{columns.source}, row {row}: the answer {answer!r} seems to name one of the choices {quote(choices)}, "
            'which are no list. Write them as ["Lima", "Oslo"], or remove their column if the answer is meant as it is.'
        )
    if not answer or not isinstance(choices, list | tuple) or len(choices) < 2:
        return None
    if not all(isinstance(choice, str | int | float) for choice in choices):
        raise InputError(f'{columns.source}, row {row}: the choices must be texts, as in ["Lima", "Oslo"].')
    texts = [_text(choice) for choice in choices]
    prompt = record.get(columns.column_of("prompt", header, row) or "")
    if isinstance(prompt, str) and all(text in prompt for text in texts) and _shows_label(prompt, answer):
        return None
    return _Question(place, row, column, answer, texts, [_text(label).upper() for label in labels])


def _text(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool) else str(cell).strip()


def _shows_label(prompt: str, answer: str) -> bool:
    """Whether a prompt that lists the choices also has the answer, which is then the label to say."""
    return regex.search(rf"(?i)(?<!\w){regex.escape(answer)}(?!\w)", prompt) is not None


def _choices(record: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    """A record's choices, and their labels if it gives them."""
    for column in named(tuple(record), CHOICE_LISTS):
        choices = decoded(record[column])
        if isinstance(choices, Mapping) and "text" in choices:
            return choices["text"], list(choices.get("label") or [])
        if isinstance(choices, Mapping):
            filled = {label: choice for label, choice in choices.items() if choice is not None}
            return list(filled.values()), list(filled)
        if choices:
            return choices, []
    marks = choice_columns(tuple(record))
    filled = {marks[column]: record[column] for column in sorted(marks, key=marks.__getitem__)}
    filled = {mark: choice for mark, choice in filled.items() if choice not in (None, "")}
    # Beside option1 and option2, some data sets count their answers from 0.
    return list(filled.values()), [mark for mark in filled if mark.isalpha()]


def _only_reading(questions: list[_Question], source: str) -> str:
    picks = {name: [reading(question) for question in questions] for name, reading in _READINGS.items()}
    fitting = [name for name in picks if None not in picks[name]]
    if not fitting:
        closest = min(picks, key=lambda name: picks[name].count(None))
        misfit = questions[picks[closest].index(None)]
        raise InputError(
            f"{source}, row {misfit.row}: the answer {quote(misfit.answer)} names none of its {len(misfit.choices)} "
            f"choices, {closest}. Correct it, or remove the choices if each answer is what the model should say."
        )
    for place, question in enumerate(questions):
        meanings = {name: picks[name][place] or "" for name in fitting}
        if len(set(meanings.values())) > 1:
            raise _ambiguous(question, meanings, source)
    return fitting[0]


def _ambiguous(question: _Question, meanings: dict[str, str], source: str) -> InputError:
    either = ", or ".join(f"{quote(choice)} ({reading})" for reading, choice in meanings.items())
    remedy = "Write each answer as its letter, as in 'B'."
    if question.labels or _LETTER.fullmatch(question.answer):
        remedy = "Write each answer as its text, and remove the choices."
    elif _BY_TEXT in meanings:
        remedy = f"Each answer could be a choice's text or its number. {remedy}"
    return InputError(f"{source}, row {question.row}: does the answer {question.answer!r} mean {either}? {remedy}")
