"""Runs the pipeline's jobs on Dask workers, and brings their results into this machine's caches."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nlpbench.cluster.bundle import Bundle
from nlpbench.cluster.node import JobFailure, JobRequest, JobSuccess, ModelArchive
from nlpbench.cluster.pool import PoolEntry, WorkerPool
from nlpbench.host.errors import CellError, CellFailedError, CellSkippedError
from nlpbench.records.schema import Machine
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import DependencyTracker, merge_dependencies
from nlpbench.runner.executor import Submission
from nlpbench.runner.jobs import PredictJob, PrepareJob, TimingJob, TrainJob
from nlpbench.runner.models.archives import export_models_to_archive, import_model_from_archive
from nlpbench.runner.models.model import Manifest, Model
from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_file_digest


class DaskExecutor:
    is_parallel = True

    def __init__(self, pool: WorkerPool, machine: Machine) -> None:
        """Workers that equal `machine` predict and time. Any worker may train."""
        self._pool = pool
        self._machine = machine

    @contextmanager
    def reserve_hosts(self, cells: Sequence[Cell]) -> Iterator[None]:
        self._bundle = Bundle.create(cells[0].system.suite, cells)
        with tempfile.TemporaryDirectory(dir=get_cache_directory(), prefix=".") as directory:
            self._archive_directory = Path(directory)
            yield

    def run_jobs(self, submissions: Sequence[Submission[Any]], title: str) -> None:
        is_timing = any(isinstance(submission.job, TimingJob) for submission in submissions)
        self._pool.run_entries(list(map(self._create_entry, submissions)), title, exclusive_host=is_timing)

    def _create_entry(self, submission: Submission[Any]) -> PoolEntry:
        cell = submission.cell
        files = self._bundle.files | self._bundle.corpus_files
        archives = {}
        for model in filter(None, (cell.tagger, submission.job.get_model(cell))):
            if model_digest := model.get_digest():
                if not (path := self._archive_directory / model.key).exists():
                    export_models_to_archive([model], path)
                files[path] = compute_file_digest(path)
                archives[model.portable_key] = ModelArchive(model_digest, files[path])
        return PoolEntry(
            request=JobRequest(
                job=submission.job,
                bundle=self._bundle,
                system_name=cell.system.name,
                corpus_name=cell.corpus.name,
                device=cell.spec.device,
                variant=cell.system.variant,
                archives=archives,
            ),
            files=files,
            on_done=partial(self._deliver_outcome, submission),
            is_needed=submission.is_needed,
            accepts_machine=partial(self._is_suitable_machine, submission),
        )

    def _is_suitable_machine(self, submission: Submission[Any], machine: Machine) -> bool:
        if isinstance(submission.job, TrainJob):
            return machine.gpu is not None or submission.cell.spec.gpu is None
        return machine == self._machine

    def _deliver_outcome(
        self, submission: Submission[Any], outcome: JobSuccess | JobFailure, address: str
    ) -> None:
        if isinstance(outcome, JobFailure):
            submission.on_error(_restore_error(outcome, submission.cell.log))
            return
        try:
            submission.on_result(self._localize_result(submission, outcome, address))
            submission.on_success()
        except CellError as error:
            submission.on_error(error)

    def _localize_result(self, submission: Submission[Any], success: JobSuccess, address: str) -> Any:
        """Return the result as the job would have returned it on this machine."""
        model = submission.job.get_model(submission.cell)
        if isinstance(submission.job, TrainJob):
            return self._fetch_model(model, success, address)
        external = DependencyTracker(model.system).build_file_dependencies(success.external_files)
        if isinstance(submission.job, PrepareJob):
            return merge_dependencies([success.result, external])
        if isinstance(submission.job, PredictJob):
            return replace(
                success.result, dependencies=merge_dependencies([success.result.dependencies, external])
            )
        return success.result

    def _fetch_model(self, model: Model, success: JobSuccess, address: str) -> Manifest:
        archive_path = self._archive_directory / "trained"
        self._pool.fetch_blob(address, success.result, archive_path)
        # A file that only the worker has would make the model permanently stale.
        local_files = {
            path: digest for path, digest in success.external_files.items() if Path(path).is_file()
        }
        import_model_from_archive(
            model, archive_path, DependencyTracker(model.system).build_file_dependencies(local_files)
        )
        if not (manifest := model.load_manifest()):
            raise CellFailedError("its model could not be fetched from the Dask worker")
        return manifest


def _restore_error(failure: JobFailure, log: Path) -> CellError:
    if failure.is_skip:
        return CellSkippedError(failure.reason)
    if failure.log_text:
        write_atomically(log, failure.log_text)
    return CellFailedError(failure.reason, log if failure.log_text else None, failure.detail)
