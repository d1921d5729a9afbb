"""The options of `ask`."""

from pydantic import Field

from stagewise._grading.options import Judging
from stagewise._models.options import Placement, Precision
from stagewise._options.base import PathOption


class AskingRun(Precision, Placement, Judging):
    """The run whose model is asked, and how that is loaded."""

    run: PathOption = Field(kw_only=False)
    """The folder of a finished `teach` or `run`."""


class AskOptions(AskingRun):
    """The options of `ask`."""

    question: str | None = Field(default=None, kw_only=False)
    """What to ask. On the command line, leave it out to ask one question after another."""
