"""The base class of tasks, which validate outputs and provide metrics and training examples."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from nlpbench.metrics.base import Metric, Sample
from nlpbench.tasks.units import DOCUMENT_UNITS
from nlpbench_corpora.corpus import Corpus, Split
from nlpbench_corpora.documents import Document, TaskName
from nlpbench_corpora.errors import InputError


class OutputError(ValueError):
    """An adapter's output has the wrong type or value for its task."""


class LabelMismatchError(ValueError):
    """The predicted labels are the corpus's under other names, so the score would be misleading."""


class Task(ABC):
    """A task, bound to one corpus."""

    name: ClassVar[TaskName]
    default_metrics: ClassVar[tuple[str, ...]]
    has_entities: ClassVar[bool] = False
    """Whether the gold and the predictions are labelled spans."""
    accepts_label_map: ClassVar[bool] = False
    accepts_tagger: ClassVar[bool] = False
    """Whether a system of this task may set the suite key `tagger`."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    @property
    def document_unit(self) -> str:
        return DOCUMENT_UNITS[self.name, self.corpus.is_raw].name

    @property
    def container_parts(self) -> Mapping[str, str]:
        """The rules by which the worker rebuilds CNEC's containers around a flat tagger's entities."""
        return {}

    @property
    def row_fields(self) -> tuple[str, str] | None:
        """The source and target fields that records show, if the task has a choice of them."""
        return None

    @property
    def metric_names(self) -> Sequence[str]:
        """The names of the corpus's metrics, the headline first."""
        return self.corpus.scoring.metrics or self.default_metrics

    def create_metrics(self) -> list[Metric]:
        """Return the corpus's metrics, the headline first. Raise InputError if they cannot score it."""
        try:
            return self._create_metrics()
        except InputError as error:
            raise InputError(f"The corpus {self.corpus.name}: {error}") from None

    @abstractmethod
    def _create_metrics(self) -> list[Metric]: ...

    @abstractmethod
    def generate_examples(self, split: Split, nested: bool) -> Iterator[tuple[Any, Any]]:
        """Yield `(input, target)` for training. `nested` tells whether the system learns nested entities."""

    @abstractmethod
    def validate_output(self, input: Any, output: Any) -> Any:
        """Return an adapter's JSON-decoded `output` for `input` in canonical form, or raise OutputError."""

    @abstractmethod
    def format_output(self, document: Document, output: Any) -> str:
        """Return the validated `output` for `document` as text."""

    @abstractmethod
    def format_gold(self, document: Document) -> str: ...

    def apply_label_map(self, outputs: list[Any], label_map: Mapping[str, str]) -> list[Any]:
        """Return the validated `outputs` with their labels renamed or dropped."""
        return outputs

    def validate_predicted_labels(
        self,
        split_name: str,
        samples: Sequence[Sample],
        *,
        label_map: Mapping[str, str],
        used_splits: Iterable[str],
    ) -> list[str]:
        """Raise LabelMismatchError or OutputError if the labels in `samples` make the score misleading.

        Otherwise return a warning for any label that `used_splits` lack. `label_map` has been applied.
        """
        return []


def get_type_name(value: Any) -> str:
    """Name the type of an output for an error message. Its value may be corpus text, which records omit."""
    return str(value["type"]) if isinstance(value, dict) and list(value) == ["type"] else type(value).__name__
