"""Replace an answer that names one of its row's choices with that choice's text."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import regex

from stagewise._data.formats.cell_lists import decode_cell
from stagewise._data.formats.cell_texts import as_text
from stagewise._data.formats.columns import CHOICE_LISTS, REPLIES, Columns, choice_columns, columns_named, plain_name
from stagewise._data.formats.records import Table
from stagewise._errors import InputError
from stagewise._phrasing import quote

_LETTER = regex.compile(r"[A-Za-z]")
_NUMBER = regex.compile(r"[0-9]{1,3}(?:\.0)?")
_BY_TEXT = "by its text"


class _Question(NamedTuple):
    """A record whose answer may stand for one of its choices."""

    position: int  # among the table's records
    row: int
    answer_column: str
    answer: str
    choices: list[str]
    labels: list[str]  # in upper case, if the record gives any


class _RawChoices(NamedTuple):
    """A record's choices as it has them, which may be no list, and their labels if it gives any."""

    choices: Any
    labels: list[Any]


def _choice_at(question: _Question, position: int) -> str | None:
    if 0 <= position < len(question.choices):
        return question.choices[position]
    return None


def _choice_by_text(question: _Question) -> str | None:
    if question.answer in question.choices:
        return question.answer
    for choice in question.choices:
        if choice.casefold() == question.answer.casefold():
            return choice
    return None


def _choice_by_label(question: _Question) -> str | None:
    label = question.answer.upper()
    if label not in question.labels:
        return None
    return _choice_at(question, question.labels.index(label))


def _choice_by_letter(question: _Question) -> str | None:
    if question.labels or not _LETTER.fullmatch(question.answer):
        return None
    return _choice_at(question, ord(question.answer.upper()) - ord("A"))


def _choice_by_number(question: _Question, first_number: int) -> str | None:
    if question.labels or not _NUMBER.fullmatch(question.answer):
        return None
    return _choice_at(question, int(float(question.answer)) - first_number)


# A reading returns the choice that an answer names, or None if it does not fit. Messages show the readings' names.
_READINGS: dict[str, Callable[[_Question], str | None]] = {
    _BY_TEXT: _choice_by_text,
    "by its label": _choice_by_label,
    "by its letter": _choice_by_letter,
    "counted from 0": partial(_choice_by_number, first_number=0),
    "counted from 1": partial(_choice_by_number, first_number=1),
}


def with_choices(table: Table, columns: Columns) -> Table:
    """Read the answers in the one way that fits every row, and refuse if there is none or more than one."""
    questions = []
    for position, (row, record) in enumerate(table):
        question = _read_question(position, row, record, columns)
        if question is not None:
            questions.append(question)
    if not questions:
        return table
    reading = _only_reading(questions, columns.source)
    if reading != _BY_TEXT:
        table.notes.append(f"Answers that name a choice, {reading}, which are read as its text: {len(questions):,}.")

    records = list(table.records)
    for question in questions:
        row, record = records[question.position]
        choice = _READINGS[reading](question)
        records[question.position] = (row, _with_answer(record, question.answer_column, choice, columns))
    return Table(records, table.notes)


def _with_answer(record: Mapping[str, Any], answer_column: str, answer: str | None, columns: Columns) -> dict[str, Any]:
    """Return the record with this answer, and without its choices."""
    header = tuple(record)
    columns_of_choices = {*columns_named(header, CHOICE_LISTS), *choice_columns(header)}
    new_record = {column: cell for column, cell in record.items() if column not in columns_of_choices}
    if columns.matches("answer", list(new_record)):
        new_record[answer_column] = answer
    else:
        # A column such as `label` is the answer only beside choices.
        del new_record[answer_column]
        new_record["answer"] = answer
    return new_record


def _read_question(position: int, row: int, record: Mapping[str, Any], columns: Columns) -> _Question | None:
    """Return the record as a question, or None unless its answer may stand for a choice."""
    header = tuple(record)
    answer_column = columns.column_of("answer", header, row)
    if answer_column is None or plain_name(answer_column) in REPLIES:
        return None
    if not isinstance(record[answer_column], str | int | float):
        return None
    answer = as_text(record[answer_column]).strip()
    raw_choices, raw_labels = _read_choices(record)
    choices = _choice_texts(raw_choices, answer, f"{columns.source}, row {row}")
    if not choices:
        return None
    prompt_column = columns.column_of("prompt", header, row) or ""
    if _asks_for_label(record.get(prompt_column), choices, answer):
        return None
    labels = [as_text(label).strip().upper() for label in raw_labels]
    return _Question(position, row, answer_column, answer, choices, labels)


