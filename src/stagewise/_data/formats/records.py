"""A table between its file and its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from stagewise._errors import InputError

# A row's number, and its record: usually a mapping from columns to cells, but JSON may hold any value.
NumberedRecord = tuple[int, Any]
# A record's columns, in order. The records of one JSON file may have different ones.
Header = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Records with their row numbers, and the notes that each step of reading adds for the user."""

    records: list[NumberedRecord]
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[NumberedRecord]:
        return iter(self.records)


def too_many_rows_error(source: str, max_rows: int) -> InputError:
    """Return the error for a table with more rows than the limit."""
    return InputError(f"{source} is over the limit of {max_rows:,} rows. Use a part of it.")
