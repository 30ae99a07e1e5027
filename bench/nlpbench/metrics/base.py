"""The base classes of all metrics, built-in or plug-in. docs/metrics.md shows how to add one."""

import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any, ClassVar, SupportsFloat

import numpy as np

from nlpbench.metrics.code_digest import compute_code_digest
from nlpbench.metrics.scores import Measure, MetricInfo, ScoreColumn
from nlpbench.stats.bootstrap import Floats
from nlpbench_corpora.documents import TaskName
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.scoring import ScoringOptions

Sample = tuple[Any, Any, Any]
"""`(input, gold, prediction)` of one document.

For summarization: the article, its reference summaries, and the predicted summary. For NER: the tokens or
the raw text, and two lists of `(start, end, label)`. `input` may be None unless `Metric.reads_input` is set.
"""

StatisticColumns = Mapping[str, Sequence[float]]


class MetricError(InputError):
    """A metric raised an exception or returned an invalid value."""

    def __init__(self, metric_name: str, problem: str, detail: str = "") -> None:
        """`detail` may quote the corpus, so records hold only `reason`, the message without it."""
        self.reason = f"The metric {metric_name!r} {problem}"
        self.detail = detail
        super().__init__(f"{self.reason}: {detail}" if detail else self.reason)


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect `sys.stdout`, and file descriptor 1, to which child processes and C libraries write."""
    sys.stdout.flush()
    stdout_descriptor = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)


@contextmanager
def isolate_metric_call(metric_name: str, *, is_plugin: bool) -> Iterator[None]:
    """Raise exceptions and `sys.exit` as MetricError, and keep a plug-in's output out of `--json`."""
    with _redirect_stdout_to_stderr() if is_plugin else nullcontext():
        try:
            yield
        except SystemExit as error:
            if error.code == 128 + signal.SIGTERM:  # raised by the command line's signal handler
                raise
            raise MetricError(metric_name, "called sys.exit", repr(error.code)) from error
        except Exception as error:
            # A built-in metric's InputError already explains itself.
            if isinstance(error, MetricError) or (isinstance(error, InputError) and not is_plugin):
                raise
            raise MetricError(metric_name, f"raised {type(error).__name__}", str(error)) from error


@dataclass(frozen=True, kw_only=True)
class MetricContext:
    """The properties of the data to be scored, and the user's options."""

    language: str = "und"
    options: ScoringOptions = field(default_factory=ScoringOptions)
    reference_count: int = 1
    """Reference summaries per document."""
    read_references: Callable[[], Iterable[str]] = tuple
    """Returns all reference summaries."""
    rules: str | None = None
    """The CNEC tag list. Samples hold all spans, so the metric applies it."""
    is_raw_text: bool = False
    """Whether spans count characters instead of tokens."""


@dataclass
class Statistics:
    columns: dict[str, list[int] | list[float]]
    """Finite numbers, one per document in each column. Records store them."""
    labels: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    """The correct, predicted and gold entity counts of each label, which `compute_scores` must accept."""


