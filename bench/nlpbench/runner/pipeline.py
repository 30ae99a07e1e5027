"""The steps that measure cells: train, predict, score and time. An executor decides where their jobs run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from nlpbench.host.errors import OUT_OF_MEMORY, CellError, CellFailedError
from nlpbench.runner.cell import Cell
from nlpbench.runner.executor import Executor, Submission
from nlpbench.runner.jobs import Job, PrepareJob, TimingJob, TimingResult, TrainJob
from nlpbench.runner.models.model import Manifest, Model
from nlpbench.runner.quality import QualityResult
from nlpbench.runner.quality_pass import CacheMode, QualityPass


@dataclass(frozen=True)
class CellScores:
    manifests: list[Manifest]
    """One for each seed, or none if the system does not train."""
    quality: QualityResult
    predictions_digest: str
    """A digest of every seed's outputs, before the label map."""


class CellObserver(Protocol):
    """Receives the results of one cell."""

    cell: Cell
    cache_mode: CacheMode
    is_finished: bool
    """Once true, the pipeline does no more work for the cell."""

    def add_scores(self, scores: CellScores) -> None:
        """Receive the `scores` of the finished quality pass."""

    def add_error(self, error: CellError) -> None:
        """Receive the `error` that skips or fails the cell. Must set `is_finished`, or raise."""


class TimingObserver(CellObserver, Protocol):
    def add_run(self, result: TimingResult) -> None:
        """Receive the `result` of one timed run."""


@dataclass
class _RaisingObserver:
    cell: Cell
    cache_mode: CacheMode
    is_finished: bool = False
    scores: CellScores | None = None

    def add_scores(self, scores: CellScores) -> None:
        self.scores = scores

    def add_error(self, error: CellError) -> None:
        raise error


def _filter_active[Observer: CellObserver](observers: Sequence[Observer]) -> list[Observer]:
    return [observer for observer in observers if not observer.is_finished]


def _group_by_corpus[Observer: CellObserver](observers: Sequence[Observer]) -> list[list[Observer]]:
    groups: dict[str, list[Observer]] = {}
    for observer in observers:
        groups.setdefault(observer.cell.corpus.name, []).append(observer)
    return list(groups.values())


def _format_seed(cell: Cell, job: Job[Any]) -> str:
    return f", seed {job.seed}" if job.seed is not None and len(cell.models) > 1 else ""


def _create_submission[Result](
    observer: CellObserver,
    job: Job[Result],
    on_result: Callable[[Result], None],
    *,
    on_success: Callable[[], None] = lambda: None,
    on_error: Callable[[CellError], None] | None = None,
    title: str | None = None,
) -> Submission[Result]:
    return Submission(
        job=job,
        cell=observer.cell,
        on_result=on_result,
        on_success=on_success,
        on_error=on_error or observer.add_error,
        is_needed=lambda: not observer.is_finished,
        title=title,
    )


