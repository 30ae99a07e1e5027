"""Converts between raw text with character spans and tokenized sentences, so any tagger can use raw text."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import TagFunction
from nlpbench_corpora.documents import Span


class Segment(NamedTuple):
    """The tokens of a sentence, with their character offsets in the text."""

    tokens: list[str]
    starts: list[int]
    ends: list[int]


class Alignment(NamedTuple):
    examples: list[tuple[list[str], list[Span]]]
    """Excludes sentences that overlap an unreachable entity, which would be learned as a non-entity."""
    unreachable: list[Span]
    """Entities that start or end inside a token, or that cross a sentence boundary."""


class Segmenter:
    def __init__(self, language: str) -> None:
        self._splitter = SentenceSplitter(language)

    def segment_text(self, text: str) -> list[Segment]:
        return [
            Segment([text[start:end] for start, end in zip(starts, ends, strict=True)], starts, ends)
            for starts, ends in self._splitter.iter_token_offsets(text)
        ]

    def tag(self, texts: list[str], tag: TagFunction) -> list[list[Span]]:
        """Call `tag` on the sentences of `texts`, and return the character spans of each text."""
        segments_by_text = [self.segment_text(text) for text in texts]
        predictions = iter(tag([segment.tokens for segments in segments_by_text for segment in segments]))
        return [
            [
                (segment.starts[start], segment.ends[end - 1], label)
                for segment in segments
                for start, end, label in next(predictions)
            ]
            for segments in segments_by_text
        ]

    def align(self, text: str, entities: Iterable[Span]) -> Alignment:
        """Convert the character spans `entities` to token spans in the sentences of `text`."""
        segments = self.segment_text(text)
        # Both map a character offset to (sentence index, token index).
        start_positions = {
            offset: (sentence_index, token_index)
            for sentence_index, segment in enumerate(segments)
            for token_index, offset in enumerate(segment.starts)
        }
        end_positions = {
            offset: (sentence_index, token_index)
            for sentence_index, segment in enumerate(segments)
            for token_index, offset in enumerate(segment.ends, 1)
        }
        sentence_starts = [segment.starts[0] for segment in segments]
        sentence_ends = [segment.ends[-1] for segment in segments]
        spans: list[list[Span]] = [[] for _ in segments]
        unreachable = []
        excluded_indices: set[int] = set()
        for start, end, label in entities:
            start_position, end_position = start_positions.get(start), end_positions.get(end)
            if start_position and end_position and start_position[0] == end_position[0]:
                spans[start_position[0]].append((start_position[1], end_position[1], label))
            else:
                unreachable.append((start, end, label))
                excluded_indices.update(
                    range(bisect_right(sentence_ends, start), bisect_right(sentence_starts, end - 1))
                )
        examples = [
            (segment.tokens, spans[index])
            for index, segment in enumerate(segments)
            if index not in excluded_indices
        ]
        return Alignment(examples, unreachable)
