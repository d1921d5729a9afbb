"""Read the cells of an Excel workbook, as the text that a person sees in them."""

import io
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.styles.numbers import BUILTIN_FORMATS_MAX_SIZE
from openpyxl.utils.datetime import CALENDAR_MAC_1904, to_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from stagewise._data.formats.cell_formats import BUILT_IN, UnknownFormat, shown_number
from stagewise._data.formats.files import check_size, read_bytes
from stagewise._errors import InputError

# The types of a cell. The last is ours, and the others are openpyxl's.
_ERROR = "e"
_DATE = "d"
_NOT_COMPUTED = "not computed"


class Unreadable(str):
    """A cell with no text to rely on. It holds the sentences that say why, and what to do."""


@dataclass(frozen=True)
class Sheet:
    """A worksheet. `rows` has the cells that are not empty, by row and then by column. Both count from 1."""

    name: str
    hidden: bool
    rows: dict[int, dict[int, str]]
    merges: list[CellRange]

    def rows_below(self, header_row: int, columns: Collection[int]) -> dict[int, dict[int, str]]:
        """Return the rows under a header, in its columns. A cell that is merged over several rows belongs to each."""
        rows = {}
        for number, cells in self.rows.items():
            if number > header_row and not cells.keys().isdisjoint(columns):
                rows[number] = {column: cells.get(column, "") for column in columns}
        row_numbers = sorted(rows)
        for merge in self.merges:
            if merge.min_row <= header_row:
                continue
            merged_cells = self._cells_of_merge(merge, columns)
            first = bisect_left(row_numbers, merge.min_row)
            end = bisect_right(row_numbers, merge.max_row)
            for number in row_numbers[first:end]:
                rows[number].update(merged_cells)
        return rows

    def _cells_of_merge(self, merge: CellRange, columns: Collection[int]) -> dict[int, str]:
        """Return what each row of a merged range holds in these columns.

        Only the first column gets the text, or a banner across the table would be its own answer.
        """
        cells = {column: "" for column in columns if merge.min_col <= column <= merge.max_col}
        if merge.min_col in cells:
            top_row = self.rows.get(merge.min_row, {})
            cells[merge.min_col] = top_row.get(merge.min_col, "")
        return cells


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """A parser that streams a sheet's cells and merges.

    openpyxl's public readers either skip merges, or fill in every empty cell.
    """

    def parse_cell(self, element: Element) -> dict[str, Any]:
        """Parse a cell, and mark a formula that has no stored result."""
        cell = super().parse_cell(element)
        has_text_result = element.get("t") == "str"  # an empty text has no value either
        if cell["value"] is None and not has_text_result and element.find(FORMULA_TAG) is not None:
            cell.update(value="", data_type=_NOT_COMPUTED)
        return cell


def read_sheets(path: Path) -> list[Sheet]:
    """Return every sheet that has a cell with something in it."""
    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            unpacked_size = sum(part.file_size for part in archive.infolist())
        check_size(path, unpacked_size)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about features that saving would lose
            with closing(load_workbook(content, read_only=True, data_only=True, keep_links=False)) as book:
                sheets = [_read_sheet(worksheet) for worksheet in book.worksheets]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(
            f"{path} is not a readable Excel file ({error}). Save it again as .xlsx, without a password."
        ) from None
    return [sheet for sheet in sheets if sheet.rows]


def _read_sheet(worksheet: Any) -> Sheet:
    rows = {}
    with worksheet._get_source() as source:
        parser = _Parser(source, worksheet._shared_strings, data_only=True)
        for number, cells in parser.parse():
            texts = _texts_by_column(worksheet, cells)
            if texts:
                rows[number] = texts
    merges = list(parser.merged_cells.mergeCell) if parser.merged_cells else []
    hidden = worksheet.sheet_state != "visible"
    return Sheet(worksheet.title, hidden, rows, merges)


def _texts_by_column(worksheet: Any, cells: list[dict[str, Any]]) -> dict[int, str]:
    """Return the text of each cell in a parsed row that is not blank."""
    texts = {}
    for fields in cells:
        if fields["value"] is None:
            continue
        text = _shown_text(ReadOnlyCell(worksheet, **fields))
        if text.strip():
            texts[fields["column"]] = text
    return texts


def _shown_text(cell: ReadOnlyCell) -> str:
    """Return the text that Excel shows in a cell, or an `Unreadable` that says why there is none."""
    if cell.data_type == _NOT_COMPUTED:
        return Unreadable("holds a formula that was never computed. Open the file in Excel, and save it again.")
    if cell.data_type == _ERROR:
        return Unreadable(f"shows the error {cell.value}. Correct it, or delete the row.")
    if isinstance(cell.value, str):
        return unescape(cell.value)
    if isinstance(cell.value, bool):
        return str(cell.value).upper()

    workbook = cell.parent.parent
    date1904 = workbook.epoch == CALENDAR_MAC_1904
    number = to_excel(cell.value, workbook.epoch) if cell.data_type == _DATE else cell.value
    try:
        return shown_number(number, _format_code(cell), date1904)
    except (ValueError, ArithmeticError):
        return Unreadable("has a number format that is not known here. Type it as text, or save the sheet as CSV.")


def _format_code(cell: ReadOnlyCell) -> str:
    """Return the code of a cell's number format, whether the workbook defines it or it is built in."""
    format_id = cell.style_array.numFmtId
    if format_id >= BUILTIN_FORMATS_MAX_SIZE:
        return cell.number_format
    if format_id not in BUILT_IN:
        raise UnknownFormat(format_id)
    return BUILT_IN[format_id]
