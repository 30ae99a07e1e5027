"""The `entity-density` adapter, which ranks sentences by their fraction of entity tokens."""

from collections.abc import Iterator

from nlpbench_adapters.protocol import Context
from nlpbench_adapters.summarization.extractive.base import ExtractiveSummarizer, Scores
from nlpbench_corpora.documents import Span


def _compute_density(tokens: list[str], spans: list[Span]) -> float:
    return len({index for start, end, _ in spans for index in range(start, end)}) / len(tokens)


class EntityDensity(ExtractiveSummarizer[list[str]]):
    """The sentences with the highest fraction of entity tokens: the NER baseline of Müller's thesis."""

    tagger_use = "required"

    def load(self, context: Context) -> None:
        super().load(context)
        assert context.tagger
        self._tagger = context.tagger

    def _parse_sentences(self, text: str) -> Iterator[tuple[str, list[str]]]:
        return self._splitter.tokenize(text)

    def _score_sentences(self, articles: list[list[list[str]]]) -> Iterator[Scores]:
        entities = iter(self._tagger([tokens for article in articles for tokens in article]))
        for article in articles:
            yield [_compute_density(tokens, next(entities)) for tokens in article]
