"""Reads gold and predicted entities from files, and aligns their documents."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from nlpbench.scoring.offset_comparison import OffsetComparison
from nlpbench.scoring.predicted_columns import GoldFile, find_predicted_layout
from nlpbench.scoring.validation import validate_predicted_field
from nlpbench_corpora.documents import AnnotatedDocument, PartlyAnnotated, RawText, Span
from nlpbench_corpora.errors import InputError, create_line_error
from nlpbench_corpora.formats.columns import detect_layout, read_columns
from nlpbench_corpora.formats.detection import detect_entity_format
from nlpbench_corpora.formats.entities import read_annotated_documents, read_gold_documents
from nlpbench_corpora.formats.entity_rows import detect_entity_fields
from nlpbench_corpora.formats.options import Offsets, ReadOptions
from nlpbench_corpora.formats.prodigy import is_prodigy_export, merge_documents
from nlpbench_corpora.formats.validation import validate_read_options

SpanPairs = list[tuple[list[Span], list[Span]]]


@dataclass(frozen=True, kw_only=True)
class PredictedFile:
    """The file of predictions, and the read options that override the gold file's."""

    path: Path | None
    """None if the gold file also holds the predictions."""
    field: str | None = None
    label_column: int | None = None
    offsets: Offsets | None = None


@dataclass(frozen=True)
class EntityPairs:
    spans: SpanPairs
    """The gold and predicted spans of each document."""
    is_raw: bool
    warnings: tuple[str, ...] = ()


def read_entity_pairs(gold_path: Path, options: ReadOptions, predicted: PredictedFile) -> EntityPairs:
    predicted_path = predicted.path or gold_path
    _validate_options(gold_path, options, predicted)
    if predicted.path is None and not predicted.field:
        options, label_column = _find_single_file_columns(gold_path, options, predicted)
        predicted = replace(predicted, label_column=label_column)
    comparison = OffsetComparison(
        (gold_path, options), (predicted_path, _get_predicted_options(options, predicted))
    )
    options, predicted_options = comparison.get_read_options()
    gold_documents = list(read_gold_documents(gold_path, options))
    gold = GoldFile(gold_path, options, list(map(_get_document, gold_documents)))
    if not any(document.gold for document in gold.documents):
        raise InputError(
            f"{gold_path}: the gold data has no entities, so every system would score 0. If they are in "
            "another column or field, select it with --label-column or --target."
        )
    predictions = _read_predictions(gold, predicted_path, predicted_options)
    aligned = _align_documents(gold, predicted_path, predictions)
    pairs = [(gold_document.gold, prediction.gold) for gold_document, prediction in aligned]
    is_raw = isinstance(gold.documents[0], RawText)
    if predicted.path and not predicted.field and all(set(left) == set(right) for left, right in pairs):
        has_rows = detect_entity_format(predicted_path, options) in ("jsonl", "parquet")
        fields = detect_entity_fields(predicted_path, options) if has_rows else None
        validate_predicted_field(
            gold_path, predicted_path, options, scored_field=fields.target if fields else ""
        )
    comparison.validate_offsets()
    return _exclude_missing_annotation(EntityPairs(pairs, is_raw), gold_documents)


def _get_document(document: AnnotatedDocument | PartlyAnnotated) -> AnnotatedDocument:
    return document.document if isinstance(document, PartlyAnnotated) else document


def _get_predicted_options(options: ReadOptions, predicted: PredictedFile) -> ReadOptions:
    return replace(
        options,
        token_column=None,
        label_column=predicted.label_column,
        target=predicted.field or options.target,
        offsets=predicted.offsets or options.offsets,
    )


def _validate_options(gold_path: Path, options: ReadOptions, predicted: PredictedFile) -> None:
    predicted_path = predicted.path or gold_path
    column_options = ReadOptions(
        options.encoding, token_column=options.token_column, label_column=options.label_column
    )
    validate_read_options([gold_path], "ner", column_options)
    shared_options = replace(options, token_column=None, label_column=None)
    validate_read_options([gold_path, predicted_path], "ner", shared_options)
    predicted_format = detect_entity_format(predicted_path, _get_predicted_options(options, predicted))
    has_rows = predicted_format in ("jsonl", "parquet")
    for option, value, is_applicable in (
        ("--predicted-field", predicted.field, has_rows),
        ("--predicted-offsets", predicted.offsets, has_rows),
        ("--predicted-label-column", predicted.label_column, predicted_format == "columns"),
    ):
        if value is not None and not is_applicable:
            raise InputError(f"{predicted_path}: {option} does not apply to the format {predicted_format}.")


