"""Where a fact lies in its text."""

from typing import NamedTuple


class Span(NamedTuple):
    """Where a fact lies in its text. Its `slot` names the words around it, from which a missing `kind` is inferred."""

    start: int
    end: int
    slot: str
    kind: str = ""

    def text_in(self, text: str) -> str:
        """Return the part of the text that it covers."""
        return text[self.start : self.end]

    def overlaps(self, other: "Span") -> bool:
        """Tell whether the two spans share a character."""
        return self.start < other.end and other.start < self.end
