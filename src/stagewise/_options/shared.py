"""Options that belong to no one component."""

from typing import Annotated, ClassVar

from stagewise._options.base import PYTHON_ONLY, Options, PathOption


class ProgressOption(Options):
    """Whether work shows its progress. The command line always does."""

    progress: Annotated[bool, PYTHON_ONLY] = False
    """Show a progress bar on standard error."""


class NewRunFolder(ProgressOption):
    """Where a run is written."""

    decides_result: ClassVar[bool] = False

    out: PathOption | None = None
    """The run folder. By default, a new one in runs/."""
