"""The task of summarization."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from nlpbench.metrics.base import Metric, MetricContext, isolate_metric_call
from nlpbench.metrics.registry import create_metrics
from nlpbench.metrics.rouge_raw import RougeRawFull
from nlpbench.tasks.base import OutputError, Task, get_type_name
from nlpbench_corpora.corpus import Split
from nlpbench_corpora.documents import Document
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.rows import detect_row_format
from nlpbench_corpora.formats.summaries import count_references
from nlpbench_corpora.util.file_cache import get_or_compute
from nlpbench_corpora.util.hashing import compute_source_digest


class Summarization(Task):
    name = "summarization"
    default_metrics = (RougeRawFull.name,)
    accepts_tagger = True

    @property
    def row_fields(self) -> tuple[str, str] | None:
        test = self.corpus.splits["test"]
        return test.options.article_fields if detect_row_format(test.files[0], test.options) else None

    def _create_metrics(self) -> list[Metric]:
        corpus = self.corpus
        test = corpus.splits["test"]
        context = MetricContext(
            language=corpus.language,
            options=corpus.scoring,
            reference_count=count_references(test.files, test.options),
            read_references=partial(_read_references, test),
        )
        metrics = create_metrics(self.metric_names, self.name, context)
        for metric, name in product(metrics, corpus.test_splits):
            _validate_references(metric, corpus.splits[name])
        return metrics

    def generate_examples(self, split: Split, nested: bool) -> Iterator[tuple[Any, Any]]:
        return ((article.input, article.gold[0]) for article in split)

    def validate_output(self, input: Any, output: Any) -> str:
        if not isinstance(output, str):
            raise OutputError(f"expected a string, got {get_type_name(output)}")
        return output

    def format_output(self, document: Document, output: Any) -> str:
        return str(output)

    def format_gold(self, document: Document) -> str:
        return str(document.gold[0])


def _read_references(split: Split) -> Iterator[str]:
    for article in split:
        yield from map(str, article.gold)


def _validate_references(metric: Metric, split: Split) -> None:
    """Raise InputError if `metric` does not support the references. The result is cached for each split."""
    if type(metric).validate_references is Metric.validate_references:  # avoids reading the split
        return

    def find_error_message() -> str | None:
        references = list(_read_references(split))
        with isolate_metric_call(metric.name, is_plugin=metric.is_plugin):
            try:
                metric.validate_references(references)
            except InputError as error:
                return str(error)
        return None

    metrics_digest = compute_source_digest(Path(__file__).parent.parent / "metrics")
    cache_key = ["references", metric.signature, split.content.fingerprint, metrics_digest]
    if message := get_or_compute(cache_key, split.files, find_error_message):
        raise InputError(message)
