"""Matches predicted spans with gold spans, and classifies each error."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import pairwise
from typing import Literal, NamedTuple

from nlpbench_corpora.documents import AnnotatedDocument, Sentence, Span, get_document_text

Kind = Literal["correct", "wrong label", "wrong boundary", "missed", "spurious"]
ERROR_KINDS: tuple[Kind, ...] = ("wrong label", "wrong boundary", "missed", "spurious")


class Match(NamedTuple):
    kind: Kind
    gold: Span | None
    predicted: Span | None


def _compute_overlap_length(left: Span, right: Span) -> int:
    return min(left[1], right[1]) - max(left[0], right[0])


def _find_overlapping_pairs(gold: Iterable[Span], predicted: Iterable[Span]) -> Iterator[tuple[Span, Span]]:
    """Yield each overlapping (gold, predicted) pair, in time linear in the spans and pairs after sorting."""
    open_spans: dict[bool, list[Span]] = {True: [], False: []}
    for span, is_gold in sorted([*((span, True) for span in gold), *((span, False) for span in predicted)]):
        open_spans[not is_gold] = [
            open_span for open_span in open_spans[not is_gold] if open_span[1] > span[0]
        ]
        for open_span in open_spans[not is_gold]:
            yield (span, open_span) if is_gold else (open_span, span)
        open_spans[is_gold].append(span)


def match_spans(gold: Iterable[Span], predicted: Iterable[Span]) -> list[Match]:
    """Put each span in exactly one match.

    Overlapping spans are paired by equal boundaries first, then by equal label, then by longest overlap.
    """
    unmatched_gold, unmatched_predicted = set(gold), set(predicted)
    correct = unmatched_gold & unmatched_predicted
    unmatched_gold -= correct
    unmatched_predicted -= correct
    matches = [Match("correct", span, span) for span in sorted(correct)]
    for gold_span, predicted_span in sorted(
        _find_overlapping_pairs(unmatched_gold, unmatched_predicted),
        key=lambda pair: (
            pair[0][:2] != pair[1][:2],
            pair[0][2] != pair[1][2],
            -_compute_overlap_length(*pair),
            pair,
        ),
    ):
        if gold_span in unmatched_gold and predicted_span in unmatched_predicted:
            unmatched_gold.remove(gold_span)
            unmatched_predicted.remove(predicted_span)
            kind: Kind = "wrong label" if gold_span[:2] == predicted_span[:2] else "wrong boundary"
            matches.append(Match(kind, gold_span, predicted_span))
    matches += [Match("missed", span, None) for span in sorted(unmatched_gold)]
    return matches + [Match("spurious", None, span) for span in sorted(unmatched_predicted)]


def compute_confusion_matrix(matches: Iterable[Match]) -> Counter[tuple[str | None, str | None]]:
    """Count (gold label, predicted label) pairs over exact spans, with None for an absent span.

    A wrong boundary counts as one false negative and one false positive.
    """
    counts: Counter[tuple[str | None, str | None]] = Counter()
    for kind, gold, predicted in matches:
        labels = gold[2] if gold else None, predicted[2] if predicted else None
        counts.update([(labels[0], None), (None, labels[1])] if kind == "wrong boundary" else [labels])
    return counts


class Segment(NamedTuple):
    text: str
    kind: Kind | None
    """The kind of the shortest span that covers the segment."""
    start_count: int
    """The number of spans that start here."""
    ending_spans: list[tuple[str, Kind]]
    """The label and kind of each span that ends here, the innermost first."""
    separator: str


def split_into_segments(document: AnnotatedDocument, spans: Iterable[tuple[Span, Kind]]) -> list[Segment]:
    """Split `document` at the start and end of each of `spans`."""
    by_length = sorted(spans, key=lambda item: item[0][1] - item[0][0])
    starting = defaultdict[int, list[tuple[int, int, Kind]]](list)
    ending = defaultdict[int, list[tuple[str, Kind]]](list)
    for rank, ((start, end, label), kind) in enumerate(by_length):
        starting[start].append((rank, end, kind))
        ending[end].append((label, kind))
    separator = " " if isinstance(document, Sentence) else ""
    covering: list[tuple[int, int, Kind]] = []  # a heap, with the shortest span first
    segments = []
    for first, last in pairwise(sorted({0, len(document.input), *starting, *ending})):
        for entry in starting[first]:
            heappush(covering, entry)
        while covering and covering[0][1] <= first:
            heappop(covering)
        shortest_kind = covering[0][2] if covering else None
        text = get_document_text(document, first, last)
        segments.append(
            Segment(
                text=text,
                kind=shortest_kind,
                start_count=len(starting[first]),
                ending_spans=ending[last],
                separator=separator,
            )
        )
    return segments
