"""Scores a cell's predictions on each test split, with every metric and for every seed."""

import json
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

from nlpbench.host.errors import CellFailedError
from nlpbench.metrics.base import Metric, MetricError, Sample
from nlpbench.metrics.evaluation import collect_statistics, compute_pseudo_values, evaluate_metric
from nlpbench.records.schema import Dependencies, MetricResult, Quality, SeedResult
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import merge_dependencies
from nlpbench.runner.inference import Predictions
from nlpbench.tasks.base import LabelMismatchError, OutputError
from nlpbench_corpora.util.hashing import compute_digest

_TRUNCATION_WARNINGS = {
    "cut_inputs": "test inputs were cut to fit the model",
    "cut_outputs": "outputs were cut at the model's length limit",
}


@dataclass(kw_only=True)
class QualityResult:
    splits: dict[str, Quality] = field(default_factory=dict)
    dependencies: Dependencies = field(default_factory=Dependencies)
    facts: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    outputs: dict[str, list[Any]] = field(default_factory=dict)
    """The first seed's outputs for each split. They may quote the corpus, so records omit them."""


def score_predictions(cell: Cell, shards: Sequence[Sequence[Predictions]]) -> QualityResult:
    """`shards` has, for each seed, the predictions that make up the test splits, in document order."""
    result = QualityResult(facts=dict(shards[0][0].facts), warnings=list(cell.warnings))
    result.dependencies = merge_dependencies(
        shard.dependencies for seed_shards in shards for shard in seed_shards
    )
    for split_name in cell.corpus.test_splits:
        samples_by_seed = _build_samples(cell, split_name, shards)
        result.warnings += _validate_labels(cell, split_name, samples_by_seed[0])
        if _is_training_data(cell, split_name):
            result.warnings.append(f"Its train or dev split is identical to the {split_name} split.")
        outputs = [prediction for _, _, prediction in samples_by_seed[0]]
        result.outputs[split_name] = outputs
        result.splits[split_name] = Quality(
            metrics=_apply_metrics(cell, samples_by_seed),
            outputs_digest=compute_digest(outputs),
            output_checksums=[crc32(json.dumps(output).encode()) & 0xFFFF for output in outputs],
        )
    output_count = sum(map(len, result.outputs.values()))
    for fact, description in _TRUNCATION_WARNINGS.items():
        if count := sum(value for shard in shards[0] if isinstance(value := shard.facts.get(fact), int)):
            result.facts[fact] = count
            result.warnings.append(f"{count} of the {output_count} {description}.")
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _build_samples(
    cell: Cell, split_name: str, shards: Sequence[Sequence[Predictions]]
) -> list[list[Sample]]:
    """Return the samples of each seed. Inputs can be large, so they are kept only if a metric reads them."""
    keeps_inputs = any(metric.reads_input for metric in cell.metrics)
    documents = [
        (document.input if keeps_inputs else None, document.gold)
        for document in cell.corpus.splits[split_name]
    ]
    samples_by_seed = []
    for seed_shards in shards:
        outputs = [output for shard in seed_shards for output in shard.outputs.get(split_name, ())]
        outputs = cell.task.apply_label_map(outputs, cell.system.config.label_map)
        samples_by_seed.append(
            [(*document, output) for document, output in zip(documents, outputs, strict=True)]
        )
    return samples_by_seed


def _is_training_data(cell: Cell, split_name: str) -> bool:
    splits = (cell.trained_on or cell.corpus_info).splits
    fingerprints = [splits[name].fingerprint for name in ("train", "dev") if name in splits]
    return cell.system.traits.trains and cell.corpus_info.splits[split_name].fingerprint in fingerprints


def _validate_labels(cell: Cell, split_name: str, samples: Sequence[Sample]) -> list[str]:
    try:
        return cell.task.validate_predicted_labels(
            split_name, samples, label_map=cell.system.config.label_map, used_splits=cell.corpus_info.splits
        )
    except OutputError as error:
        raise CellFailedError(str(error), cell.log) from None
    except LabelMismatchError as error:
        raise CellFailedError(str(error)) from None


def _apply_metrics(cell: Cell, samples_by_seed: Sequence[Sequence[Sample]]) -> list[MetricResult]:
    seeds = [model.seed for model in cell.models]
    try:
        return [_apply_metric(metric, seeds, samples_by_seed) for metric in cell.metrics]
    except MetricError as error:
        cell.log.parent.mkdir(parents=True, exist_ok=True)
        with cell.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            traceback.print_exception(error, file=log)
        raise CellFailedError(error.reason, cell.log, error.detail) from None


def _apply_metric(
    metric: Metric, seeds: Sequence[int], samples_by_seed: Sequence[Sequence[Sample]]
) -> MetricResult:
    statistics_by_seed = [collect_statistics(metric, samples) for samples in samples_by_seed]
    evaluation = evaluate_metric(metric, statistics_by_seed)
    return MetricResult(
        metric=metric.name,
        signature=evaluation.signature,
        info=evaluation.info if metric.is_plugin else None,
        scores=evaluation.scores,
        labels=evaluation.labels,
        seeds=[
            SeedResult(
                seed=seed,
                score=score,
                statistics=statistics.columns,
                pseudo_values=compute_pseudo_values(metric, statistics.columns) if metric.is_plugin else [],
            )
            for seed, score, statistics in zip(seeds, evaluation.seed_scores, statistics_by_seed, strict=True)
        ],
    )
