"""The metrics and metric options with which a corpus is scored."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class VertOptions:
    encoder: str | None = None
    """A sentence-transformers model, or the file of InferSent's weights."""
    glove: str | None = None
    """InferSent's word vectors."""
    vectors: str | None = None
    """For Word Mover's Distance: a vector file, or a model with input embeddings. Defaults to the encoder."""
    alpha: float | None = None
    formula: Literal["linear", "tanh"] = "linear"


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    metrics: tuple[str, ...] = ()
    """Metric names, the headline first. If empty, the task's default metrics."""
    stem: bool = True
    max_bytes: int | None = None
    measure: Literal["f1", "recall"] = "f1"
    """`stem`, `max_bytes` and `measure` apply to `rouge`."""
    vert: VertOptions = field(default_factory=VertOptions)
    explicit_options: tuple[str, ...] = ()
    """The names of the options that the user set. A selected metric must read each of them."""


SUMECZECH = ScoringOptions(metrics=("rouge-raw", "rouge-raw-full"))
DUC = ScoringOptions(metrics=("rouge",), max_bytes=75, measure="recall")
GIGAWORD = ScoringOptions(metrics=("rouge",))
