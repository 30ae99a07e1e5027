"""Checks whether a stored record is comparable with a cell of the working tree."""

from nlpbench.metrics.evaluation import format_signature
from nlpbench.records.schema import Record
from nlpbench.reports.rows import describe_machine
from nlpbench.runner.cell import Cell


def _has_same_split(record: Record, cell: Cell, split: str) -> bool:
    stored_split = record.corpus.splits.get(split)
    current_split = cell.corpus_info.splits.get(split)
    return bool(stored_split and current_split and stored_split.fingerprint == current_split.fingerprint)


def find_quality_mismatch(record: Record, cell: Cell) -> str | None:
    """Return the reason why the scores of `record` and `cell` are not comparable, if there is one."""
    for split in cell.corpus.test_splits:
        if split not in record.quality or not _has_same_split(record, cell, split):
            return f"The record was not scored on the working tree's {split} split."
    signature = record.quality["test"].metrics[0].signature
    if signature != format_signature(cell.metrics[0], record.settings.seeds):
        return f"The record was scored by another metric: {signature}."
    return None


def find_cost_mismatch(record: Record, cell: Cell) -> str | None:
    """Return the reason why time and memory of `record` and `cell` are not comparable, if there is one."""
    if not record.timing:
        return f"The record has no timing. {record.reason}"
    if record.machine != cell.machine:
        return f"The record is from another machine: {describe_machine(record.machine)}."
    names = ("threads", "batch_size", "timed_documents")
    if changed := [name for name in names if getattr(record.settings, name) != getattr(cell.settings, name)]:
        return f"The record differs in {' and '.join(changed)}."
    if not _has_same_split(record, cell, record.timing.split):
        return f"The record was not timed on the working tree's {record.timing.split} split."
    return None
