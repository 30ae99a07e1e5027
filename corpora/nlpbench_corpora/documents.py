"""Document types (sentences and raw texts for NER, articles for summarization) and span operations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

TaskName = Literal["ner", "summarization"]

Span = tuple[int, int, str]
"""Start, end (exclusive) and label. The unit is tokens in a `Sentence` and characters in a `RawText`."""


class Sentence(NamedTuple):
    input: list[str]
    gold: list[Span]
    line: int


class RawText(NamedTuple):
    input: str
    gold: list[Span]
    line: int


class Article(NamedTuple):
    input: str
    gold: list[str]
    """The reference summaries."""
    line: int


AnnotatedDocument = Sentence | RawText
Document = AnnotatedDocument | Article


class PartlyAnnotated(NamedTuple):
    """A document in which some tokens have no annotation: they are neither in an entity nor tagged O."""

    document: AnnotatedDocument
    missing: list[tuple[int, int]]
    """The ranges of those tokens, in the unit of the document's spans."""
    has_annotation: bool
    """False if no token is annotated."""

    def overlaps_missing(self, span: Span) -> bool:
        return any(start < span[1] and span[0] < end for start, end in self.missing)


def trim_spans(text: Sequence[str], spans: Iterable[Span]) -> Iterator[Span]:
    """Remove whitespace from the edges of `spans`, and drop spans that are only whitespace.

    `text` is a string, or a list of tokens.
    """
    for start, end, label in spans:
        while start < end and text[start].isspace():
            start += 1
        while start < end and text[end - 1].isspace():
            end -= 1
        if start < end:
            yield start, end, label


def get_document_text(document: Document, start: int = 0, end: int | None = None) -> str:
    """Return `document.input[start:end]` as a string. Tokens are joined with spaces."""
    part = document.input[start:end]
    return part if isinstance(part, str) else " ".join(part)


def sort_outermost_first(spans: Iterable[Span]) -> list[Span]:
    """Return the distinct `spans` by ascending start, each before the spans nested in it.

    The sort is stable for spans with the same range.
    """
    return sorted(dict.fromkeys(spans), key=lambda span: (span[0], -span[1]))


def map_labels(spans: Iterable[Span], label_map: Mapping[str, str]) -> list[Span]:
    """Rename the labels of `spans` by `label_map`, and drop spans that map to the empty string."""
    mapped = ((start, end, label_map.get(label, label)) for start, end, label in spans)
    return [span for span in mapped if span[2]]


def compute_nesting_depths(spans: Iterable[Span]) -> list[int]:
    """Return the number of preceding spans that each span overlaps, in `sort_outermost_first` order."""
    depths = []
    open_ends: list[int] = []
    for start, end, _ in sort_outermost_first(spans):
        open_ends = [open_end for open_end in open_ends if open_end > start]
        depths.append(len(open_ends))
        open_ends.append(end)
    return depths
