"""The progress bar on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int | None], Callable[[int], None]]]:
    """Gives a function that starts a stage in place of the last, and returns the function that advances it."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as progress:

        def start(description: str, total: int | None) -> Callable[[int], None]:
            for finished in progress.task_ids:
                progress.remove_task(finished)
            task = progress.add_task(description, total=total)
            return lambda amount: progress.advance(task, amount)

        yield start
