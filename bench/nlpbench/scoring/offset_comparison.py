"""Detects the offset conventions of two files from the number of spans that match under each."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from nlpbench.tasks.alignment import is_mostly_misaligned
from nlpbench_corpora.documents import PartlyAnnotated, RawText, trim_spans
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.detection import detect_entity_format
from nlpbench_corpora.formats.entities import read_annotated_documents
from nlpbench_corpora.formats.entity_rows import detect_entity_fields
from nlpbench_corpora.formats.offsets import (
    CONVENTIONS,
    OffsetSample,
    Range,
    StoredSpan,
    StoredText,
    convert_offsets,
    cuts_word,
    is_before_hangul,
)
from nlpbench_corpora.formats.options import Offsets, ReadOptions
from nlpbench_corpora.formats.span_rows import read_stored_spans, select_offsets

_MIN_GAINED_MATCHES = 3
_MIN_GAIN_TO_LOSS_RATIO = 3
_MIN_GAINED_SHARE = 0.1
_SKIP_ADVICE = "--offsets code-points disables this check."

_SpanCounts = Counter[tuple[str, int, int]]
"""Text, start and end. Labels are ignored, since `--map` may rename them."""
_OffsetsPair = tuple[Offsets, Offsets]


@dataclass(kw_only=True)
class _Side:
    """The gold or the predicted file."""

    path: Path
    options: ReadOptions
    offsets: Offsets
    """The convention that the file is read with."""
    has_span_rows: bool
    texts: list[StoredText] = field(default_factory=list)

    @property
    def is_checked(self) -> bool:
        return self.has_span_rows and self.options.offsets != "code-points"

    def list_allowed_offsets(self) -> list[Offsets]:
        """Return the candidate conventions. `options.offsets` may be intended for the other file only."""
        return (
            [self.options.offsets, "code-points"]
            if self.is_checked and self.options.offsets
            else [self.offsets]
        )

    def get_read_options(self) -> ReadOptions:
        if not self.is_checked:
            return self.options
        offsets = None if self.offsets == "code-points" else self.offsets
        return replace(self.options, offsets=offsets, force_offsets=True)

    def count_spans(self, offsets: Offsets) -> _SpanCounts:
        counts: _SpanCounts = Counter()
        for text, spans in self.texts:
            current_ranges = convert_offsets(text, spans, self.offsets)
            ranges = current_ranges if offsets == self.offsets else convert_offsets(text, spans, offsets)
            for current, converted in zip(current_ranges, ranges, strict=True):
                if converted is None or _adds_korean_particle(text, current, converted):
                    continue
                # Trimming a range that `offsets` extends over a space would hide the lost match.
                span = (*converted, "")
                for start, end, _ in trim_spans(text, [span]) if converted == current else [span]:
                    counts[text, start, end] += 1
        return counts


def _adds_korean_particle(text: str, current: Range | None, converted: Range) -> bool:
    """Whether `converted` only extends `current` to the end of its word, as a word-level tagger does."""
    if current is None or current[0] != converted[0] or current[1] >= converted[1]:
        return False
    return is_before_hangul(text, current[1]) and not is_before_hangul(text, converted[1])


def _get_span_row_options(path: Path, options: ReadOptions) -> ReadOptions | None:
    """Return `options` with the fields of the text and the spans, or None for any other content."""
    has_rows = detect_entity_format(path, options) in ("jsonl", "parquet")
    fields = detect_entity_fields(path, options) if has_rows else None
    return replace(options, source=fields.source, target=fields.target) if fields and fields.is_raw else None


def _read_stored_texts(path: Path, options: ReadOptions) -> Iterator[StoredText]:
    if row_options := _get_span_row_options(path, options):
        yield from ((text, spans) for _, text, spans in read_stored_spans(path, row_options))
    elif options.raw_text:
        for annotated in read_annotated_documents(path, options):
            document = annotated.document if isinstance(annotated, PartlyAnnotated) else annotated
            if isinstance(document, RawText):
                yield document.input, [StoredSpan(*span, None) for span in document.gold]


def _create_side(path: Path, options: ReadOptions) -> _Side:
    row_options = _get_span_row_options(path, options)
    offsets = select_offsets(path, row_options) if row_options else "code-points"
    return _Side(path=path, options=options, offsets=offsets, has_span_rows=row_options is not None)


class OffsetComparison:
    """Compares a sample of the gold texts with their predictions. It is empty unless a file has span rows."""

    def __init__(self, gold: tuple[Path, ReadOptions], predicted: tuple[Path, ReadOptions]) -> None:
        self._gold = _create_side(*gold)
        self._predicted = _create_side(*predicted)
        if not (self._gold.is_checked or self._predicted.is_checked):
            return
        sample = OffsetSample()
        for text, spans in _read_stored_texts(*gold):
            sample.add_text(text, spans)
        sampled_texts = {text for text, _ in sample.texts}
        self._gold.texts = sample.texts
        self._predicted.texts = [
            stored for stored in _read_stored_texts(*predicted) if stored[0] in sampled_texts
        ]
        allowed = product(self._gold.list_allowed_offsets(), self._predicted.list_allowed_offsets())
        if best_candidate := self._find_better_offsets(allowed):
            self._gold.offsets, self._predicted.offsets = best_candidate[0]

    def get_read_options(self) -> tuple[ReadOptions, ReadOptions]:
        """Return the gold and predicted options, with `offsets` set only for a file that needs conversion."""
        return self._gold.get_read_options(), self._predicted.get_read_options()

    def validate_offsets(self) -> None:
        """Raise InputError if a file's offsets appear to follow another convention than the selected one."""
        gold, predicted = self._gold, self._predicted
        candidates = [(offsets, predicted.offsets) for offsets in CONVENTIONS if gold.is_checked]
        candidates += [(gold.offsets, offsets) for offsets in CONVENTIONS if predicted.is_checked]
        if best_candidate := self._find_better_offsets(candidates):
            (gold_offsets, predicted_offsets), gained_count = best_candidate
            side, offsets = (
                (gold, gold_offsets) if gold_offsets != gold.offsets else (predicted, predicted_offsets)
            )
            raise InputError(
                f"{side.path}: {gained_count:,} spans match the other file only if the offsets are "
                f"{CONVENTIONS[offsets].description}. Pass --offsets {gold_offsets} --predicted-offsets "
                f"{predicted_offsets}. {_SKIP_ADVICE}"
            )
        for side in (gold, predicted):
            if side.is_checked:
                _validate_word_boundaries(side)

    def _find_better_offsets(self, candidates: Iterable[_OffsetsPair]) -> tuple[_OffsetsPair, int] | None:
        """Return the candidate that clearly matches more spans than the current pair, and its new matches."""
        current = self._gold.offsets, self._predicted.offsets
        candidates = [candidate for candidate in candidates if candidate != current]
        if not candidates:
            return None
        gold_spans = self._gold.count_spans(current[0])
        predicted_spans = self._predicted.count_spans(current[1])
        current_matches = gold_spans & predicted_spans
        gained_counts: dict[_OffsetsPair, int] = {}
        for candidate in candidates:
            new_gold = gold_spans if candidate[0] == current[0] else self._gold.count_spans(candidate[0])
            new_predicted = (
                predicted_spans if candidate[1] == current[1] else self._predicted.count_spans(candidate[1])
            )
            matches = new_gold & new_predicted
            gained_count = (matches - current_matches).total()
            lost_count = (current_matches - matches).total()
            moved_count = (gold_spans - new_gold).total() + (predicted_spans - new_predicted).total()
            # Few spans follow an emoji, and a boundary error rarely equals the shift that it causes.
            changed_offsets = {*current, *candidate} - {"code-points"}
            min_count = 1 if changed_offsets == {"utf-16"} else _MIN_GAINED_MATCHES
            is_frequent = gained_count >= max(min_count, _MIN_GAINED_SHARE * moved_count)
            if is_frequent and gained_count > _MIN_GAIN_TO_LOSS_RATIO * lost_count:
                gained_counts[candidate] = gained_count
        return max(gained_counts.items(), key=lambda item: item[1], default=None)


def _validate_word_boundaries(side: _Side) -> None:
    spans = side.count_spans(side.offsets)
    misaligned_count = sum(count for span, count in spans.items() if cuts_word(*span))
    if is_mostly_misaligned(misaligned_count, spans.total()):
        raise InputError(
            f"{side.path}: {misaligned_count:,} of {spans.total():,} sampled spans start or end inside a "
            f"word if the offsets are {CONVENTIONS[side.offsets].description}. Correct the offsets, or name "
            f"their convention with --offsets. {_SKIP_ADVICE}"
        )
