"""Interprets the `answer` field of Prodigy exports, and merges the rows that annotate the same text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nlpbench_corpora.documents import RawText, compute_nesting_depths, sort_outermost_first
from nlpbench_corpora.errors import create_line_error
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.rows import Row, read_rows

DISCARDED_ANSWERS = ("reject", "ignore")
"""Prodigy's answers for a text or a span that is not gold."""
_BINARY_VIEW = "ner"
_NESTED_BINARY_VIEW = "spans"


class _Annotation(NamedTuple):
    document: RawText
    is_binary: bool
    """Whether the row answers one suggestion, rather than listing all the entities of its text."""
    allows_overlap: bool


def get_answer(row_or_span: Row | dict[str, Any]) -> str:
    return str(row_or_span.get("answer") or "").strip().lower()


def is_prodigy_export(path: Path, options: ReadOptions) -> bool:
    first_row = next(read_rows(path, options), None)
    return first_row is not None and get_answer(first_row) in ("accept", *DISCARDED_ANSWERS)


def merge_documents(documents: Sequence[RawText]) -> RawText:
    """Return the first of `documents`, which have the same text, with the union of their spans."""
    return documents[0]._replace(
        gold=sort_outermost_first(span for document in documents for span in document.gold)
    )


def merge_rows(path: Path, rows: Iterable[tuple[Row, RawText]]) -> Iterator[RawText]:
    """Yield one document for each distinct text. Raise InputError if its rows conflict."""
    by_text: dict[str, list[_Annotation]] = defaultdict(list)
    for row, document in rows:
        if view := row.get("_view_id"):
            is_binary = view in (_BINARY_VIEW, _NESTED_BINARY_VIEW)
        else:
            is_binary = len(document.gold) == 1 and not (row.get("_annotator_id") or row.get("_session_id"))
        by_text[document.input].append(_Annotation(document, is_binary, view == _NESTED_BINARY_VIEW))
    for annotations in by_text.values():
        merged = merge_documents([annotation.document for annotation in annotations])
        if any(_has_conflict(annotation, merged) for annotation in annotations):
            first_spans = set(annotations[0].document.gold)
            line = next(document.line for document, _, _ in annotations if set(document.gold) != first_spans)
            raise create_line_error(
                path,
                line,
                f"this row's spans conflict with those of the same text at line {merged.line}. Keep one "
                "annotation for each text, for example with Prodigy's review recipe.",
            )
        yield merged


def _has_conflict(annotation: _Annotation, merged: RawText) -> bool:
    if len(annotation.document.gold) == len(merged.gold):
        return False
    if not annotation.is_binary:
        return True
    return not annotation.allows_overlap and any(compute_nesting_depths(merged.gold))
