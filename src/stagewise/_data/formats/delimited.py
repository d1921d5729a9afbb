"""Read CSV, TSV and other delimited text, whose header and separator are found from the text itself."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from stagewise._data.formats.columns import HEADER_WITHIN, Columns, HeaderLikeness
from stagewise._data.formats.records import NumberedRecord, too_many_rows_error
from stagewise._data.formats.spreadsheet import could_be_several_rows, unescape_formula
from stagewise._errors import InputError

_SEPARATORS = ",;\t|"
# Only this much of a line is searched for the names of columns.
_MOST_HEADER_CHARACTERS = 10_000


class _HeaderLine(NamedTuple):
    """A line that may be a table's header, if it is split at this separator."""

    number: int  # counted from 1
    text: str
    separator: str


def is_header_line(line: str, columns: Columns) -> bool:
    """Return whether a line names a table's required columns, with any separator."""
    return any(columns.is_header(_split_line(line, separator)) for separator in _SEPARATORS)


def delimited_records(text: str, columns: Columns, max_rows: int) -> Iterator[NumberedRecord]:
    """Yield the records below a table's header, but for blank rows and repeats of the header."""
    header_line = _find_header(text, columns)
    _check_row_count(text, header_line, max_rows, columns.source)
    rows = _numbered_rows(text, header_line, columns.source)
    header_row, header_cells = next(rows)
    header = [name.strip() for name in header_cells]
    columns.check_header(header, header_row)

    position_by_name = {name: position for position, name in enumerate(header) if name}
    width_check = _WidthCheck(header, header_line.separator, columns.source)
    # A program that quotes even the header leaves no stray quotes.
    may_have_stray_quotes = header_line.separator == "\t" and not header_line.text.startswith('"')
    for row, cells in rows:
        if not "".join(cells).strip() or cells == header:
            continue
        if may_have_stray_quotes and could_be_several_rows(cells):
            raise InputError(
                f"{columns.source}, row {row}: a double quote joins several lines that each look like a row. If it "
                'is part of the text, write the cell as in """Imagine"" was sung by". If they are one row, put '
                "double quotes around the header's names too."
            )
        width_check.check(row, cells)
        if len(cells) < len(header):
            cells.extend([""] * (len(header) - len(cells)))
        yield row, {name: unescape_formula(cells[position]) for name, position in position_by_name.items()}


class _WidthCheck:
    """A check that no row has more cells than the header, which is the sign of a separator that lacks its quotes.

    A stray separator can also push a cell into a last column that is usually empty, and leave only an empty cell
    over. Closing every row with a separator is harmless, so such a row is refused only beside one of regular length.
    """

    def __init__(self, header: list[str], separator: str, source: str) -> None:
        self._header_length = len(header)
        # The width ends at the last column that has a name.
        self._width = max(position for position, name in enumerate(header, start=1) if name)
        self._separator = separator
        self._source = source
        self._has_regular_row = False
        self._first_overlong_row: int | None = None

    def check(self, row: int, cells: list[str]) -> None:
        """Take in the next row, and refuse the table if it shows that this row or an earlier one is too wide."""
        if len(cells) <= self._header_length:
            self._has_regular_row = True
        elif self._first_overlong_row is None and self._fills_optional_last_column(cells):
            self._first_overlong_row = row
        if self._has_regular_row and self._first_overlong_row is not None:
            raise self._too_wide_error(self._first_overlong_row)
        if len(cells) > self._width and "".join(cells[self._width :]).strip():
            raise self._too_wide_error(row)

    def _fills_optional_last_column(self, cells: list[str]) -> bool:
        """Return whether the last named column has text. In a table of two columns, it is never optional."""
        return self._width > 2 and bool(cells[self._width - 1].strip())

    def _too_wide_error(self, row: int) -> InputError:
        return InputError(
            f"{self._source}, row {row}: more cells than the header's {self._width}. "
            f"Put double quotes around any cell that contains {self._separator!r}."
        )


def _split_line(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[:_MOST_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
    return next(reader, [])


def _find_header(text: str, columns: Columns) -> _HeaderLine:
    """Return the header's line and separator: the first place where the required columns are named.

    A line inside a quoted cell may name columns too, and gives way to any other line that can be a header.
    """
    top_lines = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    ranks: dict[_HeaderLine, tuple[bool, HeaderLikeness]] = {}
    quotes_above = 0
    for number, line in enumerate(top_lines, start=1):
        if not line.strip():
            continue
        is_in_a_cell = quotes_above % 2 == 1
        for separator in _SEPARATORS:
            likeness = columns.header_likeness(_split_line(line, separator))
            can_be_header = likeness.is_readable and not is_in_a_cell
            ranks[_HeaderLine(number, line, separator)] = (can_be_header, likeness)
        quotes_above += line.count('"')
    if not ranks:
        raise columns.empty_table_error()
    return max(ranks, key=lambda header_line: ranks[header_line])


def _check_row_count(text: str, header_line: _HeaderLine, max_rows: int, source: str) -> None:
    """Refuse a table with too many rows before it is read, since counting alone is many times faster."""
    if text.count("\n") <= max_rows:
        return
    lines_below_header = islice(io.StringIO(text), header_line.number, None)
    rows = csv.reader(lines_below_header, delimiter=header_line.separator)
    try:
        filled_rows = sum(map(any, rows))
    except csv.Error as error:
        raise _malformed_row_error(error, f"{source}, row {header_line.number}") from None
    if filled_rows > max_rows:
        raise too_many_rows_error(source, max_rows)


def _numbered_rows(text: str, header_line: _HeaderLine, source: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each row, starting with the header."""
    lines = islice(io.StringIO(text), header_line.number - 1, None)
    row = header_line.number
    try:
        for cells in csv.reader(lines, delimiter=header_line.separator, skipinitialspace=True, strict=True):
            yield row, cells
            row += 1
    except csv.Error as error:
        raise _malformed_row_error(error, f"{source}, row {row}") from None


def _malformed_row_error(error: csv.Error, where: str) -> InputError:
    # The csv module has one type for all its errors, so only the wording tells them apart.
    if "field limit" in str(error):
        return InputError(f"{where}: {error}. Close any open quote, or shorten the cell.")
    return InputError(
        f"{where}: {error}. A cell that starts with a double quote must end "
        'with one, and quotes inside it are doubled: """Imagine"" was sung by".'
    )