def _choice_texts(choices: Any, answer: str, where: str) -> list[str]:
    """Return the choices as texts, or an empty list if there is no answer or nothing to choose between."""
    if isinstance(choices, str) and len(answer) == 1:
        raise InputError(
            f"{where}: the answer {answer!r} seems to name one of the choices {quote(choices)}, "
            'which are no list. Write them as ["Lima", "Oslo"], or remove their column if the answer is meant as it is.'
        )
    if not answer or not isinstance(choices, list | tuple) or len(choices) < 2:
        return []
    if not all(isinstance(choice, str | int | float) for choice in choices):
        raise InputError(f'{where}: the choices must be texts, as in ["Lima", "Oslo"].')
    return [as_text(choice).strip() for choice in choices]


def _asks_for_label(prompt: Any, choices: list[str], answer: str) -> bool:
    """Return whether a prompt lists the choices and also has the answer, which is then the label to say."""
    if not isinstance(prompt, str) or not all(choice in prompt for choice in choices):
        return False
    answer_as_word = rf"(?i)(?<!\w){regex.escape(answer)}(?!\w)"
    return regex.search(answer_as_word, prompt) is not None


def _read_choices(record: Mapping[str, Any]) -> _RawChoices:
    """Read a record's choices from the column that lists them, or else from a column for each."""
    for column in columns_named(tuple(record), CHOICE_LISTS):
        choices = decode_cell(record[column])
        if isinstance(choices, Mapping):
            return _choices_in_object(choices)
        if choices:
            return _RawChoices(choices, [])
    return _choices_in_columns(record)


def _choices_in_object(cell: Mapping[str, Any]) -> _RawChoices:
    """Read `{"text": [...], "label": [...]}`, or an object that gives each label its choice."""
    if "text" in cell:
        return _RawChoices(cell["text"], list(cell.get("label") or []))
    choices_by_label = {label: choice for label, choice in cell.items() if choice is not None}
    return _RawChoices(list(choices_by_label.values()), list(choices_by_label))


def _choices_in_columns(record: Mapping[str, Any]) -> _RawChoices:
    """Read the choices in columns such as `A` and `B`, in the order of their labels."""
    labels_by_column = choice_columns(tuple(record))
    cells_by_label = {label: record[column] for column, label in labels_by_column.items()}
    filled_labels = [label for label in sorted(cells_by_label) if cells_by_label[label] not in (None, "")]
    choices = [cells_by_label[label] for label in filled_labels]
    # Digits are no labels: beside option1 and option2, some data sets count their answers from 0.
    letters = [label for label in filled_labels if label.isalpha()]
    return _RawChoices(choices, letters)


def _only_reading(questions: list[_Question], source: str) -> str:
    """Return the name of a reading that fits every question. All readings that fit must pick the same choices."""
    picks_by_reading = {name: list(map(reading, questions)) for name, reading in _READINGS.items()}
    fitting_readings = [name for name, picks in picks_by_reading.items() if None not in picks]
    if not fitting_readings:
        raise _no_reading_error(questions, picks_by_reading, source)
    for position, question in enumerate(questions):
        meanings = {name: picks_by_reading[name][position] or "" for name in fitting_readings}
        if len(set(meanings.values())) > 1:
            raise _ambiguity_error(question, meanings, source)
    return fitting_readings[0]


def _no_reading_error(
    questions: list[_Question], picks_by_reading: dict[str, list[str | None]], source: str
) -> InputError:
    """Return the error that names the first misfit of the reading that fits most questions."""
    closest_reading = min(picks_by_reading, key=lambda name: picks_by_reading[name].count(None))
    misfit = questions[picks_by_reading[closest_reading].index(None)]
    return InputError(
        f"{source}, row {misfit.row}: the answer {quote(misfit.answer)} names none of its {len(misfit.choices)} "
        f"choices, {closest_reading}. Correct it, or remove the choices if each answer is what the model should say."
    )


def _ambiguity_error(question: _Question, meanings: dict[str, str], source: str) -> InputError:
    """Return the error for an answer that names different choices under different readings."""
    alternatives = ", or ".join(f"{quote(choice)} ({reading})" for reading, choice in meanings.items())
    remedy = "Write each answer as its letter, as in 'B'."
    if question.labels or _LETTER.fullmatch(question.answer):
        remedy = "Write each answer as its text, and remove the choices."
    elif _BY_TEXT in meanings:
        remedy = f"Each answer could be a choice's text or its number. {remedy}"
    return InputError(
        f"{source}, row {question.row}: does the answer {question.answer!r} mean {alternatives}? {remedy}"
    )
