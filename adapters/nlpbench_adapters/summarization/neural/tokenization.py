"""Tokenizes and normalizes the input text of the neural summarizers, and detokenizes their output."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from nlpbench_adapters.common.sentences import SentenceSplitter

_SPACE_AT_PUNCTUATION = re.compile(r" (?=[.,:;!?…)\]%]|'s\b|n't\b)|(?<=[(\[]) ")
_DIGIT = re.compile(r"\d")
_MAX_DISTINCT_WORDS = 1_000_000


class TokenizedSentence(NamedTuple):
    tokens: list[str]
    """The tokens as they occur in the text, for a tagger."""
    spaced_tokens: list[str]
    """`tokens`, each with a leading space unless it directly follows the previous token."""


def _detokenize_text(text: str) -> str:
    return _SPACE_AT_PUNCTUATION.sub("", text).strip()


def postprocess_summary(text: str) -> str:
    """Remove the spaces at punctuation and capitalize the first character, as in Müller's thesis."""
    text = _detokenize_text(text)
    return text[:1].upper() + text[1:]


def tokenize_sentences(text: str, splitter: SentenceSplitter) -> Iterator[TokenizedSentence]:
    # Detokenize first, so that pre-tokenized text and raw text give the same tokens.
    for sentence, tokens in splitter.tokenize(_detokenize_text(unicodedata.normalize("NFC", text))):
        spaced_tokens = []
        end = 0
        for token in tokens:
            start = sentence.find(token, end)
            spaced_tokens.append(token if 0 < end == start else f" {token}")
            end = start + len(token)
        yield TokenizedSentence(tokens, spaced_tokens)


def count_words(texts: Iterable[str], splitter: SentenceSplitter) -> Counter[str]:
    """Count the spaced tokens. To bound memory, drop the rarer half above `_MAX_DISTINCT_WORDS`."""
    counts: Counter[str] = Counter()
    for text in texts:
        for sentence in tokenize_sentences(text, splitter):
            counts.update(sentence.spaced_tokens)
        if len(counts) > _MAX_DISTINCT_WORDS:
            counts = Counter(dict(counts.most_common(_MAX_DISTINCT_WORDS // 2)))
    return counts


@dataclass(frozen=True)
class WordNormalizer:
    """Applies the casing and digit masking of the training text. The field names are stored in models."""

    lowercase: bool
    digit: str | None
    """The character that replaces every digit, such as # in Gigaword. None keeps the digits."""

    @classmethod
    def from_counts(cls, counts: Counter[str], *, lowercase: bool) -> Self:
        def count_matches(pattern: str) -> int:
            return sum(count for word, count in counts.items() if re.search(pattern, word))

        # Gigaword is lowercase except for its UNK token.
        is_cased = any(word != word.lower() and word.strip() != "UNK" for word in counts)
        has_masked_digits = count_matches("#") > 20 * count_matches(r"\d")
        return cls(lowercase=lowercase or not is_cased, digit="#" if has_masked_digits else None)

    def normalize_word(self, word: str) -> str:
        if self.digit:
            word = _DIGIT.sub(self.digit, word)
        return word.lower() if self.lowercase else word
