"""Selects the token and label columns of a file of predictions, which may also hold a copy of the gold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nlpbench_corpora.documents import AnnotatedDocument, Span
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.columns import (
    CHUNK_LABEL,
    ColumnLayout,
    detect_layout,
    find_tag_columns,
    get_tag_labels,
    read_columns,
    read_distinct_values,
    read_head_columns,
)
from nlpbench_corpora.formats.detection import detect_entity_format
from nlpbench_corpora.formats.options import ReadOptions

SentenceSpans = list[set[Span]]


@dataclass(frozen=True)
class GoldFile:
    path: Path
    options: ReadOptions
    documents: Sequence[AnnotatedDocument]

    def get_spans(self) -> SentenceSpans:
        return [set(document.gold) for document in self.documents]


def find_predicted_layout(path: Path, gold: GoldFile, label_column: int | None) -> ColumnLayout:
    """Use `label_column`, or else the gold file's layout if both files have the same tag columns."""
    encoding, token_column = gold.options.encoding, gold.options.token_column
    _, columns = read_head_columns(path, encoding)
    tag_columns = find_tag_columns(columns)
    if detect_entity_format(gold.path, gold.options) == "columns":
        _, gold_columns = read_head_columns(gold.path, encoding)
        if len(columns) == len(gold_columns) and tag_columns == find_tag_columns(gold_columns):
            gold_layout = detect_layout(gold.path, encoding, token_column, gold.options.label_column)
            layout = detect_layout(
                path, encoding, gold_layout.token_index + 1, label_column or gold_layout.label_index + 1
            )
            differing_indices = [index for index in tag_columns if columns[index] != gold_columns[index]]
            if not label_column:
                _validate_shared_column(path, gold, layout=layout, differing_indices=differing_indices)
            return layout
        if token_column:
            tokens = gold_columns[token_column - 1]
            token_column = columns.index(tokens) + 1 if tokens in columns else None
    layout = detect_layout(path, encoding, token_column, label_column, is_gold=False)
    if label_column or len(tag_columns) < 2 or layout.label_index != tag_columns[-1]:
        return layout
    spans_by_column = {
        index: _read_spans(path, encoding, replace(layout, label_index=index)) for index in tag_columns
    }
    label_index = _select_label_column(spans_by_column, gold.get_spans(), layout.column_count)
    if label_index is None:
        raise _create_ambiguity_error(path, tag_columns)
    return replace(layout, label_index=label_index)


def _validate_shared_column(
    path: Path, gold: GoldFile, *, layout: ColumnLayout, differing_indices: list[int]
) -> None:
    """Raise InputError if the predictions may be in another column than `layout.label_index`, the gold's.

    `differing_indices` lists the tag columns whose values are not those of the gold file.
    """
    alternative_indices = [index for index in differing_indices if index != layout.label_index]
    if not alternative_indices:
        return
    encoding = gold.options.encoding
    gold_spans = gold.get_spans()
    if layout.label_index not in differing_indices and _read_spans(path, encoding, layout) == gold_spans:
        raise _create_ambiguity_error(path, sorted([layout.label_index, *alternative_indices]))
    gold_labels = _get_labels(gold_spans)
    values = read_distinct_values(path, encoding, [layout.label_index, *alternative_indices])
    matching_indices = [index for index, tags in values.items() if get_tag_labels(tags) & gold_labels]
    if matching_indices and layout.label_index not in matching_indices:
        raise _create_ambiguity_error(path, sorted([layout.label_index, *matching_indices]))


def _read_spans(path: Path, encoding: str, layout: ColumnLayout) -> SentenceSpans:
    return [set(sentence.gold) for sentence in read_columns(path, encoding, layout)]


def _get_labels(spans: SentenceSpans) -> set[str]:
    return {label for sentence in spans for _, _, label in sentence}


def _select_label_column(
    spans_by_column: dict[int, SentenceSpans], gold_spans: SentenceSpans, column_count: int
) -> int | None:
    """Return the index of the predicted column, or None if it is ambiguous."""
    last_index = max(spans_by_column)
    gold_labels = _get_labels(gold_spans)
    gold_copy_indices = [index for index, spans in spans_by_column.items() if spans == gold_spans]
    # An earlier column without any gold label is another annotation layer, such as chunks.
    candidates = [
        index
        for index, spans in spans_by_column.items()
        if index not in gold_copy_indices
        and any(spans)
        and (index == last_index or _get_labels(spans) & gold_labels)
    ]
    if candidates:
        is_unambiguous = len(candidates) == 1 and all(index < candidates[0] for index in gold_copy_indices)
        # A chunk column is not a prediction, and the gold copy before it may be a perfect prediction.
        is_chunk_layer = (
            gold_copy_indices and CHUNK_LABEL in _get_labels(spans_by_column[candidates[0]]) - gold_labels
        )
        return candidates[0] if is_unambiguous and not is_chunk_layer else None
    # An all-O column at the end, after a copy of the gold, is conlleval's layout for no predicted entities.
    if not gold_copy_indices or last_index in gold_copy_indices or last_index == column_count - 1:
        return last_index
    return None


def _create_ambiguity_error(path: Path, indices: list[int]) -> InputError:
    numbers = " and ".join(str(index + 1) for index in indices)
    return InputError(
        f"{path}: columns {numbers} hold tags, and it is ambiguous which are the predictions. "
        "Select one with --predicted-label-column."
    )
