"""Aggregates any metric's per-document statistics into scores with confidence intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nlpbench.metrics.base import (
    Metric,
    MetricError,
    Sample,
    StatisticColumns,
    Statistics,
    isolate_metric_call,
)
from nlpbench.metrics.code_digest import compute_code_digest
from nlpbench.metrics.scores import LabelScore, MetricInfo, Score, get_measure_index
from nlpbench.stats import bootstrap
from nlpbench.stats.bootstrap import Floats
from nlpbench_corpora.errors import InputError

RESERVED_VIEW_NAMES = ("metric", "signature", "documents", "interval", "intervals", "warnings")
"""The keys that `Evaluation.as_json` writes next to the views."""

# Absorbs the floating-point error of a score that equals a bound of its range.
_RELATIVE_RANGE_TOLERANCE = 1e-9


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    metric: str
    signature: str
    documents: int
    scores: dict[str, Score]
    """By view, the headline first: `types` for entities, and `1`, `2`, `L` and `Lsum` for ROUGE."""
    labels: dict[str, LabelScore]
    seed_scores: list[float]
    info: MetricInfo
    warnings: tuple[str, ...] = ()
    rouge_raw: Evaluation | None = None
    """For files scored by `rouge-raw-full`: the result of SumeCzech's script, if it differs."""

    @property
    def headline(self) -> Score:
        return next(iter(self.scores.values()))

    def as_json(self) -> dict[str, Any]:
        result = {"metric": self.metric, "signature": self.signature, "documents": self.documents}
        if self.info.has_label_scores:
            result |= asdict(self.headline) | {
                "gold_entities": sum(label.gold for label in self.labels.values()),
                "predicted_entities": sum(label.predicted for label in self.labels.values()),
                "labels": {name: asdict(label) for name, label in self.labels.items()},
            }
        if self.headline.measure == "value":
            values = {view: score.value for view, score in self.scores.items()}
            intervals = {view: score.interval for view, score in self.scores.items()}
            result |= values | {"interval": self.headline.interval, "intervals": intervals}
            return result | {"warnings": list(self.warnings)}
        views = {view: asdict(score) for view, score in self.scores.items()}
        if self.rouge_raw:
            views[self.rouge_raw.metric] = self.rouge_raw.as_json()
        return result | views | {"warnings": list(self.warnings)}


def format_signature(metric: Metric, seed_count: int = 1) -> str:
    """Return the signature of `metric` followed by the bootstrap's settings."""
    return f"{metric.signature}|{bootstrap.SIGNATURE}" + (f"|seeds:{seed_count}" if seed_count > 1 else "")


def _copy_lists(value: Any) -> Any:
    """Return a deep copy of a field of a `Sample`, whose only mutable parts are lists."""
    return list(map(_copy_lists, value)) if isinstance(value, list) else value


def collect_statistics(metric: Metric, samples: Sequence[Sample]) -> Statistics:
    """Call `metric.compute_statistics`, and validate a plug-in's result and convert it to lists."""
    with isolate_metric_call(metric.name, is_plugin=metric.is_plugin):
        if not metric.is_plugin:
            return metric.compute_statistics(samples)
        # A plug-in may mutate its samples, which other metrics and seeds share.
        statistics = metric.compute_statistics([tuple(map(_copy_lists, sample)) for sample in samples])
        compute_code_digest(type(metric))  # records the content of lazily imported files
        columns = {}
        for name, values in statistics.columns.items():
            array = np.asarray(values)
            if array.shape != (len(samples),) or array.dtype.kind not in "biuf":
                raise MetricError(
                    metric.name,
                    f"must return {len(samples)} numbers per statistic, one for each document, but returned "
                    f"shape {array.shape} and type {array.dtype.name}",
                )
            if not (is_finite := np.isfinite(array)).all():
                index = is_finite.argmin()
                raise MetricError(metric.name, f"returned {array[index]} for document {index + 1}")
            columns[name] = (array.astype(int) if array.dtype.kind == "b" else array).tolist()
        return Statistics(columns, statistics.labels)


class _LazyArrays(Mapping[str, Floats]):
    """Converts a column to an array on first access, because a view reads only some columns."""

    def __init__(self, columns: StatisticColumns) -> None:
        self._columns = columns
        self._arrays: dict[str, Floats] = {}

    def __getitem__(self, name: str) -> Floats:
        if name not in self._arrays:
            self._arrays[name] = np.array(self._columns[name], dtype=np.float64)
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def stack_terms(metric: Metric | type[Metric], columns: StatisticColumns, view: str | None = None) -> Floats:
    """Return the terms of `view`, by default the headline, with one row per document."""
    return np.column_stack(metric.compute_terms(_LazyArrays(columns), view or metric.views[0]))


def _compute_scores(metric: Metric, means: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):  # the callers handle NaN and infinity
        scores = metric.compute_scores(means)
    expected_shape = (*means.shape[:-1], 1 if metric.measure == "value" else 3)
    if scores.shape != expected_shape:
        raise MetricError(metric.name, f"returned scores of shape {scores.shape}, not {expected_shape}")
    return scores


