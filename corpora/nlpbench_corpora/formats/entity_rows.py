"""Reads NER rows in JSON Lines or Parquet: tokens with tags (Hugging Face), or text with spans."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nlpbench_corpora.documents import AnnotatedDocument, Sentence
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.prodigy import DISCARDED_ANSWERS, get_answer
from nlpbench_corpora.formats.rows import (
    Row,
    detect_row_format,
    format_field_value,
    read_parquet_tag_names,
    read_rows,
)
from nlpbench_corpora.formats.span_rows import read_span_rows
from nlpbench_corpora.tags import TagError, decode_tags

_TOKEN_FIELDS = ("tokens", "words")
_TAG_FIELDS = ("ner_tags", "ner", "tags", "labels")
_TEXT_FIELDS = ("text", "data")
_SPAN_FIELDS = ("spans", "entities", "label", "labels")
# Prodigy omits the spans field if a text has no spans, so the first row is not enough for detection.
_HEAD_ROW_COUNT = 200


class EntityFields(NamedTuple):
    """The names of the input and annotation fields. With `is_raw`, they contain a text and its spans."""

    source: str
    target: str
    is_raw: bool


def _is_input(value: Any, is_raw: bool) -> bool:
    # Prodigy's tokens are objects, and its spans count characters.
    return isinstance(value, str) if is_raw else isinstance(value, list) and str in map(type, value)


def detect_entity_fields(path: Path, options: ReadOptions) -> EntityFields | None:
    """Return the first candidate fields with annotations in the first rows.

    Fall back on the first candidate whose annotations are an empty list, then on None.
    """
    token_schema = (_TOKEN_FIELDS, _TAG_FIELDS, False)
    text_schema = (_TEXT_FIELDS, _SPAN_FIELDS, True)
    schemas = [text_schema] if options.raw_text else [token_schema, text_schema]
    candidates = [
        EntityFields(source, target, is_raw)
        for sources, targets, is_raw in schemas
        for source in ([options.source] if options.source else sources)
        for target in ([options.target] if options.target else targets)
    ]
    fallback_fields = None
    for row in islice(read_rows(path, options), _HEAD_ROW_COUNT):
        for fields in candidates:
            if not _is_input(row.get(fields.source), fields.is_raw):
                continue
            if isinstance(gold := row.get(fields.target), list):
                if gold:
                    return fields
                fallback_fields = fallback_fields or fields
    return fallback_fields


def read_entity_rows(path: Path, options: ReadOptions) -> Iterator[AnnotatedDocument]:
    rows = read_rows(path, options)
    if not (fields := detect_entity_fields(path, options)):
        if not (first_row := next(rows, None)):
            raise InputError(f"{path}: the file holds no documents.")
        raise first_row.create_error(
            "found neither lists of tokens and tags, nor a text and a list of spans, among "
            f"{format_field_value([*first_row.fields])}. Name the two fields with source and target."
        )
    if fields.is_raw:
        return read_span_rows(path, replace(options, source=fields.source, target=fields.target))
    accepted_rows = (row for row in rows if get_answer(row) not in DISCARDED_ANSWERS)
    tag_names = options.tag_names
    if not tag_names and detect_row_format(path, options) == "parquet":
        tag_names = read_parquet_tag_names(path, fields.target)
    return (_parse_sentence(row, fields, tag_names) for row in accepted_rows)


def _parse_sentence(row: Row, fields: EntityFields, tag_names: list[str] | None) -> Sentence:
    tokens = row.get_list(fields.source)
    tags = row.get_list(fields.target)
    if set(map(type, tokens)) != {str}:
        raise row.create_error(
            f"{fields.source!r} must list one string or more, not {format_field_value(tokens)}."
        )
    if len(tokens) != len(tags):
        raise row.create_error(
            f"there are {len(tokens)} tokens and {len(tags)} tags. Give each token one tag."
        )
    if (tag_types := set(map(type, tags))) == {int}:
        if not tag_names:
            raise row.create_error(
                'the tags are numbers. List their names, as in tag_names = ["O", "B-PER"].'
            )
        if unnamed_tags := [tag for tag in tags if not 0 <= tag < len(tag_names)]:
            raise row.create_error(
                f"the tag {unnamed_tags[0]} has no name: the tag names cover 0 to {len(tag_names) - 1}."
            )
        tags = [tag_names[tag] for tag in tags]
    elif tag_types != {str}:
        raise row.create_error(
            f"{fields.target!r} must list strings or integers, not {format_field_value(tags)}."
        )
    try:
        return Sentence(tokens, decode_tags(tags), row.line)
    except TagError as error:
        raise row.create_error(f"token {error.position + 1}: {error}") from None
