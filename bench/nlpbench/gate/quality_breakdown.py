"""Finds the labels and documents that contribute most to a quality regression."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from nlpbench.gate.context import LiveResult, QualityScores
from nlpbench.gate.verdicts import ChangedDocument, LabelLoss
from nlpbench.metrics.evaluation import compute_document_scores
from nlpbench.records.schema import MetricResult
from nlpbench_corpora.documents import get_document_text

_MAX_LABELS = 5
_MAX_TEXT_LENGTH = 300


def _count_errors_per_seed(result: MetricResult, label: str) -> float:
    counts = result.labels.get(label)
    return (counts.predicted + counts.gold - 2 * counts.correct) / len(result.seeds) if counts else 0


def find_label_losses(base: MetricResult, head: MetricResult) -> list[LabelLoss]:
    """Return up to `_MAX_LABELS` labels whose error count increased, the largest increase first."""
    increases = {
        label: _count_errors_per_seed(head, label) - _count_errors_per_seed(base, label)
        for label in sorted(base.labels | head.labels)
    }
    labels = sorted((label for label in increases if increases[label] > 0), key=lambda key: -increases[key])
    losses = []
    for label in labels[:_MAX_LABELS]:
        base_counts, head_counts = (result.labels.get(label) for result in (base, head))
        losses.append(
            LabelLoss(
                label=label,
                base_f1=base_counts.f1 if base_counts else 0,
                head_f1=head_counts.f1 if head_counts else 0,
                gold=head_counts.gold // len(head.seeds) if head_counts else 0,
            )
        )
    return losses


def find_changed_documents(
    base: QualityScores, head: LiveResult, *, split: str, max_count: int
) -> Iterator[ChangedDocument]:
    """Yield the `max_count` documents of `split` whose scores worsened most, in corpus order.

    A document whose score is undefined (NaN) on either side is skipped.
    """
    task = head.cell.task
    metric = head.cell.metrics[0]
    base_scores, head_scores = (
        metric.info.sign * compute_document_scores(metric, side.get_headline(split).seeds[0].statistics)
        for side in (base, head)
    )
    order = np.argsort(head_scores - base_scores, kind="stable")
    indices = set(islice((index for index in order if head_scores[index] < base_scores[index]), max_count))
    for index, document in enumerate(head.cell.corpus.splits[split]):
        if index not in indices:
            continue
        text = get_document_text(document)
        base_output = None
        if isinstance(base, LiveResult):
            base_output = task.format_output(document, base.outputs[split][index])
        yield ChangedDocument(
            split=split,
            line=document.line,
            text=text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}…",
            gold=task.format_gold(document),
            base=base_output,
            head=task.format_output(document, head.outputs[split][index]),
        )