class Metric(ABC):
    """Scores a corpus in three steps: `compute_statistics`, `compute_terms` and `compute_scores`.

    A score is a function of the means of per-document terms, so the bootstrap repeats only the last step.
    """

    name: ClassVar[str]
    """The name in suites and in `--metric`."""
    version: ClassVar[int] = 1
    """Part of the signature. Increase it when a change of data or dependencies changes the scores."""
    tasks: ClassVar[tuple[TaskName, ...]] = ("summarization",)
    reads_input: ClassVar[bool] = True
    """False if the metric ignores each sample's `input`. Only then can it score files without sources."""
    option_names: ClassVar[tuple[str, ...]] = ()
    """The fields of `ScoringOptions` that the metric reads."""
    higher_is_better: ClassVar[bool] = True
    minimum: ClassVar[float | None] = None
    maximum: ClassVar[float | None] = None
    """The range of the scores, to which confidence intervals are clipped. None or infinity is unbounded."""
    decimals: ClassVar[int] = 4
    """Decimals of a score in tables. Its confidence interval gets one fewer."""
    empty_document_score: ClassVar[float | None] = None
    """If set, the score of a single document whose terms are all 0."""
    views: tuple[str, ...] = ("score",)
    """The names of the metric's scores, the headline first."""
    measure: Measure = "value"
    """`value` if a score is one number. Otherwise the one of recall and F that gets the interval."""
    is_plugin = False
    """Set by the registry."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        compute_code_digest(cls)  # records the content of the imported files before they can be edited

    def __init__(self, context: MetricContext | None = None) -> None:
        """A subclass adds each setting that affects its scores to `signature`, and loads models lazily."""
        self.context = context or MetricContext()
        self.signature = f"{self.name}|v:{self.version}"

    @abstractmethod
    def compute_statistics(self, samples: Sequence[Sample]) -> Statistics:
        """Return the statistics of all `samples` of a test split, in their order."""

    @classmethod
    def compute_terms(cls, columns: Mapping[str, Floats], view: str) -> Sequence[Floats]:
        """Return the per-document arrays whose means determine the score of `view`.

        `columns` is `Statistics.columns` as arrays. All views must have the same number of terms.
        """
        return [columns[view]]

    @classmethod
    def compute_scores(cls, means: Floats) -> Floats:
        """Map the means of the terms to `(value,)` or `(precision, recall, f1)`, along the last axis."""
        return means

    def validate_references(self, references: list[str]) -> None:  # noqa: B027
        """Raise InputError if the metric does not support `references`. Called before any system runs."""

    @classmethod
    def select_comparison_metric(cls, references: Sequence[str]) -> str | None:
        """Name a metric whose scores `nlpbench score` also prints if they differ. For built-in metrics."""
        return None

    @classmethod
    def get_range(cls) -> tuple[float, float]:
        """Return `minimum` and `maximum`, with an infinity for None."""
        return -inf if cls.minimum is None else cls.minimum, inf if cls.maximum is None else cls.maximum

    @classmethod
    def build_info(cls, measure: Measure) -> MetricInfo:
        """Return the titles and columns for reports. By default each view gets a column with its interval."""
        columns = []
        for view in cls.views:
            label = cls.name if len(cls.views) == 1 else f"{cls.name}-{view}"
            columns.append(ScoreColumn(field=f"metric_{label}", heading=label, view=view, has_interval=True))
        minimum, maximum = cls.get_range()
        return MetricInfo(
            label=columns[0].heading,
            title=columns[0].heading,
            higher_is_better=cls.higher_is_better,
            minimum=minimum if isfinite(minimum) else None,
            maximum=maximum if isfinite(maximum) else None,
            decimals=cls.decimals,
            headline_columns=tuple(columns[1:]),
            secondary_columns=tuple(columns),
        )

    @property
    def info(self) -> MetricInfo:
        return self.build_info(self.measure)


class MeanMetric(Metric):
    """The mean of one value per document."""

    @abstractmethod
    def score_document(self, input: Any, gold: Any, prediction: Any) -> float:
        """Return a finite number between `minimum` and `maximum`. `Sample` describes the parameters."""

    def compute_statistics(self, samples: Sequence[Sample]) -> Statistics:
        minimum, maximum = self.get_range()
        values = []
        for number, sample in enumerate(samples, 1):
            try:
                value = self.score_document(*sample)
            except Exception as error:
                problem = f"raised {type(error).__name__} for document {number}"
                raise MetricError(self.name, problem, str(error)) from error
            if not isinstance(value, SupportsFloat):
                problem = f"returned {type(value).__name__} for document {number}, instead of a number"
                raise MetricError(self.name, problem)
            value = float(value)
            if value < minimum or value > maximum:
                problem = f"returned {value} for document {number}, outside its range [{minimum}, {maximum}]"
                raise MetricError(self.name, problem)
            values.append(value)
        return Statistics({self.views[0]: values})


class PercentageMetric(Metric):
    """A comparison of the prediction with the gold, from 0 to 100."""

    reads_input = False
    minimum = 0
    maximum = 100
    decimals = 2


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
