"""Decides whether a stored record, or its timing alone, still describes a cell."""

from nlpbench.records.schema import Record
from nlpbench.runner.cache_keys import (
    compute_conditions_key,
    compute_failure_key,
    compute_inference_key,
    compute_subject_key,
)
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import DependencyTracker
from nlpbench.runner.pipeline import CellScores
from nlpbench.runner.record_redaction import redact_facts
from nlpbench.runner.recording import merge_cell_dependencies


def has_current_subject(record: Record, cell: Cell) -> bool:
    return record.subject_key == compute_subject_key(cell)


def _has_current_conditions(record: Record, cell: Cell) -> bool:
    return (
        record.conditions_key == compute_conditions_key(cell)
        and record.system.publish_options == cell.system.config.publish_options
    )


def is_current_failure(record: Record, cell: Cell) -> bool:
    """Whether `record` is an expected failure whose inputs, code and limits are unchanged."""
    return (
        record.status == "failed"
        and cell.system.config.expects_failure(cell.corpus.name)
        and has_current_subject(record, cell)
        and _has_current_conditions(record, cell)
        and record.limits_key == compute_failure_key(cell)
    )


def has_current_timing(record: Record, cell: Cell) -> bool:
    """Whether all that can be checked without running the adapter is unchanged, apart from scoring."""
    if not record.timing or record.inference_key != compute_inference_key(cell):
        return False
    if not _has_current_conditions(record, cell):
        return False
    peak_bytes = max(run.peak_ram_bytes for run in record.timing.runs)
    if peak_bytes > (cell.system.limits.memory_bytes or float("inf")):
        return False
    models = [model for model in cell.models if model.corpus]
    recorded_digests = [training.model_digest for training in record.training]
    pairs = list(zip(models, recorded_digests, strict=True))
    if cell.tagger and record.tagger and record.tagger.model_digest:
        pairs.append((cell.tagger, record.tagger.model_digest))
    # A record stays valid if its model is deleted from the cache, but not if the model is replaced.
    if any(
        model.has_changed_variables() or model.get_digest() not in (None, digest) for model, digest in pairs
    ):
        return False
    return DependencyTracker(cell.system).are_unchanged(record.dependencies)


def has_same_predictions(record: Record, cell: Cell, scores: CellScores) -> bool:
    """Whether `scores` come from the outputs, models and dependencies whose timing `record` holds."""
    return (
        record.predictions_digest == scores.predictions_digest
        and record.system.facts == redact_facts(cell.system, scores.quality.facts)
        and [training.model_digest for training in record.training]
        == [manifest.training.model_digest for manifest in scores.manifests]
        and record.dependencies == merge_cell_dependencies(scores)
        and has_current_timing(record, cell)
    )
