"""ROUGE for English, as ROUGE-1.5.5 computes it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain

from nlpbench.metrics.base import MetricContext
from nlpbench.metrics.overlap import Overlap, count_overlap
from nlpbench.metrics.sentences import (
    has_sentence_boundaries,
    replace_sentence_markers,
    split_at_punctuation,
    split_lines,
)
from nlpbench.metrics.union_lcs import count_union_lcs_hits
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.languages import normalize_language

# A translation table for bytes: lower-cases ASCII letters, keeps digits, and maps the rest to spaces.
_TOKEN_BYTES = re.sub(rb"[^a-z0-9]", b" ", bytes(range(256)).lower())
_NON_ASCII_LETTER = re.compile(r"[^\W\x00-\x7f]|[\u0300-\u036f]")
# English has accented letters only in loanwords. Their share is about 10% in Czech and 2.5% in French.
_MAX_NON_ASCII_SHARE = 0.01


def is_english(texts: Iterable[str]) -> bool:
    """Whether at most `_MAX_NON_ASCII_SHARE` of the characters are non-ASCII letters."""
    joined = "".join(texts)
    non_ascii_count = 0 if joined.isascii() else len(_NON_ASCII_LETTER.findall(joined))
    return non_ascii_count <= _MAX_NON_ASCII_SHARE * len(joined)


def detect_language(language: str | None, texts: Iterable[str]) -> str:
    """Return `language` if it is specified. Otherwise return `en` or `und`, according to `is_english`."""
    if language and (code := normalize_language(language)) != "und":
        return code
    return "en" if is_english(texts) else "und"


class Rouge(Overlap[list[list[str]]]):
    """A text is tokenized into sentences, which only `Lsum` distinguishes."""

    name = "rouge"
    version = 2
    option_names = ("stem", "max_bytes", "measure")
    views = (*Overlap.views, "Lsum")
    column_names = (*Overlap.column_names, "Lsum.hits")

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        options = context.options
        if context.language not in ("en", "und"):
            raise InputError(
                f"ROUGE is for English, but the language is {context.language}. Use rouge-raw-full."
            )
        if options.max_bytes is not None and options.max_bytes < 1:
            raise InputError(f"max_bytes must be at least 1, not {options.max_bytes}.")
        self.signature += (
            f"|tok:1.5.5|sent:given-or-split|stem:{'porter' if options.stem else 'no'}"
            f"|bytes:{options.max_bytes or 'all'}|refs:{context.reference_count}|score:{options.measure}"
        )
        self.measure = options.measure
        self._uses_stemmer = options.stem
        self._max_bytes = options.max_bytes

    def validate_references(self, references: list[str]) -> None:
        if not is_english(references):
            raise InputError(
                "ROUGE drops every letter outside ASCII, and these references are not English. "
                "Use rouge-raw-full."
            )

    def tokenize_texts(self, texts: list[str]) -> Iterator[list[list[str]]]:
        return map(self._tokenize_text, texts)

    def count_pair(self, predicted: list[list[str]], reference: list[list[str]]) -> tuple[int, ...]:
        counts = count_overlap([*chain.from_iterable(predicted)], [*chain.from_iterable(reference)])
        if len(predicted) == len(reference) == 1:
            return *counts, counts[self.column_names.index("L.hits")]
        return *counts, count_union_lcs_hits(predicted, reference)

    @cached_property
    def _stem_token(self) -> Callable[[str], str]:
        from nltk.stem.porter import PorterStemmer

        # Porter's revised algorithm, as in ROUGE-1.5.5. NLTK's default mode differs from it.
        stem = PorterStemmer(PorterStemmer.MARTIN_EXTENSIONS).stem
        return lru_cache(maxsize=100_000)(lambda token: stem(token) if len(token) > 3 else token)

    def _tokenize_text(self, text: str) -> list[list[str]]:
        split_sentences = split_lines if has_sentence_boundaries(text) else split_at_punctuation
        text = replace_sentence_markers(text, "\n")
        if self._max_bytes:
            text = text.encode(errors="replace")[: self._max_bytes].decode(errors="ignore")
        sentences = [
            tokens
            for sentence in split_sentences(text)
            if (tokens := sentence.encode(errors="replace").translate(_TOKEN_BYTES).decode().split())
        ]
        if self._uses_stemmer:
            return [list(map(self._stem_token, tokens)) for tokens in sentences]
        return sentences
