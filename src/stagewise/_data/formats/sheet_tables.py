"""Find the table in a workbook, and read its records."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from openpyxl.utils import get_column_letter

from stagewise._data.formats.columns import HEADER_WITHIN, Columns
from stagewise._data.formats.records import Numbered
from stagewise._data.formats.spreadsheet import unguard
from stagewise._data.formats.workbooks import Sheet, Unreadable, read_sheets
from stagewise._errors import InputError
from stagewise._phrasing import some


def workbook_records(path: Path, columns: Columns, notes: list[str]) -> Iterator[Numbered]:
    """The records of the one visible sheet that has the columns. A note names every other sheet."""
    sheets = read_sheets(path)
    visible = [sheet for sheet in sheets if not sheet.hidden]
    if not visible:
        raise columns.empty_table()
    sheet = _sheet_with_table(visible, columns)
    if others := [other.name for other in sheets if other is not sheet]:
        notes.append(
            f"Sheets other than {sheet.name!r}, which are left out: {some(others, len(others))}. "
            f"Move any rows that should count into {sheet.name!r}."
        )
    return _records(sheet, columns)


def _top_rows(sheet: Sheet) -> list[list[str]]:
    return [list(cells.values()) for cells in islice(sheet.rows.values(), HEADER_WITHIN)]


def _sheet_with_table(sheets: list[Sheet], columns: Columns) -> Sheet:
    with_columns = [sheet for sheet in sheets if any(map(columns.is_header, _top_rows(sheet)))]
    if len(with_columns) > 1:
        raise InputError(
            f"{columns.source} has several sheets of facts: {some([sheet.name for sheet in with_columns])}. "
            "Put them in one sheet, with 'test' in a 'split' column for any rows that are held out."
        )
    return max(sheets, key=lambda sheet: max(map(columns.header_likeness, _top_rows(sheet))))


def _records(sheet: Sheet, columns: Columns) -> Iterator[Numbered]:
    top = islice(sheet.rows, HEADER_WITHIN)
    header_row = max(top, key=lambda number: columns.header_likeness(list(sheet.rows[number].values())))
    header = {column: name.strip() for column, name in sheet.rows[header_row].items()}
    used = columns.used_in(list(header.values()), header_row)
    for number, cells in sheet.rows_below(header_row, header).items():
        if cells == sheet.rows[header_row]:
            continue
        for column, text in cells.items():
            if isinstance(text, Unreadable) and header[column] in used:
                place = f"{get_column_letter(column)}{number}"
                raise InputError(f"{columns.source}, sheet {sheet.name!r}: the cell {place} {text}")
        yield number, {header[column]: unguard(text) for column, text in cells.items()}
