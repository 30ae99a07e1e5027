"""Computes the strict span F-score of named entities from spans, tag sequences or files."""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, repeat
from os import PathLike
from pathlib import Path
from typing import get_args

from nlpbench.metrics.base import MetricContext
from nlpbench.metrics.evaluation import Evaluation, evaluate_metric
from nlpbench.metrics.labels import find_label_mismatch, get_identity_labels
from nlpbench.metrics.span_f import ConcatenatedSpans, SpanF
from nlpbench.scoring.entity_files import PredictedFile, read_entity_pairs
from nlpbench.scoring.streams import spool_streams
from nlpbench.scoring.validation import validate_document_counts
from nlpbench_corpora.cnec import SCORED_TAGS, validate_cnec_tags
from nlpbench_corpora.documents import Span, map_labels
from nlpbench_corpora.errors import InputError, format_suggestion
from nlpbench_corpora.formats.options import Offsets, ReadOptions
from nlpbench_corpora.formats.text_files import get_format_suffix
from nlpbench_corpora.tags import OUTSIDE, TagError, decode_tags

# Another tag set may share a few names with CNEC's.
_MAX_COINCIDENTAL_CNEC_TAGS = 10


def score_spans(
    gold: Sequence[Iterable[Span]],
    predicted: Sequence[Iterable[Span]],
    *,
    rules: str | None = None,
    label_map: Mapping[str, str] | None = None,
    intervals: bool = True,
) -> Evaluation:
    """Return the strict F-score of `(start, end, label)` spans, with one list of spans per sentence."""
    validate_document_counts(gold, predicted)
    sentences = enumerate(zip(gold, predicted, strict=True), 1)
    pairs = [
        (_validate_spans(gold_spans, number), _validate_spans(predicted_spans, number))
        for number, (gold_spans, predicted_spans) in sentences
    ]
    return _evaluate_spans(ConcatenatedSpans.from_pairs(pairs), rules, label_map, intervals=intervals)


def score_tags(
    gold: Sequence[Sequence[str]],
    predicted: Sequence[Sequence[str]],
    *,
    rules: str | None = None,
    label_map: Mapping[str, str] | None = None,
    intervals: bool = True,
) -> Evaluation:
    """Return the strict F-score of tags in any scheme, with one list of tags per sentence."""
    validate_document_counts(gold, predicted)
    if any(issubclass(sentence_type, str) for sentence_type in {*map(type, gold), *map(type, predicted)}):
        raise InputError("gold and predicted must have one list of tags per sentence, not one flat list.")
    if (lengths := list(map(len, gold))) != list(map(len, predicted)):
        index = next(index for index, tags in enumerate(predicted) if len(tags) != lengths[index])
        raise InputError(
            f"Sentence {index + 1} has {lengths[index]} gold tags and {len(predicted[index])} predicted ones."
        )
    bounds = [0, *accumulate([length + 1 for length in lengths])]
    try:
        spans = ConcatenatedSpans(
            decode_tags(_ConcatenatedTags(gold)), decode_tags(_ConcatenatedTags(predicted)), bounds
        )
    except TypeError:
        raise InputError("Each tag must be a string. Join nested tags with |.") from None
    except TagError as error:
        number = bisect_right(bounds, error.position)
        raise InputError(
            f"Sentence {number}, token {error.position - bounds[number - 1] + 1}: {error}"
        ) from None
    return _evaluate_spans(spans, rules, label_map, intervals=intervals)


@dataclass(frozen=True)
class _ConcatenatedTags:
    """The tags of all the sentences, with an O after each sentence."""

    sentences: Iterable[Sequence[str]]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(chain.from_iterable(zip(self.sentences, repeat((OUTSIDE,)))))


