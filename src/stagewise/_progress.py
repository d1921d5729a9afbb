"""A progress bar on standard error. Where that is not a terminal, each new status is one plain line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

Advance = Callable[[float], None]  # hears the share of the work that is done


def unheard(share: float) -> None:
    pass


class _WithStatus(Progress):
    """The status goes under the bar, where a narrow terminal wraps it and cuts nothing off."""

    def get_renderables(self) -> Iterator[RenderableType]:
        yield from super().get_renderables()
        yield from (Text(status) for task in self.tasks if (status := task.fields["status"]))


class Bar:
    def __init__(self, progress: Progress, title: str, total: float, shown: bool) -> None:
        self._progress, self._shown = progress, shown
        self._task = progress.add_task(title, total=total, status="")

    def reach(self, completed: float) -> None:
        self._progress.update(self._task, completed=completed)

    def status(self, text: str, log: bool = True) -> None:
        self._progress.update(self._task, status=text)
        if log and self._shown and self._progress.disable:
            self._progress.console.print(text, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str, total: float, shown: bool) -> Iterator[Bar]:
    console = Console(stderr=True)
    progress = _WithStatus(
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