class Pipeline:
    def __init__(self, executor: Executor, cache_mode: CacheMode = "reuse") -> None:
        """`cache_mode` applies to the predictions of `score_cell`. Trained models are always reused."""
        self._executor = executor
        self._cache_mode = cache_mode
        self._training_failures: dict[tuple[Path, str], CellFailedError] = {}
        """By model directory and device, so that a failure on the GPU leaves the CPU its own attempt."""

    def measure_cells(self, observers: Sequence[TimingObserver]) -> None:
        """Run every step. A sequential executor finishes one corpus at a time, to save records early."""
        for group in [observers] if self._executor.is_parallel else _group_by_corpus(observers):
            with self._executor.reserve_hosts([observer.cell for observer in group]):
                self._score_cells(group, self._train_models(group))
                self._time_cells(_filter_active(group))

    def prepare_cell(self, cell: Cell) -> None:
        """Train and prepare the models of `cell`, or raise CellError. The caller reserves the hosts."""
        observer = _RaisingObserver(cell, self._cache_mode)
        self._train_models([observer])
        self._prepare_models([observer])

    def score_cell(self, cell: Cell, title_suffix: str = "") -> CellScores:
        """Train, predict and score `cell`, or raise CellError. The caller reserves the hosts."""
        observer = _RaisingObserver(cell, self._cache_mode)
        self._score_cells([observer], self._train_models([observer]), title_suffix)
        assert observer.scores
        return observer.scores

    def _train_models(self, observers: Sequence[CellObserver]) -> dict[Path, Manifest]:
        """Return the manifests by model directory."""
        manifests: dict[Path, Manifest] = {}
        for title, trains_taggers in (("Training taggers", True), ("Training", False)):
            # A model that one cell could not train is tried again for the other cells that share it.
            while submissions := list(self._create_trainings(observers, manifests, trains_taggers)):
                self._executor.run_jobs(submissions, title)
        return manifests

    def _create_trainings(
        self, observers: Sequence[CellObserver], manifests: dict[Path, Manifest], trains_taggers: bool
    ) -> Iterator[Submission[Manifest]]:
        submitted_directories = set()
        # A model that serves both devices is trained on the GPU.
        for observer in sorted(observers, key=lambda observer: observer.cell.spec.gpu is None):
            cell = observer.cell
            for model in [cell.tagger] if trains_taggers else cell.models:
                if observer.is_finished or not (model and model.corpus):
                    break
                if model.directory in manifests or model.directory in submitted_directories:
                    continue
                if manifest := model.load_manifest():
                    manifests[model.directory] = manifest
                elif failure := self._training_failures.get((model.directory, cell.spec.device)):
                    self._report_training_error(observer, model, failure)
                else:
                    submitted_directories.add(model.directory)
                    job = TrainJob(seed=None if trains_taggers else model.seed)
                    yield _create_submission(
                        observer,
                        job,
                        partial(manifests.__setitem__, model.directory),
                        on_error=partial(self._report_training_error, observer, model),
                        title=f"Training {model.system.name} on {model.corpus.name}{_format_seed(cell, job)}",
                    )

    def _report_training_error(self, observer: CellObserver, model: Model, error: CellError) -> None:
        if isinstance(error, CellFailedError):
            self._training_failures[model.directory, observer.cell.spec.device] = error
            if model is observer.cell.tagger:
                error = CellFailedError(f"its tagger {error.reason}", error.log, error.detail)
        observer.add_error(error)

    def _prepare_models(self, observers: Sequence[CellObserver]) -> list[tuple[CellObserver, QualityPass]]:
        passes = []
        submissions = []
        for observer in _filter_active(observers):
            observer.cell.log.unlink(missing_ok=True)
            quality_pass = QualityPass(observer.cell, observer.cache_mode)
            passes.append((observer, quality_pass))
            for model in observer.cell.models:
                if model.needs_preparation:
                    on_result = partial(quality_pass.add_preparation, model.seed)
                    submissions.append(_create_submission(observer, PrepareJob(seed=model.seed), on_result))
        if submissions:
            self._executor.run_jobs(submissions, "Preparing models")
        return passes

    def _score_cells(
        self, observers: Sequence[CellObserver], manifests: dict[Path, Manifest], title_suffix: str = ""
    ) -> None:
        def score_if_complete(observer: CellObserver, quality_pass: QualityPass) -> None:
            if quality_pass.is_complete:
                cell_manifests = [
                    manifests[model.directory] for model in observer.cell.models if model.corpus
                ]
                observer.add_scores(CellScores(cell_manifests, *quality_pass.score_outputs()))

        def report_error(observer: CellObserver, quality_pass: QualityPass, error: CellError) -> None:
            if isinstance(error, CellFailedError) and error.reason.startswith(OUT_OF_MEMORY):
                quality_pass.clear_cache()  # a resumed pass is shorter, so it would hide a leak
            observer.add_error(error)

        submissions = []
        for observer, quality_pass in self._prepare_models(observers):
            if observer.is_finished:
                continue
            for job in quality_pass.create_jobs(manifests, is_sharded=self._executor.is_parallel):
                title = f"Scoring {observer.cell.spec.title}{_format_seed(observer.cell, job)}{title_suffix}"
                on_result = partial(quality_pass.add_chunk, job)
                on_error = partial(report_error, observer, quality_pass)
                on_success = partial(score_if_complete, observer, quality_pass)
                submissions.append(
                    _create_submission(
                        observer, job, on_result, on_success=on_success, on_error=on_error, title=title
                    )
                )
            try:
                score_if_complete(observer, quality_pass)
            except CellError as error:
                observer.add_error(error)
        self._executor.run_jobs(submissions, "Scoring")

    def _time_cells(self, observers: Sequence[TimingObserver]) -> None:
        """Interleave the runs of each corpus's cells, so that performance drift affects all cells equally."""
        if not observers:
            return
        run_count = observers[0].cell.settings.runs
        groups = _group_by_corpus(observers)
        submissions = [
            _create_submission(
                observer, TimingJob(seed=0, probes_cache=run_index == run_count - 1), observer.add_run
            )
            for group in groups
            for run_index in range(run_count)
            for observer in (group[::-1] if run_index % 2 else group)
        ]
        corpus_names = ", ".join(group[0].cell.corpus.name for group in groups)
        self._executor.run_jobs(
            submissions, f"Timing {corpus_names}, {run_count} {'run' if run_count == 1 else 'runs'}"
        )
