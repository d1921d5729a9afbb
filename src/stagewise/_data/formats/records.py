"""A table between its file and its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Numbered = tuple[int, Any]


@dataclass(frozen=True)
class Table:
    """Records with their row numbers, and the notes that each step of reading adds for the user."""

    records: list[Numbered]
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Numbered]:
        return iter(self.records)