def score_ner_files(
    gold: str | PathLike[str],
    predicted: str | PathLike[str] | None = None,
    *,
    rules: str | None = None,
    label_map: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    token_column: int | None = None,
    label_column: int | None = None,
    source: str | None = None,
    target: str | None = None,
    predicted_field: str | None = None,
    tag_names: Sequence[str] | None = None,
    raw_text: bool = False,
    offsets: Offsets | None = None,
    predicted_label_column: int | None = None,
    predicted_offsets: Offsets | None = None,
) -> Evaluation:
    """Return the strict F-score of the file `predicted` against the file `gold`.

    Without `predicted`, the predictions are the last column of `gold`, or its field `predicted_field`.
    `token_column` and `label_column` are 1-based. They apply to `gold`, and to `predicted` if it has the
    same layout.
    """
    gold_path = Path(gold)
    predicted_path = Path(predicted) if predicted else None
    for value in (offsets, predicted_offsets):
        if value is not None and value not in get_args(Offsets):
            raise InputError(f"Unknown offsets {value!r}. {format_suggestion(value, get_args(Offsets))}")
    # Two spaCy pipelines may split the same text into different sentences and tokens.
    are_docbins = get_format_suffix(gold_path) == get_format_suffix(predicted_path or gold_path) == ".spacy"
    options = ReadOptions(
        encoding,
        token_column=token_column,
        label_column=label_column,
        source=source,
        target=target,
        tag_names=list(tag_names or ()),
        raw_text=raw_text or (are_docbins and not rules),
        offsets=offsets,
    )
    with spool_streams([gold_path, predicted_path or gold_path]) as paths:
        predicted_file = PredictedFile(
            path=paths[1] if predicted_path else None,
            field=predicted_field,
            label_column=predicted_label_column,
            offsets=predicted_offsets,
        )
        pairs = read_entity_pairs(paths[0], options, predicted_file)
    evaluation = _evaluate_spans(
        ConcatenatedSpans.from_pairs(pairs.spans), rules, label_map, is_raw_text=pairs.is_raw
    )
    return replace(evaluation, warnings=(*pairs.warnings, *evaluation.warnings))


def _validate_spans(spans: Iterable[Span], sentence_number: int) -> list[Span]:
    validated_spans = []
    for span in spans:
        try:
            start, end, label = span
            if not (0 <= operator.index(start) < operator.index(end) and label and isinstance(label, str)):
                raise ValueError
        except TypeError, ValueError:
            problem = f"{span!r} is not (start, end, label) with 0 <= start < end."
            raise InputError(f"Sentence {sentence_number}: {problem}") from None
        validated_spans.append((operator.index(start), operator.index(end), label))
    return validated_spans


def _evaluate_spans(
    spans: ConcatenatedSpans,
    rules: str | None,
    label_map: Mapping[str, str] | None,
    *,
    intervals: bool = True,
    is_raw_text: bool = False,
) -> Evaluation:
    metric = SpanF(MetricContext(rules=rules, is_raw_text=is_raw_text))
    if rules:
        validate_cnec_tags({label for _, _, label in spans.gold}, "The gold data")
    if label_map:
        spans = spans._replace(predicted=map_labels(spans.predicted, label_map))
        metric.signature += "|map:" + ",".join(f"{old}={new}" for old, new in sorted(label_map.items()))
    evaluation = evaluate_metric(metric, [metric.count_matches(spans)], intervals)
    warnings = []
    # `rules` drops unknown labels before counting, so `evaluation.labels` cannot reveal them.
    if rules or any(not label.gold for label in evaluation.labels.values()):
        allowed_labels = {*SCORED_TAGS.get(rules or "", ()), *get_identity_labels(label_map or {})}
        if mismatch := find_label_mismatch(spans, allowed_labels):
            warnings.append(f"{mismatch.format_description()} {mismatch.format_option_advice()}")
    if not rules and len(SCORED_TAGS["cnec2.0"] & evaluation.labels.keys()) > _MAX_COINCIDENTAL_CNEC_TAGS:
        warnings.append(
            "The labels are CNEC tags. To compare with published scores, pass --rules cnec2.0 or "
            "--rules cnec1.0."
        )
    return replace(evaluation, warnings=tuple(warnings))
