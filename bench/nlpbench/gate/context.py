"""The state that all cells of one check share, and the quality scores of one side, base or head."""

from collections.abc import Collection
from dataclasses import dataclass

from nlpbench.console.progress import ProgressReporter
from nlpbench.gate.baseline.sources import Base, Revision
from nlpbench.gate.baseline.used_files import ObservedCell
from nlpbench.gate.statistics import SequentialTest
from nlpbench.gate.verdicts import Aspect
from nlpbench.host.errors import CellFailedError
from nlpbench.records.schema import Dependencies, MetricResult, Quality, Record
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import merge_dependencies
from nlpbench.runner.pipeline import Pipeline
from nlpbench.suite.schema import CheckConfig


class SideFailedError(Exception):
    """Wraps `failure` with the `cell` that raised it, which identifies the side."""

    def __init__(self, cell: Cell, failure: CellFailedError) -> None:
        self.cell = cell
        self.failure = failure


@dataclass(frozen=True, kw_only=True)
class QualityScores:
    """One side's scores on the test splits."""

    splits: dict[str, Quality]
    model_digests: list[str]

    @staticmethod
    def from_record(record: Record) -> QualityScores:
        model_digests = [training.model_digest for training in record.training]
        return QualityScores(splits=record.quality, model_digests=model_digests)

    def get_headline(self, split: str) -> MetricResult:
        return self.splits[split].metrics[0]

    def get_seed_scores(self, split: str) -> list[float]:
        return [seed.score for seed in self.get_headline(split).seeds]

    def has_same_outputs(self, other: QualityScores) -> bool:
        return all(
            self.splits[split].outputs_digest == quality.outputs_digest
            for split, quality in other.splits.items()
        )


@dataclass(frozen=True, kw_only=True)
class LiveResult(QualityScores):
    """The scores of a side that ran in this check. Unlike a stored record, it has outputs and can rerun."""

    revision: Revision
    cell: ObservedCell
    dependencies: Dependencies
    """What training and prediction read."""
    outputs: dict[str, list[object]]


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    head: Revision
    base: Base
    config: CheckConfig
    aspects: Collection[Aspect]
    example_count: int
    """The number of documents to quote for a quality regression."""
    sequential_test: SequentialTest
    reporter: ProgressReporter
    pipeline: Pipeline

    def score_cell(self, revision: Revision, cell: ObservedCell) -> LiveResult:
        try:
            scores = self.pipeline.score_cell(cell, "" if revision is self.head else " in the base")
        except CellFailedError as failure:
            raise SideFailedError(cell, failure) from None
        return LiveResult(
            splits=scores.quality.splits,
            model_digests=[manifest.training.model_digest for manifest in scores.manifests],
            revision=revision,
            cell=cell,
            dependencies=merge_dependencies(
                [scores.quality.dependencies, *(manifest.dependencies for manifest in scores.manifests)]
            ),
            outputs=scores.quality.outputs,
        )
