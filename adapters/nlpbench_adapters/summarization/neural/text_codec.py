"""Encodes articles and summaries as symbol IDs and entity tag IDs, and decodes output IDs to text."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.ner.flat import flatten_spans
from nlpbench_adapters.protocol import TagFunction
from nlpbench_adapters.summarization.example_store import Example
from nlpbench_adapters.summarization.neural.tokenization import (
    TokenizedSentence,
    postprocess_summary,
    tokenize_sentences,
)
from nlpbench_adapters.summarization.neural.vocabulary import END, START, UNKNOWN, Vocabulary
from nlpbench_corpora.documents import Span

# Tag ID 0 is padding. From _FIRST_LABEL_TAG on, each label has two IDs: B, then I.
BOUNDARY_TAG, OUTSIDE_TAG, _FIRST_LABEL_TAG = 1, 2, 3
_ARTICLE_CHUNK_SIZE = 64


class EncodedSource(NamedTuple):
    ids: list[int]
    """An out-of-vocabulary (OOV) symbol gets an ID beyond the vocabulary, so that it can be copied."""
    tags: list[int]
    oov_ids: dict[str, int]
    """The ID of each OOV symbol."""


class TextCodec:
    def __init__(
        self,
        vocabulary: Vocabulary,
        splitter: SentenceSplitter,
        *,
        max_tokens: int | None,
        tagger: TagFunction | None,
        labels: list[str],
    ) -> None:
        self.vocabulary = vocabulary
        self.labels = labels
        self.truncated_input_count = 0
        self._splitter = splitter
        self._max_tokens = max_tokens
        self._tagger = tagger

    @property
    def tag_count(self) -> int:
        return _FIRST_LABEL_TAG + 2 * len(self.labels) if self._tagger else 0

    def encode_sources(self, texts: list[str], *, extend_labels: bool = False) -> list[EncodedSource]:
        """An entity label that is not in `labels` is appended if `extend_labels` is true, or else ignored."""
        articles = [self._tokenize_within_limit(text) for text in texts]
        sentences = [sentence.tokens for article in articles for sentence in article]
        entities = self._tagger(sentences) if self._tagger else []
        if extend_labels:
            self.labels += sorted({span[2] for spans in entities for span in spans}.difference(self.labels))
        remaining = iter(entities)
        return [self._encode_source(article, list(islice(remaining, len(article)))) for article in articles]

    def encode_examples(
        self, pairs: Iterable[tuple[str, str]], *, extend_labels: bool = False
    ) -> Iterator[Example]:
        remaining = iter(pairs)
        symbol_ids = self.vocabulary.ids
        while chunk := list(islice(remaining, _ARTICLE_CHUNK_SIZE)):
            sources = self.encode_sources([text for text, _ in chunk], extend_labels=extend_labels)
            for source, (_, summary) in zip(sources, chunk, strict=True):
                symbols = self._split_into_symbols(tokenize_sentences(summary, self._splitter))
                target = [symbol_ids.get(symbol) or source.oov_ids.get(symbol, UNKNOWN) for symbol in symbols]
                yield Example(source.ids, [*target, END], source.tags)

    def decode_symbols(self, source: EncodedSource, ids: Iterable[int]) -> list[str]:
        symbols = self.vocabulary.symbols
        oov_symbols = list(source.oov_ids)
        return [symbols[id_] if id_ < len(symbols) else oov_symbols[id_ - len(symbols)] for id_ in ids]

    def decode_summary(self, source: EncodedSource, ids: Iterable[int]) -> str:
        return postprocess_summary(self.vocabulary.join_symbols(self.decode_symbols(source, ids)))

    def _split_into_symbols(self, sentences: Iterable[TokenizedSentence]) -> list[str]:
        split_word = self.vocabulary.split_word
        return [
            symbol for sentence in sentences for word in sentence.spaced_tokens for symbol in split_word(word)
        ]

    def _tokenize_within_limit(self, text: str) -> list[TokenizedSentence]:
        """Return the sentences that start within `max_tokens`, so that the tagger skips the others."""
        if self._max_tokens is None:
            return list(tokenize_sentences(text, self._splitter))
        sentences = []
        remaining_tokens = self._max_tokens
        for sentence in tokenize_sentences(text, self._splitter):
            if remaining_tokens:
                sentences.append(sentence)
            remaining_tokens -= len(self._split_into_symbols([sentence]))
            if remaining_tokens < 0:
                self.truncated_input_count += 1
                break
        return sentences

    def _encode_source(self, sentences: list[TokenizedSentence], entities: list[list[Span]]) -> EncodedSource:
        symbol_ids = self.vocabulary.ids
        oov_ids: dict[str, int] = {}
        ids = [
            symbol_ids.get(symbol) or oov_ids.setdefault(symbol, len(symbol_ids) + len(oov_ids))
            for symbol in self._split_into_symbols(sentences)[: self._max_tokens]
        ]
        tags = []
        if self._tagger:
            symbol_tags = [
                tag
                for sentence, spans in zip(sentences, entities, strict=True)
                for tag in self._encode_tags(sentence, spans)
            ]
            tags = [BOUNDARY_TAG, *symbol_tags[: self._max_tokens], BOUNDARY_TAG]
        return EncodedSource([START, *ids, END], tags, oov_ids)

    def _encode_tags(self, sentence: TokenizedSentence, spans: list[Span]) -> list[int]:
        """Return an IOB2 tag ID per symbol. Only the first subword token of an entity gets the B tag."""
        tags_by_word = [
            [OUTSIDE_TAG] * len(self.vocabulary.split_word(word)) for word in sentence.spaced_tokens
        ]
        for start, end, label in flatten_spans([span for span in spans if span[2] in self.labels]):
            begin_tag = _FIRST_LABEL_TAG + 2 * self.labels.index(label)
            for word_index in range(start, end):
                tags_by_word[word_index] = [
                    begin_tag if word_index == start and subword_index == 0 else begin_tag + 1
                    for subword_index in range(len(tags_by_word[word_index]))
                ]
        return [tag for tags in tags_by_word for tag in tags]
