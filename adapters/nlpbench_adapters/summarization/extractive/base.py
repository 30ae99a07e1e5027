"""The base class of the extractive summarizers, which output the top-scoring sentences in text order."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import Generic, TypeVar

from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import Context

Scores = Sequence[float]
Representation = TypeVar("Representation")


def select_top_indices(scores: Scores, count: int) -> list[int]:
    """Return the indices of the `count` highest `scores`, in ascending order. Ties go to the lower index."""
    return sorted(nlargest(count, range(len(scores)), key=scores.__getitem__))


class ExtractiveSummarizer(ABC, Generic[Representation]):
    """The options of every extractive summarizer.

    sentences: The number of sentences in a summary: usually 1 for a headline and 3 for an abstract.
    """

    task = "summarization"
    devices = ("cpu",)
    packages: tuple[str, ...] = ("ufal.morphodita",)
    tagger_use = "unused"

    def __init__(self, sentences: int = 1) -> None:
        require_positive(sentences=sentences)
        self._sentence_count = sentences

    @abstractmethod
    def _parse_sentences(self, text: str) -> Iterable[tuple[str, Representation]]:
        """Return each sentence of `text` with the representation that `_score_sentences` receives."""

    @abstractmethod
    def _score_sentences(self, articles: list[list[Representation]]) -> Iterable[Scores]:
        """Return a score for each sentence of each of the `articles`. No article is empty."""

    def load(self, context: Context) -> None:
        self._splitter = SentenceSplitter(context.language)

    def predict(self, batch: list[str]) -> list[str]:
        articles = [list(self._parse_sentences(text)) for text in batch]
        representations = [[parsed for _, parsed in article] for article in articles if article]
        scores = iter(self._score_sentences(representations))
        return [
            " ".join(article[index][0] for index in select_top_indices(next(scores), self._sentence_count))
            if article
            else ""
            for article in articles
        ]
