"""The `textrank` adapter, which ranks sentences by PageRank over their word overlap."""

from collections.abc import Iterable, Iterator

import numpy as np

from nlpbench_adapters.summarization.extractive.base import ExtractiveSummarizer, Scores
from nlpbench_adapters.summarization.extractive.word_overlap import WORD_PATTERN, count_shared_words

_DAMPING = 0.85


def compute_text_ranks(sentences: list[list[str]]) -> Scores:
    """Solve PageRank exactly. An edge's weight is the shared word count over the sum of the log lengths."""
    log_lengths = np.log(np.maximum(list(map(len, sentences)), 1))
    divisors = log_lengths[:, None] + log_lengths
    weights = count_shared_words(sentences) / np.where(divisors > 0, divisors, 1)
    totals = weights.sum(axis=0)
    coefficients = np.eye(len(weights)) - _DAMPING * weights / np.where(totals > 0, totals, 1)
    # Round, so that tied ranks compare equal on every CPU.
    return list(np.linalg.solve(coefficients, np.full(len(weights), 1 - _DAMPING)).round(9).tolist())


class TextRank(ExtractiveSummarizer[list[str]]):
    """The most central sentences in the word overlap graph (Mihalcea and Tarau, 2004)."""

    packages = (*ExtractiveSummarizer.packages, "numpy")

    def _parse_sentences(self, text: str) -> Iterator[tuple[str, list[str]]]:
        return ((sentence, WORD_PATTERN.findall(sentence.lower())) for sentence in self._splitter.split(text))

    def _score_sentences(self, articles: list[list[list[str]]]) -> Iterable[Scores]:
        return map(compute_text_ranks, articles)
