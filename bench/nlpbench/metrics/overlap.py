"""N-gram and subsequence overlap, the base of every variant of ROUGE."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from rapidfuzz.distance import LCSseq

from nlpbench.metrics.base import PercentageMetric, Sample, Statistics, divide_or_zero
from nlpbench.metrics.scores import Measure, MetricInfo, ScoreColumn
from nlpbench.stats.bootstrap import Floats

_DOCUMENT_CHUNK_SIZE = 256

_ColumnMeasure = Literal["precision", "recall", "f1"]
_COLUMN_MEASURES: tuple[_ColumnMeasure, ...] = ("precision", "recall", "f1")


def _create_column(view: str, measure: _ColumnMeasure) -> ScoreColumn:
    field = f"rouge_{view.lower()}_{measure}"
    return ScoreColumn(field=field, heading=f"{view} {measure[0].upper()}", view=view, measure=measure)


# All variants of ROUGE share these fields. Reports fill them from the first variant of a record.
_DETAIL_COLUMNS = tuple(
    _create_column(view, measure) for view in ("1", "2", "L", "Lsum") for measure in _COLUMN_MEASURES
)


def _count_clipped_overlap(left: Sequence[Hashable], right: Sequence[Hashable]) -> int:
    distinct = set(left)
    shared = distinct.intersection(right)
    if not shared or len(distinct) == len(left):
        return len(shared)
    left_counts, right_counts = (Counter(filter(shared.__contains__, side)) for side in (left, right))
    return sum([min(count, right_counts[item]) for item, count in left_counts.items()])


def count_overlap(predicted: list[str], reference: list[str]) -> tuple[int, ...]:
    """Return the values of `Overlap.column_names` for one pair of token lists."""
    unigram_hits = lcs_length = _count_clipped_overlap(predicted, reference)
    bigram_hits = 0
    if unigram_hits > 1:
        lcs_length = LCSseq.similarity(predicted, reference)
    if lcs_length > 1:
        bigram_hits = _count_clipped_overlap(list(pairwise(predicted)), list(pairwise(reference)))
    predicted_length, gold_length = len(predicted), len(reference)
    predicted_bigrams = predicted_length - 1 if predicted_length else 0
    gold_bigrams = gold_length - 1 if gold_length else 0
    return (
        unigram_hits,
        bigram_hits,
        lcs_length,
        predicted_length,
        predicted_bigrams,
        gold_length,
        gold_bigrams,
    )


class Overlap[Tokenized](PercentageMetric):
    """ROUGE-1, -2 and -L over the tokens of a subclass's tokenizer, averaged over documents."""

    views: tuple[str, ...] = ("1", "2", "L")
    measure: Measure = "f1"
    column_names: tuple[str, ...] = (
        "1.hits", "2.hits", "L.hits", "1.predicted", "2.predicted", "1.gold", "2.gold",
    )  # fmt: skip

    @abstractmethod
    def tokenize_texts(self, texts: list[str]) -> Iterator[Tokenized]: ...

    @abstractmethod
    def count_pair(self, predicted: Tokenized, reference: Tokenized) -> tuple[int, ...]:
        """Return one count for each of `column_names`."""

    def compute_statistics(self, samples: Sequence[Sample]) -> Statistics:
        self.validate_references([text for _, references, _ in samples for text in references])
        counts: list[int] = []
        count_pair = self.count_pair
        for start in range(0, len(samples), _DOCUMENT_CHUNK_SIZE):
            chunk = samples[start : start + _DOCUMENT_CHUNK_SIZE]
            gold = self.tokenize_texts([text for _, references, _ in chunk for text in references])
            summaries = self.tokenize_texts([summary for _, _, summary in chunk])
            for (_, references, _), predicted in zip(chunk, summaries, strict=True):
                if len(references) == 1:
                    counts += count_pair(predicted, next(gold))
                else:
                    counts += map(
                        sum, zip(*(count_pair(predicted, next(gold)) for _ in references), strict=True)
                    )
        names = self.column_names
        return Statistics({name: counts[index :: len(names)] for index, name in enumerate(names)})

    @classmethod
    def compute_terms(cls, columns: Mapping[str, Floats], view: str) -> Sequence[Floats]:
        ngram_size = "2" if view == "2" else "1"
        hits = columns[f"{view}.hits"]
        predicted, gold = columns[f"{ngram_size}.predicted"], columns[f"{ngram_size}.gold"]
        return (
            divide_or_zero(hits, predicted),
            divide_or_zero(hits, gold),
            divide_or_zero(2 * hits, predicted + gold),
        )

    @classmethod
    def compute_scores(cls, means: Floats) -> Floats:
        return 100 * means

    @classmethod
    def build_info(cls, measure: Measure) -> MetricInfo:
        info = super().build_info(measure)
        bigram, lcs, summary_lcs = (
            replace(column, heading=f"-{column.heading}")
            for column in _DETAIL_COLUMNS
            if column.measure == measure and column.view != "1"
        )
        return replace(
            info,
            title=f"{info.label.upper()} {measure[0].upper()}",
            headline_columns=(bigram, lcs, replace(summary_lcs, duplicate_of=lcs.field)),
            secondary_columns=(),
            detail_columns=_DETAIL_COLUMNS,
            detail_caption="ROUGE 1, 2 and L in full: precision, recall and F.",
        )
