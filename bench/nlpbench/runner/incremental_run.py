"""Brings a directory of records up to date with a plan, measuring only what is missing or stale."""

from itertools import chain
from pathlib import Path

from nlpbench.console.progress import ProgressReporter
from nlpbench.host.errors import CellFailedError, CellSkippedError
from nlpbench.records.schema import Record
from nlpbench.records.store import DamagedRecordError, RecordStore, get_cell_name, get_variant, read_record
from nlpbench.runner.cell import Cell, CellSpec
from nlpbench.runner.cell_recorder import CellRecorder
from nlpbench.runner.dependency_tracking import DependencyTracker
from nlpbench.runner.executor import Executor
from nlpbench.runner.output_directory import compute_suite_key
from nlpbench.runner.pipeline import CellScores, Pipeline
from nlpbench.runner.plan import Plan
from nlpbench.runner.quality_pass import CacheMode
from nlpbench.runner.record_redaction import unpublish_options
from nlpbench.runner.recording import (
    add_timing,
    build_failed_record,
    build_scored_record,
    build_skipped_record,
)
from nlpbench.runner.reuse import (
    has_current_subject,
    has_current_timing,
    has_same_predictions,
    is_current_failure,
)


class IncrementalRun:
    def __init__(self, plan: Plan, directory: Path, *, reporter: ProgressReporter, force: bool) -> None:
        self._plan = plan
        self._directory = directory
        self._reporter = reporter
        self._force = force
        self._store = RecordStore(directory)
        self.stored_records: dict[str, Record] = {}
        """The records in the store, by cell name."""
        self.pending_cells: list[Cell] = []
        self._results: dict[str, Record] = {}
        """The results of this run, by cell name."""
        self._reused_names: list[str] = []
        self._stale_names: list[str] = []
        self._candidates: dict[str, list[Record]] = {}
        """By cell name, the records whose timing is kept if the predictions are the same."""
        self._damaged_paths: list[Path] = []
        self._initial_records: dict[str, Record] = {}

    def classify_cells(self) -> None:
        """Find the work to do. Invalid input raises InputError here, before any result is changed."""
        self._store.rewrite_records(lambda record: unpublish_options(record, self._plan.suite))
        for path in self._store.list_paths():
            try:
                self.stored_records[path.stem] = read_record(path)
            except DamagedRecordError:
                self._damaged_paths.append(path)
        self._initial_records = dict(self.stored_records)
        for spec in self._plan.specs:
            self._store.validate_path(spec.name)
            self._classify_cell(spec)

    @property
    def is_all_skipped(self) -> bool:
        return not self.pending_cells and all(record.status == "skipped" for record in self._results.values())

    @property
    def selected_records(self) -> list[Record]:
        """One record per selected cell. A skipped cell has its skip here, even if a measurement is stored."""
        return [self._results[spec.name] for spec in self._plan.specs]

    @property
    def reused_records(self) -> list[Record]:
        return [self._results[name] for name in self._reused_names]

    def update_store(self) -> None:
        """Save the records that need no measurement, and supersede stale ones before any interruption."""
        unselected_names = self._find_stale_unselected_records()
        self._store.remove_temporary_files()
        for path in self._damaged_paths:
            self._reporter.print_message(
                f"A damaged record was moved to {self._store.quarantine_file(path)}."
            )
        for name in unselected_names:
            self._reporter.print_message(
                f"The record {name} no longer matches the suite, and is removed from the leaderboard."
            )
        for name in [*unselected_names, *self._stale_names]:
            self._supersede_record(name)
        for record in list(self._results.values()):
            self.save_record(record)

    def measure_cells(self, executor: Executor) -> None:
        recorders = [CellRecorder(cell, self, self._select_cache_mode(cell)) for cell in self.pending_cells]
        Pipeline(executor).measure_cells(recorders)

    def _select_cache_mode(self, cell: Cell) -> CacheMode:
        if self._force:
            return "overwrite"
        # A user's adapter may have changed in an untracked input, so a new timing gets new predictions.
        return "resume" if cell.has_user_code and not self._candidates[cell.spec.name] else "reuse"

    def _classify_cell(self, spec: CellSpec) -> None:
        cell = None
        try:
            cell = self._plan.create_cell(spec)
            self._plan.validate_cell(cell)
        except CellSkippedError as skip:
            self._results[spec.name] = build_skipped_record(spec, cell, str(skip))
        except CellFailedError as failure:
            self._report_failure(spec, failure)
            self._results[spec.name] = build_failed_record(spec, cell, failure)
        else:
            self._search_history(cell)

    def _search_history(self, cell: Cell) -> None:
        """Reuse the cell's current or a superseded record as it is, or else make the cell pending."""
        name = cell.spec.name
        stored = self.stored_records.get(name)
        history = chain([stored] if stored else [], self._store.read_superseded_records(name))
        candidates: list[Record] = []
        for record in () if self._force else history:
            if not candidates and is_current_failure(record, cell):
                self._results[name] = record.model_copy(update={"expected_failure": True})
                return
            if has_current_timing(record, cell):
                # An earlier record must not replace a later timing, which `--force` may have taken.
                if not candidates and has_current_subject(record, cell) and not cell.needs_verification:
                    self._results[name] = record
                    self._reused_names.append(name)
                    return
                candidates.append(record)
        self._candidates[name] = candidates
        self.pending_cells.append(cell)
        if stored and not is_current_failure(stored, cell):
            is_timing_current = has_current_timing(stored, cell) if self._force else stored in candidates
            if not (is_timing_current and has_current_subject(stored, cell)):
                self._stale_names.append(name)

    def _find_stale_unselected_records(self) -> list[str]:
        """List the records outside this run's selection whose system or corpus was changed or removed."""
        selected_names = {spec.name for spec in self._plan.specs}
        return [
            name
            for name, record in self.stored_records.items()
            if not self._is_in_suite(record)
            or (name not in selected_names and self._has_stale_subject(record))
        ]

    def _is_in_suite(self, record: Record) -> bool:
        if (record.system.name, record.corpus.name) not in self._plan.pairs:
            return False
        return get_variant(record) in self._plan.list_variants(
            record.system.name, record.machine.usable_cores
        )

    def _has_stale_subject(self, record: Record) -> bool:
        if not record.quality:
            return False
        try:
            cell = self._plan.create_cell(
                self._plan.create_spec(record.system.name, record.corpus.name), fetch=False
            )
        except CellSkippedError:  # undecidable without the corpus
            return False
        except CellFailedError:
            return True
        if not has_current_subject(record, cell):
            return True
        return DependencyTracker(cell.system).find_changed_file(record.dependencies) is not None

    def _supersede_record(self, name: str) -> None:
        self._store.supersede_record(name)
        self.stored_records.pop(name, None)

    def reuse_timing(self, cell: Cell, scores: CellScores) -> bool:
        """Save `scores` with a stored timing of the same predictions. Return False if there is none."""
        name = cell.spec.name
        for record in self._candidates[name]:
            if record.timing and has_same_predictions(record, cell, scores):
                if not has_current_subject(record, cell) or record.quality != scores.quality.splits:
                    rescored = add_timing(build_scored_record(cell, scores), record.timing)
                    record = self._add_suite_key(rescored.model_copy(update={"created": record.created}))
                self._reused_names.append(name)
                self.save_record(record)
                return True
        if self._candidates.pop(name):
            self._reporter.print_message(f"The outputs or dependencies of {cell.spec.title} have changed.")
            self._supersede_record(name)
        return False

    def _add_suite_key(self, record: Record) -> Record:
        return record.model_copy(update={"suite_key": compute_suite_key(self._plan.suite, self._directory)})

    def save_record(self, record: Record) -> None:
        name = get_cell_name(record)
        previous = self.stored_records.get(name)
        initial = self._initial_records.get(name)
        if record.status == "skipped" and initial and initial.quality:
            if not previous:  # it was superseded before a cluster's worker found that the cell cannot run
                self._store.save_record(initial)
                self.stored_records[name] = initial
            self._results[name] = record
            return
        if not record.suite_key and name not in self._reused_names:
            record = self._add_suite_key(record)
        # An unchanged skip or failure keeps its date, so that a rerun changes no file.
        if previous != record.model_copy(update={"created": previous and previous.created}):
            self._store.save_record(record)
            self.stored_records[name] = record
        self._results[name] = self.stored_records[name]

    def save_failure(self, cell: Cell, failure: CellFailedError, scored: Record | None = None) -> None:
        """`scored` is the record of the quality pass, if the cell failed after it."""
        self._report_failure(cell.spec, failure)
        name = cell.spec.name
        record = build_failed_record(cell.spec, cell, failure, scored=scored)
        if self._candidates.get(name) and name in self.stored_records and self.stored_records[name].timing:
            self._results[name] = record  # a failed verification does not show that the measurement is stale
        else:
            self.save_record(record)

    def _report_failure(self, spec: CellSpec, failure: CellFailedError) -> None:
        self._reporter.print_message(
            f"{spec.title}: {failure}" + (f" (log: {failure.log})" if failure.log else "")
        )
