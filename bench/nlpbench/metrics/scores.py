"""Unrounded scores, and the description of a metric that reports need. Records store both."""

from dataclasses import dataclass
from typing import Literal

Measure = Literal["f1", "recall", "value"]


def get_measure_index(measure: Measure) -> int:
    """Return the index of `measure` in `(precision, recall, f1)` or in `(value,)`."""
    return 1 if measure == "recall" else -1


@dataclass(frozen=True)
class Score:
    precision: float
    recall: float
    f1: float
    interval: tuple[float, float] | None
    """The 95% confidence interval of `value`. None for fewer than 30 documents."""
    measure: Measure = "f1"
    """The field that `value` returns. For the measure `value`, as in VERT, all three fields are equal."""

    @property
    def measure_index(self) -> int:
        return get_measure_index(self.measure)

    @property
    def value(self) -> float:
        return (self.precision, self.recall, self.f1)[self.measure_index]


@dataclass(frozen=True)
class LabelScore:
    precision: float
    recall: float
    f1: float
    correct: int
    predicted: int
    gold: int


@dataclass(frozen=True, kw_only=True)
class ScoreColumn:
    """A leaderboard column that shows the attribute `measure` of the `Score` of `view`."""

    field: str
    """The column's name in CSV and JSON."""
    heading: str
    view: str
    measure: Literal["precision", "recall", "f1", "value"] = "value"
    has_interval: bool = False
    """Whether tables show the confidence interval, and rows have `<field>_low` and `<field>_high`."""
    duplicate_of: str | None = None
    """Tables omit the column if it equals this field in every row."""


@dataclass(frozen=True, kw_only=True)
class MetricInfo:
    """How reports and the gate interpret a metric. `Metric` documents the fields that it shares."""

    label: str
    """The headline score's name in CSV and JSON."""
    title: str
    """The headline score's name in tables."""
    higher_is_better: bool = True
    minimum: float | None = None
    maximum: float | None = None
    decimals: int = 2
    has_label_scores: bool = False
    headline_columns: tuple[ScoreColumn, ...] = ()
    """The main table's additional columns if the metric is the headline."""
    secondary_columns: tuple[ScoreColumn, ...] = ()
    """The main table's columns if another metric is the headline."""
    detail_columns: tuple[ScoreColumn, ...] = ()
    detail_caption: str | None = None
    """The table of all `detail_columns` is shown only if one of the metrics has a caption."""

    @property
    def sign(self) -> int:
        """The factor that turns an increase of the score into an improvement."""
        return 1 if self.higher_is_better else -1

    def scale_tolerance(self, percent: float, base_score: float) -> float:
        """Return `percent` of the metric's range, or of `base_score` if the range is unbounded."""
        if self.minimum is None or self.maximum is None:
            return percent * abs(base_score) / 100
        return percent * ((self.maximum - self.minimum) / 100)
