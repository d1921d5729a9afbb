"""A progress bar on standard error. Where that is not a terminal, each new status is one plain line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

Advance = Callable[[float], None]  # is called with the share of the work that is done


def ignore_progress(share: float) -> None:
    """Ignore progress. This is the `Advance` for a caller that shows none."""


def say_status(text: str) -> None:
    """Print a line on standard error, which stays when the bars are gone."""
    Console(stderr=True).print(text, markup=False, highlight=False, soft_wrap=True)


class _ProgressWithStatus(Progress):
    """A progress display with the status under the bar, where a narrow terminal wraps it and cuts nothing off."""

    def get_renderables(self) -> Iterator[RenderableType]:
        yield from super().get_renderables()
        for task in self.tasks:
            status = task.fields["status"]
            if status:
                yield Text(status)


class Bar:
    """One progress bar, with a line of status under it."""

    def __init__(self, progress: Progress, title: str, total: float, shown: bool) -> None:
        self._progress = progress
        self._shown = shown
        self._task = progress.add_task(title, total=total, status="")

    def reach(self, completed: float) -> None:
        """Move the bar to this much of its total."""
        self._progress.update(self._task, completed=completed)

    def status(self, text: str, log: bool = True) -> None:
        """Show the text under the bar. Where there is no terminal, print it as a line, unless `log` is off."""
        self._progress.update(self._task, status=text)
        prints_plain_lines = self._shown and self._progress.disable
        if log and prints_plain_lines:
            self._progress.console.print(text, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str, total: float, shown: bool) -> Iterator[Bar]:
    """Yield a bar that is cleared away at the end. Unless it is `shown`, it writes nothing."""
    console = Console(stderr=True)
    progress = _ProgressWithStatus(
        TextColumn("{task.description}"),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TimeRemainingColumn(compact=True),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and console.is_terminal),
    )
    with progress:
        yield Bar(progress, title, total, shown)
