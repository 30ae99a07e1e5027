"""Reads rows with a text and its character spans, as Prodigy and doccano export them."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nlpbench_corpora.documents import RawText, Span, sort_outermost_first, trim_spans
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.offsets import CONVENTIONS, OffsetSample, StoredSpan, convert_offsets
from nlpbench_corpora.formats.options import Offsets, ReadOptions
from nlpbench_corpora.formats.prodigy import DISCARDED_ANSWERS, get_answer, is_prodigy_export, merge_rows
from nlpbench_corpora.formats.rows import Row, format_field_value, read_rows
from nlpbench_corpora.limits import MAX_NESTING, NESTING_ERROR_MESSAGE


def read_span_rows(path: Path, options: ReadOptions) -> Iterator[RawText]:
    """`options.source` and `options.target` must name the fields of the text and the spans."""
    rows = _read_documents(path, options)
    return merge_rows(path, rows) if is_prodigy_export(path, options) else (document for _, document in rows)


def _read_documents(path: Path, options: ReadOptions) -> Iterator[tuple[Row, RawText]]:
    offsets = select_offsets(path, options)
    sample = OffsetSample()
    for row, text, stored_spans in read_stored_spans(path, options):
        sample.add_text(text, stored_spans)
        spans = sort_outermost_first(
            trim_spans(text, _convert_spans(row, text, stored_spans, offsets=offsets))
        )
        if len(spans) > MAX_NESTING:
            ends = sorted(end for _, end, _ in spans)
            if any(index - bisect_right(ends, span[0]) >= MAX_NESTING for index, span in enumerate(spans)):
                raise row.create_error(NESTING_ERROR_MESSAGE)
        yield row, RawText(text, spans, row.line)
    if options.offsets != "code-points" and (detected := sample.detect_other_offsets(offsets)):
        raise InputError(
            f"{path}: spans start or end inside words if the offsets are {CONVENTIONS[offsets].description}, "
            f"but not if they are {CONVENTIONS[detected].description}. Pass --offsets {detected}, or set "
            f'offsets = "{detected}" in the corpus table. The value code-points disables this check.'
        )


def select_offsets(path: Path, options: ReadOptions) -> Offsets:
    """Return the offset convention of `path`.

    `options.offsets` is shared by several files, so it is ignored for one that fits code points better.
    """
    if options.offsets is None or options.offsets == "code-points":
        return "code-points"
    if options.force_offsets:
        return options.offsets
    sample = OffsetSample()
    for _, text, spans in read_stored_spans(path, options):
        sample.add_text(text, spans)
    return "code-points" if sample.fits_code_points_better(options.offsets) else options.offsets


def read_stored_spans(path: Path, options: ReadOptions) -> Iterator[tuple[Row, str, list[StoredSpan]]]:
    assert options.source is not None
    assert options.target is not None
    for row in read_rows(path, options):
        answer = get_answer(row)
        if answer in DISCARDED_ANSWERS:
            continue
        text = row.get_text(options.source)
        # Prodigy omits the field if a text has no spans.
        values = [] if answer and row.get(options.target) is None else row.get_list(options.target)
        spans = [
            _parse_span(row, value)
            for value in values
            if not (isinstance(value, dict) and get_answer(value) in DISCARDED_ANSWERS)
        ]
        yield row, text, spans


def _parse_span(row: Row, value: Any) -> StoredSpan:
    match value:
        case (
            [int(start), int(end), str(label)]
            | {"start": int(start), "end": int(end), "label": str(label)}
            | {"start_offset": int(start), "end_offset": int(end), "label": str(label)}
        ) if label and label.isprintable():
            text = value.get("text") if isinstance(value, dict) else None
            return StoredSpan(int(start), int(end), label, None if text is None else str(text))
    raise row.create_error(
        'a span needs a start, an end and the name of a label, as in [0, 3, "PER"], '
        f"not {format_field_value(value)}."
    )


def _convert_spans(row: Row, text: str, spans: list[StoredSpan], *, offsets: Offsets) -> Iterator[Span]:
    for span, converted in zip(spans, convert_offsets(text, spans, offsets), strict=True):
        if converted is None:
            problem = f"does not fit a text of {len(text)} characters"
        elif span.text is not None and span.text.strip() != text[slice(*converted)].strip():
            problem = (
                f"has the text {format_field_value(span.text)}, "
                f"but covers {format_field_value(text[slice(*converted)])}"
            )
        else:
            yield *converted, span.label
            continue
        raise row.create_error(
            f"the span ({span.start}, {span.end}) {problem}. Offsets were read as "
            f"{CONVENTIONS[offsets].description}. For another convention, such as UTF-16 code units, pass "
            f"--offsets or set offsets in the corpus table. Choose from: {', '.join(CONVENTIONS)}."
        )
