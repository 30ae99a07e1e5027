"""The interface between the pipeline and the hosts that run its jobs, and the local implementation."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from nlpbench.console.progress import ProgressReporter
from nlpbench.host.errors import CellError
from nlpbench.host.locks import lock_machine
from nlpbench.runner.cell import Cell
from nlpbench.runner.jobs import Job


@dataclass(frozen=True, kw_only=True)
class Submission[Result]:
    """A job, bound to its cell and to the callbacks that stay in this process."""

    job: Job[Result]
    cell: Cell
    on_result: Callable[[Result], None]
    on_success: Callable[[], None]
    """Called after the last result, once the job's processes have exited."""
    on_error: Callable[[CellError], None]
    """Also receives a `CellError` that the other callbacks raise."""
    is_needed: Callable[[], bool]
    """False once the cell has finished, so that its remaining jobs are dropped."""
    title: str | None = None
    """Set for a job that is long enough for a progress bar of its own."""


class Executor(Protocol):
    is_parallel: bool
    """If true, the pipeline submits all corpora at once, and splits a quality pass into shards."""

    def reserve_hosts(self, cells: Sequence[Cell]) -> AbstractContextManager[None]:
        """Acquire the locks and files that the jobs of `cells` need. Call `run_jobs` inside the context."""

    def run_jobs(self, submissions: Sequence[Submission[Any]], title: str) -> None:
        """Start `submissions` in order, and wait for all to finish. `title` labels the progress bar."""


class LocalExecutor:
    """Runs one job at a time on this machine."""

    is_parallel = False

    def __init__(self, reporter: ProgressReporter) -> None:
        self._reporter = reporter

    def reserve_hosts(self, cells: Sequence[Cell]) -> AbstractContextManager[None]:
        return lock_machine(self._reporter)

    def run_jobs(self, submissions: Sequence[Submission[Any]], title: str) -> None:
        has_titles = all(submission.title for submission in submissions)
        with self._reporter.track_progress(None if has_titles else title) as report_progress:
            for index, submission in enumerate(submissions):
                report_progress(index, len(submissions))
                if submission.is_needed():
                    self._run_job(submission)

    def _run_job(self, submission: Submission[Any]) -> None:
        try:
            with self._reporter.track_progress(submission.title) as report_progress:
                submission.job.execute(
                    submission.cell, on_result=submission.on_result, on_progress=report_progress
                )
            submission.on_success()
        except CellError as error:
            submission.on_error(error)
