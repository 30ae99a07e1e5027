"""Executes jobs on a Dask worker, with the suite and the corpora that it extracts from a bundle."""

import socket
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from nlpbench.cluster.blobs import finish_blob, get_blob_path
from nlpbench.cluster.bundle import Bundle
from nlpbench.console.progress import ProgressReporter, ignore_progress
from nlpbench.host.errors import CellFailedError, CellSkippedError
from nlpbench.host.locks import lock_machine, share_machine
from nlpbench.host.machine import describe_machine
from nlpbench.records.schema import Dependencies, Machine
from nlpbench.records.store import Variant
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import EXTERNAL_PREFIX, DependencyTracker, merge_dependencies
from nlpbench.runner.harness_digest import compute_harness_digest
from nlpbench.runner.inference import concatenate_chunks, prepare_model
from nlpbench.runner.jobs import Job, PredictJob, PrepareJob, TrainJob
from nlpbench.runner.models.archives import (
    export_models_to_archive,
    import_model_from_archive,
    remove_external_files,
)
from nlpbench.runner.models.model import Model
from nlpbench.runner.plan import Plan, PlanOptions, select_gpu
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.errors import CorpusMissingError

_MAX_LOG_LENGTH = 200_000


class Node(NamedTuple):
    host: str
    machine: Machine
    """Includes the GPU, if the node has one."""
    harness_digest: str


def describe_node() -> Node:
    gpu = select_gpu(PlanOptions())
    machine = describe_machine().model_copy(update={"gpu": gpu and gpu.description})
    return Node(socket.gethostname(), machine, compute_harness_digest())


class ModelArchive(NamedTuple):
    model_digest: str
    blob_digest: str


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    job: Job[Any]
    bundle: Bundle
    system_name: str
    corpus_name: str
    device: str
    variant: Variant
    archives: Mapping[str, ModelArchive]
    """The trained models that the job needs, by portable key."""


@dataclass(frozen=True)
class JobSuccess:
    result: Any
    """The job's result, but for a `TrainJob` the digest of the blob with the model's archive."""
    external_files: dict[str, str] = field(default_factory=dict)
    """Digests of the files that it read outside the suite's directory, by their paths on the driver."""


@dataclass(frozen=True, kw_only=True)
class JobFailure:
    """A skip or a failure. It has the log's text, since the file stays on the worker."""

    is_skip: bool = False
    reason: str
    detail: str = ""
    log_text: str = ""


class _ExtractedBundle:
    def __init__(self, bundle: Bundle) -> None:
        suite, self._corpora = bundle.extract_files()
        self.plan = Plan(suite, PlanOptions(), corpus_source=self)
        self._preparations: dict[tuple[str, str, str], Dependencies] = {}

    def open_corpus(self, name: str, *, fetch: bool) -> Corpus:
        if name not in self._corpora:
            raise CorpusMissingError(f"{name} was not sent to the worker.")
        return self._corpora[name]

    def create_cell(self, request: JobRequest) -> Cell:
        gpu = self.plan.gpu if request.device == "cuda" else None
        cell = self.plan.create_cell(
            self.plan.create_spec(request.system_name, request.corpus_name, gpu=gpu, variant=request.variant)
        )
        cell.validate_environment()
        for model in filter(None, [cell.tagger, *cell.models]):
            archive = request.archives.get(model.portable_key)
            if archive and model.get_digest() != archive.model_digest:
                import_model_from_archive(model, get_blob_path(archive.blob_digest))
        return cell

    def prepare_model_once(self, cell: Cell, model: Model) -> Dependencies:
        key = cell.system.name, model.key, cell.spec.device
        if key not in self._preparations:
            with FileLock(get_blob_path("prepare.lock")):  # workers on one machine share its cache
                self._preparations[key] = prepare_model(cell, model)
        return self._preparations[key]


@lru_cache(maxsize=1)
def _extract_bundle(bundle: Bundle) -> _ExtractedBundle:
    return _ExtractedBundle(bundle)


def execute_job(request: JobRequest) -> JobSuccess | JobFailure:
    try:
        return _execute_job(request, _extract_bundle(request.bundle))
    except CellSkippedError as skip:
        return JobFailure(is_skip=True, reason=str(skip))
    except CellFailedError as failure:
        log_text = failure.log.read_text("utf-8", "replace")[-_MAX_LOG_LENGTH:] if failure.log else ""
        return JobFailure(reason=failure.reason, detail=failure.detail, log_text=log_text)


def _execute_job(request: JobRequest, extracted: _ExtractedBundle) -> JobSuccess:
    job = request.job
    reporter = ProgressReporter(quiet=True)
    with share_machine(reporter):
        cell = extracted.create_cell(request)
        model = job.get_model(cell)
        if isinstance(job, TrainJob):
            (manifest,) = _collect_results(job, cell)
            temporary_name = uuid.uuid4().hex
            export_models_to_archive([model], get_blob_path(temporary_name))
            external_files = _find_external_files(request.bundle, model, manifest.dependencies)
            return JobSuccess(finish_blob(temporary_name), external_files)
        dependencies = extracted.prepare_model_once(cell, model)
        if isinstance(job, PrepareJob):
            external_files = _find_external_files(request.bundle, model, dependencies)
            return JobSuccess(remove_external_files(dependencies), external_files)
        if isinstance(job, PredictJob):
            predictions = concatenate_chunks(_collect_results(job, cell))
            dependencies = merge_dependencies([dependencies, predictions.dependencies])
            external_files = _find_external_files(request.bundle, model, dependencies)
            return JobSuccess(
                replace(predictions, dependencies=remove_external_files(dependencies)), external_files
            )
    with lock_machine(reporter):
        return JobSuccess(_collect_results(job, cell)[0])


def _collect_results[Result](job: Job[Result], cell: Cell) -> list[Result]:
    results: list[Result] = []
    job.execute(cell, on_result=results.append, on_progress=ignore_progress)
    return results


def _find_external_files(bundle: Bundle, model: Model, dependencies: Dependencies) -> dict[str, str]:
    root = bundle.root
    tracker = DependencyTracker(model.system)
    digests = {}
    for name, file_digest in dependencies.files.items():
        if name.startswith(EXTERNAL_PREFIX) and (path := tracker.locate_file(name)):
            driver_path = Path(root.anchor, path.relative_to(root)) if path.is_relative_to(root) else path
            digests[str(driver_path)] = file_digest
    return digests
