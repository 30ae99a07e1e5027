"""Runs a model over a range of the test documents, in one worker process.

A document's index counts through all test splits, in their order.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import batched, islice
from typing import Any

from nlpbench.host.worker_client import Worker
from nlpbench.records.schema import Dependencies
from nlpbench.runner.cell import Batch, Cell, take_request
from nlpbench.runner.dependency_tracking import DependencyTracker, merge_dependencies
from nlpbench.runner.models.model import Model
from nlpbench.worker.messages import DependenciesRequest, DependencyReport, FactsRequest
from nlpbench_adapters.ner.flat import rebuild_containers
from nlpbench_corpora.documents import Document

# Requests double in size until one takes this long, which bounds the work that an interruption loses.
_TARGET_REQUEST_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """The outputs of one process for consecutive documents."""

    start_index: int
    outputs: dict[str, list[Any]]
    """By split name."""
    dependencies: Dependencies
    facts: dict[str, Any]
    """Like `dependencies`, as the process reported them after the last of these outputs."""

    @property
    def indices(self) -> range:
        return range(self.start_index, self.start_index + sum(map(len, self.outputs.values())))


def concatenate_chunks(chunks: list[Predictions]) -> Predictions:
    """Join the consecutive `chunks` of one process."""
    outputs: dict[str, list[Any]] = {}
    for chunk in chunks:
        for name, chunk_outputs in chunk.outputs.items():
            outputs.setdefault(name, []).extend(chunk_outputs)
    return replace(chunks[-1], start_index=chunks[0].start_index, outputs=outputs)


def get_split_indices(cell: Cell) -> dict[str, range]:
    indices = {}
    start = 0
    for name in cell.corpus.test_splits:
        indices[name] = range(start, start + cell.corpus.splits[name].content.document_count)
        start = indices[name].stop
    return indices


def count_test_documents(cell: Cell) -> int:
    return sum(map(len, get_split_indices(cell).values()))


def intersect_splits(cell: Cell, indices: range) -> Iterator[tuple[str, range]]:
    """Yield each test split's name with its part of `indices`, if that is not empty."""
    for name, split_indices in get_split_indices(cell).items():
        if overlap := range(max(indices.start, split_indices.start), min(indices.stop, split_indices.stop)):
            yield name, overlap


def iterate_documents(cell: Cell, indices: range) -> Iterator[tuple[str, Iterable[Document]]]:
    for name, overlap in intersect_splits(cell, indices):
        offset = get_split_indices(cell)[name].start
        yield name, islice(cell.corpus.splits[name], overlap.start - offset, overlap.stop - offset)


def can_split_pass(cell: Cell) -> bool:
    """Whether several processes give the result of one.

    A seeded adapter would restart its random numbers, and a user adapter's facts cannot be merged.
    """
    system = cell.system
    return not system.traits.seeded and (system.is_built_in or not system.description.has_facts)


def prepare_model(cell: Cell, model: Model) -> Dependencies:
    """Let the adapter download and convert its files, and return what it read."""
    tracker = DependencyTracker(cell.system)
    reports = model.prepare_files(cell.log, cell.spec.gpu, cell.corpus.language)
    return merge_dependencies(tracker.take_snapshot(report, model.directories) for report in reports)


def predict_range(
    cell: Cell, model: Model, *, indices: range, on_chunk: Callable[[Predictions], None]
) -> None:
    """Pass the outputs of the prepared `model` to `on_chunk` as they arrive. See also `add_containers`."""
    tracker = DependencyTracker(cell.system)
    with cell.start_loaded_worker(
        model, tracks_dependencies=True, rebuilds_containers=cell.corpus.is_raw
    ) as (worker, _):
        report: DependencyReport = {"files": [], "packages": []}
        dependencies = Dependencies()
        next_index = indices.start
        for name, outputs in _predict_in_growing_requests(cell, worker, indices):
            is_last = next_index + len(outputs) == indices.stop
            if report != (report := worker.call(DependenciesRequest())):
                dependencies = _update_snapshot(
                    dependencies, tracker.take_snapshot(report, model.directories)
                )
            facts = worker.call(FactsRequest()) if is_last or can_split_pass(cell) else {}
            chunk = Predictions(
                start_index=next_index, outputs={name: outputs}, dependencies=dependencies, facts=facts
            )
            if not is_last:
                on_chunk(chunk)
            next_index += len(outputs)
        cell.validate_device_use(worker)
        file_report: DependencyReport = {"files": report["files"], "packages": []}
        digests_before_exit = tracker.take_snapshot(file_report, model.directories).files
    # An adapter may delete its temporary files and save its state when it exits.
    files = {
        name: dependencies.files.get(name, digest) if digest == digests_before_exit.get(name) else digest
        for name, digest in tracker.take_snapshot(file_report, model.directories).files.items()
    }
    on_chunk(replace(chunk, dependencies=dependencies.model_copy(update={"files": files})))


def _predict_in_growing_requests(
    cell: Cell, worker: Worker, indices: range
) -> Iterator[tuple[str, list[Any]]]:
    """Yield the split name and the outputs of each request."""
    max_batch_count = 1
    for name, documents in iterate_documents(cell, indices):
        batches: Iterator[Batch] = batched(documents, cell.settings.batch_size)
        while request := take_request(batches, max_batch_count):
            start = time.monotonic()
            outputs = cell.predict_batches(worker, request).outputs
            if time.monotonic() - start < _TARGET_REQUEST_SECONDS:
                max_batch_count = 2 * len(request)
            cell.corpus.splits[name].validate_unchanged()
            yield name, outputs


def _update_snapshot(previous: Dependencies, current: Dependencies) -> Dependencies:
    """Keep each file's first digest, so that an edit during the pass invalidates its outputs."""
    files = {name: previous.files.get(name, file_digest) for name, file_digest in current.files.items()}
    return current.model_copy(update={"files": files})


def add_containers(cell: Cell, predictions: Predictions) -> Predictions:
    """Add CNEC's enclosing entities to a flat tagger's spans. They can depend on the label map."""
    rule = cell.container_rule
    if rule is None or cell.corpus.is_raw:
        return predictions
    outputs = {
        name: [
            sorted(set(rebuild_containers(spans, rule["parts"], rule["label_map"]))) for spans in sentences
        ]
        for name, sentences in predictions.outputs.items()
    }
    return replace(predictions, outputs=outputs)
