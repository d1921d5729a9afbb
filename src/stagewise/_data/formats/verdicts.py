"""Leave out the rows whose answer the table itself calls wrong, as preference data does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from stagewise._data.formats.chats import CONVERSATION_COLUMNS
from stagewise._data.formats.columns import Columns, columns_named, plain_name
from stagewise._data.formats.records import Header, Table
from stagewise._data.notes import LeftOutNote
from stagewise._errors import InputError
from stagewise._phrasing import quote

_KTO_TAG = "kto_tag"
_LABEL = "label"
# All but the first may also judge a model's reply, or give the row's class.
_VERDICT_COLUMNS = (_KTO_TAG, _LABEL, "is_correct", "correct")
_RIGHT = frozenset(["true", "1", "1.0", "yes", "correct", "right", "good", "desirable", "chosen", "accepted"])
_WRONG = frozenset(["false", "0", "0.0", "-1", "no", "incorrect", "wrong", "bad", "undesirable", "rejected"])
# These are verdicts even among the names of classes, which "0" or "no" are not.
_CLEARLY_WRONG = frozenset(["false", "incorrect", "wrong"])
_BLANK = frozenset(["", "none", "nan"])

# One column's value in each record that has one, by the record's index in its table.
_Verdicts = dict[int, str]


def without_wrong_answers(table: Table, headers: Iterable[Header], columns: Columns) -> Table:
    """Drop each record that KTO's layouts mark as wrong. A column that only may mean so is refused."""
    verdict_columns = {header: _verdict_columns(header, columns) for header in headers}
    if not any(verdict_columns.values()):
        return table

    wrong_indices: set[int] = set()
    obeyed_names: list[str] = []
    for name, verdicts in _read_verdicts(table, verdict_columns).items():
        indices = _wrong_records(table, name, verdicts, columns)
        if indices:
            wrong_indices.update(indices)
            obeyed_names.append(name)
            table.notes.append(
                LeftOutNote(f"Rows whose {name!r} calls the answer wrong, which are left out: {len(indices):,}.")
            )
    if len(wrong_indices) == len(table.records):
        raise InputError(f"{columns.source} holds no facts, since every answer in it is labelled wrong.")

    kept_records = []
    for index, (row, record) in enumerate(table):
        if index in wrong_indices:
            continue
        # A column that has been obeyed is removed, so that it is not reported as unused.
        obeyed_columns = columns_named(verdict_columns[tuple(record)], obeyed_names)
        kept_cells = {column: cell for column, cell in record.items() if column not in obeyed_columns}
        kept_records.append((row, kept_cells))
    return Table(kept_records, table.notes)


def _verdict_columns(header: Header, columns: Columns) -> list[str]:
    """List the columns that may judge the answer. A table with no answers or replies has none."""
    if not columns_named(header, CONVERSATION_COLUMNS) and not columns.is_header(header):
        return []
    columns_with_a_role = {column for role in columns.names for column in columns.matches(role, header)}
    return [column for column in columns_named(header, _VERDICT_COLUMNS) if column not in columns_with_a_role]


def _read_verdicts(table: Table, verdict_columns: Mapping[Header, list[str]]) -> dict[str, _Verdicts]:
    """Return the values of each column that may judge the answer, by its plain name."""
    verdicts_by_name: dict[str, _Verdicts] = defaultdict(dict)
    for index, (_, record) in enumerate(table):
        for column in verdict_columns[tuple(record)]:
            verdict = str(record[column]).strip().casefold()
            if verdict not in _BLANK:
                verdicts_by_name[plain_name(column)][index] = verdict
    return verdicts_by_name


def _wrong_records(table: Table, name: str, verdicts: _Verdicts, columns: Columns) -> list[int]:
    """List the indices of the records whose answer one column calls wrong. Refuse a column that is unclear."""
    wrong_indices = [index for index, verdict in verdicts.items() if verdict in _WRONG]
    unclear_indices = [index for index, verdict in verdicts.items() if verdict not in _RIGHT and verdict not in _WRONG]
    if unclear_indices and name != _LABEL:
        row, _ = table.records[unclear_indices[0]]
        verdict = verdicts[unclear_indices[0]]
        raise InputError(
            f"{columns.source}, row {row}: {name!r} is {quote(verdict)}. Write true or false if it says "
            "whether the answer is right. If it holds the right answer, make it the only answer column."
        )
    if name == _KTO_TAG:
        return wrong_indices

    distinct_verdicts = set(verdicts.values())
    holds_classes = bool(unclear_indices) and distinct_verdicts.isdisjoint(_CLEARLY_WRONG)
    if holds_classes or not wrong_indices:
        return []
    row, record = table.records[wrong_indices[0]]
    if name == _LABEL and distinct_verdicts <= {"true", "false"} and _is_kto(record, columns):
        return wrong_indices
    verdict = verdicts[wrong_indices[0]]
    raise InputError(
        f"{columns.source}, row {row}: {name!r} is {quote(verdict)}. Does that mean that the row's answer is "
        f"wrong? If so, rename the column {_KTO_TAG!r}, and such rows are left out. If not, remove the column."
    )


def _is_kto(record: Mapping[str, Any], columns: Columns) -> bool:
    """Tell whether what is read as the record's answer is a completion, or the reply in a chat."""
    answer_columns = columns.matches("answer", tuple(record))
    return all(plain_name(column) == "completion" for column in answer_columns)