def _compute_finite_scores(metric: Metric, means: Floats) -> Floats:
    scores = _compute_scores(metric, means)
    if not np.isfinite(scores).all():
        raise MetricError(metric.name, "returned a NaN or infinite score from compute_scores")
    return scores


def _validate_range(metric: Metric, scores: Floats) -> None:
    """Raise MetricError if `scores`, whose axes are seed, view and measure, exceed the metric's range."""
    minimum, maximum = metric.get_range()
    tolerance = _RELATIVE_RANGE_TOLERANCE * np.abs(scores).clip(1)
    is_outside = (scores < minimum - tolerance) | (scores > maximum + tolerance)
    if is_outside.any():
        view = metric.views[np.argwhere(is_outside)[0][1]]
        problem = f"returned {scores[is_outside][0]} for the view {view!r}"
        raise MetricError(metric.name, f"{problem}, outside its range [{minimum}, {maximum}]")


def compute_document_scores(metric: Metric, columns: StatisticColumns, view: str | None = None) -> Floats:
    """Return the score of each single document for `view`, by default the headline.

    A score is NaN if it is undefined, such as a ratio of sums for a document whose denominator is 0.
    """
    with isolate_metric_call(metric.name, is_plugin=metric.is_plugin):
        terms = stack_terms(metric, columns, view)
        scores = _compute_scores(metric, terms)[:, get_measure_index(metric.measure)]
    scores = np.where(np.isfinite(scores), scores, np.nan)
    if metric.empty_document_score is None:
        return scores
    return np.where(terms.any(axis=1), scores, metric.empty_document_score)


def compute_pseudo_values(metric: Metric, columns: StatisticColumns) -> list[float]:
    """Return the jackknife pseudo-values of the headline score, or `[]` if there are too few documents.

    Their mean has the sampling variance of the score, so a paired test on them does not need the metric.
    """
    with isolate_metric_call(metric.name, is_plugin=metric.is_plugin):
        terms = stack_terms(metric, columns)
        if (count := len(terms)) < bootstrap.MIN_DOCUMENTS:
            return []
        totals = terms.sum(axis=0, keepdims=True)
        scores = _compute_finite_scores(metric, totals / count)
        leave_one_out_scores = _compute_finite_scores(metric, (totals - terms) / (count - 1))
    pseudo_values = count * scores - (count - 1) * leave_one_out_scores
    return list(pseudo_values[:, get_measure_index(metric.measure)].tolist())


def evaluate_metric(metric: Metric, by_seed: Sequence[Statistics], with_intervals: bool = True) -> Evaluation:
    """Return the mean scores over training seeds. The intervals cover the sampling of documents and seeds."""
    with isolate_metric_call(metric.name, is_plugin=metric.is_plugin):
        terms = [stack_terms(metric, seed.columns, view) for seed in by_seed for view in metric.views]
    document_count = len(terms[0])
    if not document_count:
        raise InputError("There are no documents to score.")
    with isolate_metric_call(metric.name, is_plugin=metric.is_plugin):
        matrix = bootstrap.sort_rows(np.column_stack(terms))
        shape = len(by_seed), len(metric.views), terms[0].shape[1]
        measure_index = get_measure_index(metric.measure)
        observed = _compute_finite_scores(metric, matrix.mean(axis=0).reshape(shape))
        if metric.is_plugin:
            _validate_range(metric, observed)
        resampled = None
        if with_intervals and document_count >= bootstrap.MIN_DOCUMENTS:
            means = bootstrap.resample_means(matrix).reshape(-1, *shape)
            resampled = _compute_finite_scores(metric, means).mean(axis=1)
        scores = {}
        for view_index, view in enumerate(metric.views):
            interval = None
            if resampled is not None:
                interval = bootstrap.compute_interval(
                    resampled[:, view_index, measure_index],
                    observed[:, view_index, measure_index],
                    minimum=metric.minimum,
                    maximum=metric.maximum,
                )
            precision, recall, f1 = np.broadcast_to(observed.mean(axis=0)[view_index], 3).tolist()
            scores[view] = Score(precision, recall, f1, interval=interval, measure=metric.measure)
        return Evaluation(
            metric=metric.name,
            signature=format_signature(metric, len(by_seed)),
            documents=document_count,
            scores=scores,
            labels=_compute_label_scores(metric, by_seed),
            seed_scores=observed[:, 0, measure_index].tolist(),
            info=metric.info,
        )


def _compute_label_scores(metric: Metric, by_seed: Sequence[Statistics]) -> dict[str, LabelScore]:
    """Return the score of each label, from its counts summed over the seeds."""
    scores = {}
    for label in sorted({label for statistics in by_seed for label in statistics.labels}):
        counts = np.sum([statistics.labels.get(label, (0, 0, 0)) for statistics in by_seed], axis=0)
        measures = _compute_finite_scores(metric, counts.astype(np.float64))
        scores[label] = LabelScore(*measures.tolist(), *counts.tolist())
    return scores
