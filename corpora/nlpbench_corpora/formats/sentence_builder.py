"""Builds sentences from text with inline entity markup, for the plain and XML formats of CNEC."""

from pathlib import Path

from nlpbench_corpora.documents import Sentence, Span, sort_outermost_first
from nlpbench_corpora.errors import create_line_error
from nlpbench_corpora.limits import MAX_NESTING, NESTING_ERROR_MESSAGE


class SentenceBuilder:
    def __init__(self, path: Path, line: int) -> None:
        self._path = path
        self._line = line
        self.tokens: list[str] = []
        self.open_entities: list[tuple[int, int, str]] = []
        """The insertion index in `_spans`, the start token and the label of each unclosed entity."""
        self._spans: list[Span] = []

    def open_entity(self, label: str) -> None:
        if len(self.open_entities) == MAX_NESTING:
            raise create_line_error(self._path, self._line, NESTING_ERROR_MESSAGE)
        self.open_entities.append((len(self._spans), len(self.tokens), label))

    def close_entity(self) -> None:
        span_index, start, label = self.open_entities.pop()
        if len(self.tokens) > start:
            # Insert before the nested spans, so that the outer of two spans with equal ranges comes first.
            self._spans.insert(span_index, (start, len(self.tokens), label))

    def build_sentence(self) -> Sentence:
        return Sentence(self.tokens, sort_outermost_first(self._spans), self._line)
