"""The progress bar on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

from csdtools.base.runtime import Advance


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int | None], Advance]]:
    """Give a function that shows a new stage in place of the last, as `Runtime` needs it."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as progress:

        def start(description: str, total: int | None) -> Advance:
            for finished in progress.task_ids:
                progress.remove_task(finished)
            task = progress.add_task(description, total=total)
            return lambda amount: progress.advance(task, amount)

        yield start
