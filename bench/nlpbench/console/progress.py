"""Reports progress on standard error: progress bars in a terminal, and plain lines otherwise."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from nlpbench.console.output import create_plain_console, print_text, remove_control_characters

ProgressCallback = Callable[[int, int], None]
"""Takes the completed count and the total count."""


def ignore_progress(completed_count: int, total_count: int) -> None:
    pass


class ProgressReporter:
    def __init__(self, quiet: bool) -> None:
        self._console = create_plain_console(stderr=True, quiet=quiet)

    def print_message(self, message: str) -> None:
        print_text(self._console, message)

    @contextmanager
    def track_progress(self, title: str | None) -> Iterator[ProgressCallback]:
        """Yield the callback that updates a progress bar. If `title` is None, nothing is shown."""
        if title is None:
            yield ignore_progress
            return
        if not self._console.is_terminal:
            self.print_message(title)
            yield ignore_progress
            return
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        # auto_refresh is off, because its thread would compete for the CPU with the timed worker.
        with Progress(
            *columns, console=self._console, auto_refresh=False, speed_estimate_period=600
        ) as progress:
            task = progress.add_task(remove_control_characters(title), total=None)
            yield lambda completed, total: progress.update(
                task, completed=completed, total=total or None, refresh=True
            )
            progress.update(task, completed=1, total=1)
