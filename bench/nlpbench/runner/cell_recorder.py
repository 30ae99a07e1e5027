"""Turns the results of one cell into its record, as the pipeline delivers them."""

from typing import Protocol

from nlpbench.host.errors import CellError, CellFailedError, CellSkippedError
from nlpbench.records.schema import Record, Run, Timing
from nlpbench.runner.cell import Cell
from nlpbench.runner.jobs import TimingResult
from nlpbench.runner.pipeline import CellScores
from nlpbench.runner.quality_pass import CacheMode
from nlpbench.runner.recording import (
    add_timing,
    build_scored_record,
    build_skipped_record,
    find_changed_dependency,
)
from nlpbench.runner.timing.cache_probe import PERSISTENT_CACHE_REASON


class RecordSink(Protocol):
    def save_record(self, record: Record) -> None: ...

    def save_failure(self, cell: Cell, failure: CellFailedError, scored: Record | None = None) -> None: ...

    def reuse_timing(self, cell: Cell, scores: CellScores) -> bool: ...


class CellRecorder:
    def __init__(self, cell: Cell, sink: RecordSink, cache_mode: CacheMode) -> None:
        self.cache_mode = cache_mode
        self.cell = cell
        self.is_finished = False
        self._sink = sink
        self._runs: list[Run] = []
        self._scored: Record | None = None

    def add_scores(self, scores: CellScores) -> None:
        self.is_finished = self._sink.reuse_timing(self.cell, scores)
        if not self.is_finished:
            self._scored = build_scored_record(self.cell, scores)

    def add_run(self, result: TimingResult) -> None:
        assert self._scored
        if result.run is None:  # dependencies are not checked, since the adapter's cache may be one
            self._save_record(self._scored.model_copy(update={"reason": PERSISTENT_CACHE_REASON}))
            return
        self._runs.append(result.run)
        if len(self._runs) == self.cell.settings.runs:
            if failure := find_changed_dependency(self.cell, self._scored):
                self._scored = None
                self.add_error(failure)
            else:
                self._save_record(add_timing(self._scored, Timing(split=result.split_name, runs=self._runs)))

    def add_error(self, error: CellError) -> None:
        """A failure keeps the finished score, unless a file that it depends on has changed since."""
        if isinstance(error, CellSkippedError):
            self._save_record(build_skipped_record(self.cell.spec, self.cell, str(error)))
        elif isinstance(error, CellFailedError) and not self.is_finished:
            self.is_finished = True
            is_score_valid = self._scored and not find_changed_dependency(self.cell, self._scored)
            self._sink.save_failure(self.cell, error, self._scored if is_score_valid else None)

    def _save_record(self, record: Record) -> None:
        if not self.is_finished:
            self.is_finished = True
            self._sink.save_record(record)