def _find_single_file_columns(
    path: Path, options: ReadOptions, predicted: PredictedFile
) -> tuple[ReadOptions, int]:
    """Return the gold read options and the predicted column. They default to the last two columns."""
    if detect_entity_format(path, options) in ("jsonl", "parquet", "spacy"):
        raise InputError(f"{path}: no predictions are selected. Pass a second file, or --predicted-field.")
    layout = detect_layout(path, options.encoding, options.token_column, None, is_gold=False)
    column_count = layout.column_count
    if column_count < 3:
        raise InputError(
            f"{path}: a single file needs 3 columns (token, gold, predicted), but it has {column_count}. "
            "Pass the predictions as a second file."
        )
    gold_column = options.label_column or column_count - 1
    predicted_column = predicted.label_column or column_count
    if gold_column == predicted_column:
        raise InputError(
            f"{path}: column {gold_column} is selected as both gold and predicted. Set --label-column and "
            "--predicted-label-column to different columns."
        )
    return replace(options, label_column=gold_column), predicted_column


def _read_predictions(gold: GoldFile, path: Path, options: ReadOptions) -> Iterable[AnnotatedDocument]:
    if detect_entity_format(path, options) == "columns" and not options.raw_text:
        return read_columns(path, options.encoding, find_predicted_layout(path, gold, options.label_column))
    predictions = map(_get_document, read_annotated_documents(path, options))
    has_rows = detect_entity_format(gold.path, gold.options) in ("jsonl", "parquet")
    if not (has_rows and is_prodigy_export(gold.path, gold.options)):
        return predictions
    # The predictions may have a row for each row of the export, including repeated and rejected ones.
    documents = list(predictions)
    by_text: dict[str, list[RawText]] = {}
    for document in documents:
        if isinstance(document, RawText):
            by_text.setdefault(document.input, []).append(document)
    gold_texts = [str(document.input) for document in gold.documents]
    if all(text in by_text for text in gold_texts):
        return [merge_documents(by_text[text]) for text in gold_texts]
    return documents


def _exclude_missing_annotation(
    pairs: EntityPairs, gold_documents: Sequence[AnnotatedDocument | PartlyAnnotated]
) -> EntityPairs:
    """Drop the documents without annotation, and the predictions that overlap unannotated tokens."""
    spans: SpanPairs = []
    partial_count = excluded_count = 0
    for document, (gold, predicted) in zip(gold_documents, pairs.spans, strict=True):
        if isinstance(document, PartlyAnnotated):
            partial_count += 1
            included_spans = [span for span in predicted if not document.overlaps_missing(span)]
            excluded_count += len(predicted) - len(included_spans)
            if document.has_annotation:
                spans.append((gold, included_spans))
        else:
            spans.append((gold, predicted))
    if not partial_count:
        return pairs
    warning = (
        f"{partial_count:,} of the {len(gold_documents):,} gold documents have missing annotation. Their "
        f"unannotated tokens were excluded, with {excluded_count:,} of the predicted entities."
    )
    return replace(pairs, spans=spans, warnings=(warning,))


def _align_documents(
    gold: GoldFile, predicted_path: Path, predictions: Iterable[AnnotatedDocument]
) -> Iterator[tuple[AnnotatedDocument, AnnotatedDocument]]:
    """Yield each gold document with its prediction, after checking that both have the same input."""
    for number, (document, prediction) in enumerate(zip_longest(gold.documents, predictions), 1):
        is_raw = isinstance(document or prediction, RawText)
        document_unit = "text" if is_raw else "sentence"
        unit = "character" if is_raw else "token"
        if document is None or prediction is None:
            longer_path, shorter_path = (
                (predicted_path, gold.path) if document is None else (gold.path, predicted_path)
            )
            unpaired_document = document or prediction
            assert unpaired_document is not None
            raise create_line_error(
                longer_path,
                unpaired_document.line,
                f"{document_unit} {number} starts here, but {shorter_path} has only {number - 1}.",
            )
        if type(document) is not type(prediction):
            predicted_unit = "token" if is_raw else "character"
            raise InputError(
                f"{gold.path} has {unit} spans, but {predicted_path} has {predicted_unit} spans. Use the "
                "same unit in both files."
            )
        if document.input != prediction.input:
            units = enumerate(zip_longest(document.input, prediction.input), 1)
            position, pair = next((position, pair) for position, pair in units if pair[0] != pair[1])
            expected, actual = (
                f"the end of the {document_unit}" if value is None else repr(value) for value in pair
            )
            raise InputError(
                f"The files differ at {unit} {position} of {document_unit} {number}: {gold.path} "
                f"({document_unit} at line {document.line}) has {expected}, and {predicted_path} "
                f"({document_unit} at line {prediction.line}) has {actual}. Predictions need the same "
                f"{document_unit}s and {unit}s as the gold file."
            )
        yield document, prediction
