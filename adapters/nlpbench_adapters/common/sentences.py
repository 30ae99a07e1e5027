"""Splits text into sentences and tokens with MorphoDiTa, which handles Czech and English abbreviations."""

from collections.abc import Iterator
from typing import Any

from nlpbench_corpora.languages import normalize_language


class SentenceSplitter:
    """The methods are lazy and share one tokenizer: starting an iterator invalidates the previous one."""

    def __init__(self, language: str) -> None:
        from ufal.morphodita import Forms, Tokenizer, TokenRanges

        factories = {"cs": Tokenizer.newCzechTokenizer, "en": Tokenizer.newEnglishTokenizer}
        self._tokenizer = factories.get(normalize_language(language), Tokenizer.newGenericTokenizer)()
        self._ranges = TokenRanges()
        self._forms = Forms()

    def split(self, text: str) -> Iterator[str]:
        """Yield each sentence as a substring of `text`."""
        return self._iter_sentences(text, None)

    def tokenize(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """Yield each sentence of `text` with its tokens."""
        for sentence in self._iter_sentences(text, self._forms):
            yield sentence, list(self._forms)

    def iter_token_offsets(self, text: str) -> Iterator[tuple[list[int], list[int]]]:
        """Yield, for each sentence, the start offsets and the end offsets of its tokens in `text`."""
        self._set_text(text)
        while self._tokenizer.nextSentence(None, self._ranges):
            ranges = list(self._ranges)
            starts = [token.start for token in ranges]
            yield starts, [start + token.length for start, token in zip(starts, ranges, strict=True)]

    def _set_text(self, text: str) -> None:
        # MorphoDiTa treats NUL as the end of the text and rejects lone surrogates, which JSON allows.
        self._tokenizer.setText(text.replace("\0", " ").encode(errors="replace").decode())

    def _iter_sentences(self, text: str, forms: Any) -> Iterator[str]:
        self._set_text(text)
        while self._tokenizer.nextSentence(forms, self._ranges):
            last_token = self._ranges[len(self._ranges) - 1]
            yield text[self._ranges[0].start : last_token.start + last_token.length]
