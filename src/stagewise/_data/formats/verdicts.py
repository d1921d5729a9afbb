"""Leave out the rows whose answer the table itself calls wrong, as preference data does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from stagewise._data.formats.chats import HOLDERS
from stagewise._data.formats.columns import Columns, named, plain_name
from stagewise._data.formats.records import Table
from stagewise._errors import InputError
from stagewise._phrasing import quote

_KTO_TAG = "kto_tag"
_LABEL = "label"
# All but the first may also judge a model's reply, or give the row's class.
_VERDICTS = (_KTO_TAG, _LABEL, "is_correct", "correct")
_RIGHT = frozenset(["true", "1", "1.0", "yes", "correct", "right", "good", "desirable", "chosen", "accepted"])
_WRONG = frozenset(["false", "0", "0.0", "-1", "no", "incorrect", "wrong", "bad", "undesirable", "rejected"])
_BLANK = frozenset(["", "none", "nan"])


def without_wrong_answers(table: Table, headers: Iterable[tuple[str, ...]], columns: Columns) -> Table:
    """Drop each record that KTO's layouts mark as wrong. A column that only may mean so is refused."""
    judging = {header: _judging_columns(header, columns) for header in headers}
    if not any(judging.values()):
        return table
    # By a column's plain name, its value in each record that has one.
    verdicts: dict[str, dict[int, str]] = defaultdict(dict)
    for index, (_, record) in enumerate(table):
        for column in judging[tuple(record)]:
            value = str(record[column]).strip().casefold()
            if value not in _BLANK:
                verdicts[plain_name(column)][index] = value

    dropped: set[int] = set()
    obeyed: list[str] = []
    for name, values in verdicts.items():
        wrong = _wrong_records(table, name, values, columns)
        if wrong:
            dropped.update(wrong)
            obeyed.append(name)
            table.notes.append(f"Rows whose {name!r} calls the answer wrong, which are left out: {len(wrong):,}.")
    if len(dropped) == len(table.records):
        raise InputError(f"{columns.source} holds no facts, since every answer in it is labelled wrong.")

    kept = []
    for index, (row, record) in enumerate(table):
        if index not in dropped:
            spent = named(judging[tuple(record)], obeyed)
            kept.append((row, {column: cell for column, cell in record.items() if column not in spent}))
    return Table(kept, table.notes)


def _judging_columns(header: tuple[str, ...], columns: Columns) -> list[str]:
    """List the columns that may judge the answer. A table with no answers or replies has none."""
    if not (named(header, HOLDERS) or columns.is_header(header)):
        return []
    with_a_role = {column for role in columns.names for column in columns.matches(role, header)}
    return [column for column in named(header, _VERDICTS) if column not in with_a_role]


def _wrong_records(table: Table, name: str, values: dict[int, str], columns: Columns) -> list[int]:
    """List the records whose answer one column calls wrong."""
    wrong = [index for index, value in values.items() if value in _WRONG]
    neither = [index for index, value in values.items() if value not in _RIGHT and value not in _WRONG]
    if neither and name != _LABEL:
        row, _ = table.records[neither[0]]
        raise InputError(
            f"{columns.source}, row {row}: {name!r} is {quote(values[neither[0]])}. Write true or false if it says "
            "whether the answer is right. If it holds the right answer, make it the only answer column."
        )
    if name == _KTO_TAG:
        return wrong

    is_a_class = bool(neither) and set(values.values()).isdisjoint(("false", "incorrect", "wrong"))
    if is_a_class or not wrong:
        return []
    row, record = table.records[wrong[0]]
    if name == _LABEL and set(values.values()) <= {"true", "false"} and _is_kto(record, columns):
        return wrong
    raise InputError(
        f"{columns.source}, row {row}: {name!r} is {quote(values[wrong[0]])}. Does that mean that the row's answer is "
        f"wrong? If so, rename the column {_KTO_TAG!r}, and such rows are left out. If not, remove the column."
    )


def _is_kto(record: Mapping[str, Any], columns: Columns) -> bool:
    """Tell whether what is read as the record's answer is a completion, or the reply in a chat."""
    answer_columns = columns.matches("answer", tuple(record))
    return all(plain_name(column) == "completion" for column in answer_columns)
