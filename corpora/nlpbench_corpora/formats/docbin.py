"""Reads spaCy's DocBin (`.spacy`) files."""

import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from nlpbench_corpora.documents import (
    AnnotatedDocument,
    PartlyAnnotated,
    RawText,
    Sentence,
    sort_outermost_first,
    trim_spans,
)
from nlpbench_corpora.errors import InputError, create_line_error
from nlpbench_corpora.extras import format_install_advice

_SPAN_GROUP = "sc"  # the default spans_key of spaCy's span categorizer


def _read_spacy_documents(path: Path) -> Iterator[Any]:
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        raise InputError(f"{path}: a .spacy file needs spaCy. {format_install_advice('spacy')}") from None
    try:
        yield from DocBin().from_disk(path).get_docs(Vocab())
    except (OSError, ValueError, LookupError, TypeError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as spaCy's DocBin: {error}") from None


def read_docbin(path: Path, *, raw_text: bool) -> Iterator[AnnotatedDocument | PartlyAnnotated]:
    """Yield one raw text per document if `raw_text` is set, or else tokenized sentences."""
    for document_number, document in enumerate(_read_spacy_documents(path), 1):
        entities = [*document.ents, *document.spans.get(_SPAN_GROUP, ())]
        group_name = next((name for name, group in document.spans.items() if len(group)), None)
        if group_name and not entities:
            problem = (
                f"its spans are in the group {group_name!r}. "
                f"Put them into doc.ents or doc.spans[{_SPAN_GROUP!r}]."
            )
            raise create_line_error(path, document_number, problem)
        if not all(len(entity) and entity.label_ for entity in entities):
            raise create_line_error(path, document_number, "a span has no label or no tokens. Remove it.")
        if raw_text:
            text = document.text
            spans = trim_spans(
                text, ((entity.start_char, entity.end_char, entity.label_) for entity in entities)
            )
            missing = [(token.idx, token.idx + len(token)) for token in _find_unannotated_tokens(document[:])]
            yield _mark_missing_ranges(
                RawText(text, sort_outermost_first(spans), document_number), missing, document[:]
            )
        elif len(document):
            yield from _split_sentences(document, entities, document_number)


def _find_unannotated_tokens(tokens: Any) -> list[Any]:
    """spaCy's `ent_iob` is 0 for a missing value and 2 for O. A span group annotates the whole document."""
    if _SPAN_GROUP in tokens.doc.spans:
        return []
    return [token for token in tokens if token.ent_iob == 0 and not token.is_space]


def _mark_missing_ranges(
    document: AnnotatedDocument, missing: list[tuple[int, int]], tokens: Any
) -> AnnotatedDocument | PartlyAnnotated:
    if not missing:
        return document
    return PartlyAnnotated(document, missing, has_annotation=any(token.ent_iob for token in tokens))


def _split_sentences(
    document: Any, entities: list[Any], document_number: int
) -> Iterator[AnnotatedDocument | PartlyAnnotated]:
    """Split `document` at its sentence boundaries, except at those inside an entity."""
    entity_interior = {index for entity in entities for index in range(entity.start + 1, entity.end)}
    sentence_starts = [
        token.i
        for token in document
        if not token.i or (token.is_sent_start and token.i not in entity_interior)
    ]
    remaining_spans = sort_outermost_first((entity.start, entity.end, entity.label_) for entity in entities)
    remaining_spans.reverse()
    for sentence_start, sentence_end in pairwise([*sentence_starts, len(document)]):
        spans = []
        while remaining_spans and remaining_spans[-1][0] < sentence_end:
            start, end, label = remaining_spans.pop()
            spans.append((start - sentence_start, end - sentence_start, label))
        tokens = document[sentence_start:sentence_end]
        words = [token.text for token in tokens]
        missing = [
            (token.i - sentence_start, token.i - sentence_start + 1)
            for token in _find_unannotated_tokens(tokens)
        ]
        yield _mark_missing_ranges(
            Sentence(words, sort_outermost_first(trim_spans(words, spans)), document_number), missing, tokens
        )
