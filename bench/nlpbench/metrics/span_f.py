"""Strict span F-score, flat or nested, with CNEC's rules as an option."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nlpbench.metrics.base import MetricContext, PercentageMetric, Sample, Statistics, divide_or_zero
from nlpbench.metrics.scores import Measure, MetricInfo, ScoreColumn
from nlpbench.stats.bootstrap import Floats
from nlpbench_corpora.cnec import CONTAINERS, SCORED_TAGS
from nlpbench_corpora.documents import Span
from nlpbench_corpora.errors import InputError, format_suggestion

_COUNT_NAMES = ("correct", "predicted", "gold")

MatchKey = tuple[Any, ...]
"""Two entities match in a view if their keys are equal. The first element is the span's start."""

_VIEWS: dict[str, Callable[[list[Span]], Iterable[MatchKey]]] = {
    "types": lambda spans: spans,
    "supertypes": lambda spans: [(start, end, label[0]) for start, end, label in spans],
    "spans": lambda spans: [span[:2] for span in spans],
    "types_one_word": lambda spans: [span for span in spans if span[1] - span[0] == 1],
    "types_two_word": lambda spans: [span for span in spans if span[1] - span[0] == 2],
}


class ConcatenatedSpans(NamedTuple):
    """The spans of all documents, offset as if the documents were concatenated, for counting in one pass."""

    gold: list[Span]
    predicted: list[Span]
    bounds: Sequence[int]
    """The offset of each document, followed by the end of the last one."""

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[Sequence[Span], Sequence[Span]]]) -> Self:
        """`pairs` has the gold and the predicted spans of each document."""
        pairs = list(pairs)
        stride = max([span[1] for pair in pairs for spans in pair for span in spans], default=1)
        bounds = range(0, stride * len(pairs) + 1, stride)
        gold, predicted = (
            [
                (offset + start, offset + end, label)
                for offset, pair in zip(bounds, pairs, strict=False)
                for start, end, label in pair[side]
            ]
            for side in (0, 1)
        )
        return cls(gold, predicted, bounds)


def _count_by_document(keys: Collection[MatchKey], bounds: NDArray[np.int64]) -> list[int]:
    starts = np.fromiter(map(itemgetter(0), keys), np.int64, len(keys))
    counts: list[int] = np.diff(np.searchsorted(np.sort(starts, kind="stable"), bounds)).tolist()
    return counts


class SpanF(PercentageMetric):
    name = "span-f"
    tasks = ("ner",)
    views: tuple[str, ...] = ("types",)
    measure = "f1"
    empty_document_score = 100  # no gold entity and no predicted one

    def __init__(self, context: MetricContext | None = None) -> None:
        super().__init__(context)
        rules = self.context.rules
        if rules is not None and rules not in SCORED_TAGS:
            raise InputError(f"There are no rules named {rules!r}. {format_suggestion(rules, SCORED_TAGS)}")
        if rules and self.context.is_raw_text:
            raise InputError(f"CNEC's rules count tokens, so they do not apply to raw text. Remove {rules=}.")
        self._scored_tags = SCORED_TAGS[rules] if rules else None
        tags = "all"
        if self._scored_tags:
            self.views = tuple(_VIEWS)
            tags = f"{rules}({len(self._scored_tags - CONTAINERS)}+ACPT)"
        self.signature += f"|match:strict|avg:micro|tags:{tags}"
        if self.context.is_raw_text:
            self.signature += "|unit:character"

    def _filter_spans(self, spans: list[Span]) -> list[Span]:
        tags = self._scored_tags
        return spans if tags is None else [span for span in spans if span[2] in tags]

    def compute_statistics(self, samples: Sequence[Sample]) -> Statistics:
        return self.count_matches(ConcatenatedSpans.from_pairs([sample[1:] for sample in samples]))

    def count_matches(self, spans: ConcatenatedSpans) -> Statistics:
        sides = self._filter_spans(spans.gold), self._filter_spans(spans.predicted)
        groups: list[Collection[MatchKey]] = []
        for view in self.views:
            # Unlike sets, dicts keep the order of the text, which has better memory locality.
            gold, predicted = (dict.fromkeys(_VIEWS[view](side)) for side in sides)
            groups += list(filter(gold.__contains__, predicted)), predicted, gold
        names = [f"{view}.{count_name}" for view in self.views for count_name in _COUNT_NAMES]
        correct_counts, predicted_counts, gold_counts = (
            Counter(map(itemgetter(2), group)) for group in groups[:3]
        )
        bounds = np.array(spans.bounds)
        return Statistics(
            {name: _count_by_document(group, bounds) for name, group in zip(names, groups, strict=True)},
            {
                label: (correct_counts[label], predicted_counts[label], gold_counts[label])
                for label in sorted(predicted_counts | gold_counts)
            },
        )

    @classmethod
    def compute_terms(cls, columns: Mapping[str, Floats], view: str) -> Sequence[Floats]:
        return [columns[f"{view}.{count_name}"] for count_name in _COUNT_NAMES]

    @classmethod
    def compute_scores(cls, means: Floats) -> Floats:
        correct, predicted, gold = np.split(means, 3, axis=-1)
        precision = divide_or_zero(correct, predicted)
        recall = divide_or_zero(correct, gold)
        f1 = divide_or_zero(2 * correct, predicted + gold)
        return 100 * np.concatenate([precision, recall, f1], axis=-1)

    @classmethod
    def build_info(cls, measure: Measure) -> MetricInfo:
        return replace(
            super().build_info(measure),
            title="F",
            has_label_scores=True,
            headline_columns=(
                ScoreColumn(field="precision", heading="P", view="types", measure="precision"),
                ScoreColumn(field="recall", heading="R", view="types", measure="recall"),
            ),
            secondary_columns=(),
        )
