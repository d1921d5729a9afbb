"""Find the table in a workbook, and read its records."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from openpyxl.utils import get_column_letter

from stagewise._data.formats.columns import HEADER_WITHIN, Columns, HeaderLikeness
from stagewise._data.formats.records import NumberedRecord
from stagewise._data.formats.spreadsheet import unescape_formula
from stagewise._data.formats.workbooks import Sheet, Unreadable, read_sheets
from stagewise._data.notes import LeftOutNote
from stagewise._errors import InputError
from stagewise._phrasing import quote_first_few


def workbook_records(path: Path, columns: Columns, notes: list[str]) -> Iterator[NumberedRecord]:
    """Return the records of the one visible sheet that has the columns. Add a note that names every other sheet."""
    sheets = read_sheets(path)
    visible_sheets = [sheet for sheet in sheets if not sheet.hidden]
    if not visible_sheets:
        raise columns.empty_table_error()
    sheet = _sheet_with_table(visible_sheets, columns)
    other_names = [other.name for other in sheets if other is not sheet]
    if other_names:
        note = LeftOutNote(
            f"Sheets other than {sheet.name!r}, which are left out: {quote_first_few(other_names, len(other_names))}. "
            f"Move any rows that should count into {sheet.name!r}."
        )
        notes.append(note)
    return _sheet_records(sheet, columns)


def _header_likeness_by_row(sheet: Sheet, columns: Columns) -> dict[int, HeaderLikeness]:
    """Return how much each row at the top of a sheet looks like the header."""
    top_rows = islice(sheet.rows.items(), HEADER_WITHIN)
    return {number: columns.header_likeness(list(cells.values())) for number, cells in top_rows}


def _sheet_with_table(sheets: list[Sheet], columns: Columns) -> Sheet:
    """Return the sheet with the likeliest header. Refuse a workbook in which several have the required columns."""

    def best_likeness(sheet: Sheet) -> HeaderLikeness:
        return max(_header_likeness_by_row(sheet, columns).values())

    names_with_columns = [sheet.name for sheet in sheets if best_likeness(sheet).has_all_required]
    if len(names_with_columns) > 1:
        raise InputError(
            f"{columns.source} has several sheets of facts: {quote_first_few(names_with_columns)}. "
            "Put them in one sheet, with 'test' in a 'split' column for any rows that are held out."
        )
    return max(sheets, key=best_likeness)


def _sheet_records(sheet: Sheet, columns: Columns) -> Iterator[NumberedRecord]:
    """Yield the records below a sheet's header, but for repeats of it. Refuse an unreadable cell that is used."""
    likeness_by_row = _header_likeness_by_row(sheet, columns)
    header_row = max(likeness_by_row, key=lambda number: likeness_by_row[number])
    header_cells = sheet.rows[header_row]
    names_by_column = {column: name.strip() for column, name in header_cells.items()}
    used_names = columns.check_header(list(names_by_column.values()), header_row)
    for number, cells in sheet.rows_below(header_row, names_by_column).items():
        if cells == header_cells:
            continue
        for column, text in cells.items():
            if isinstance(text, Unreadable) and names_by_column[column] in used_names:
                address = f"{get_column_letter(column)}{number}"
                raise InputError(f"{columns.source}, sheet {sheet.name!r}: the cell {address} {text}")
        yield number, {names_by_column[column]: unescape_formula(text) for column, text in cells.items()}
