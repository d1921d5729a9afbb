"""A result that shows itself in a notebook."""

from dataclasses import dataclass, field
from typing import Protocol


class Display(Protocol):
    """What a report's first screen shows. The report makes it, after the analysis has made the result."""

    def html(self) -> str:
        """Return it as a piece of HTML that needs no script."""


@dataclass(frozen=True)
class Displayed:
    """A result that can be seen at a glance. The field is not public, and is not printed with --json."""

    glance: Display | None = field(default=None, repr=False, compare=False, kw_only=True)

    def _repr_html_(self) -> str | None:
        """Return what Jupyter shows."""
        return self.glance.html() if self.glance else None
