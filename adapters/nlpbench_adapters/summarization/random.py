"""The `random` adapter: the random-sentences baseline."""

import random
import zlib

from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import Context


class RandomSentences:
    """Randomly sampled sentences, in text order.

    sentences: The number of sentences in a summary: usually 1 for a headline and 3 for an abstract.
    """

    task = "summarization"
    devices = ("cpu",)
    packages = ("ufal.morphodita",)
    tagger_use = "unused"
    seeded = True

    def __init__(self, sentences: int = 1) -> None:
        require_positive(sentences=sentences)
        self._sentence_count = sentences

    def load(self, context: Context) -> None:
        self._splitter = SentenceSplitter(context.language)
        self._seed = context.seed

    def predict(self, batch: list[str]) -> list[str]:
        return [self._summarize_text(text) for text in batch]

    def _summarize_text(self, text: str) -> str:
        sentences = list(self._splitter.split(text))
        # Seed from the text, so that the sample does not depend on batching or order.
        generator = random.Random(zlib.crc32(text.encode(), self._seed))
        indices = generator.sample(range(len(sentences)), min(self._sentence_count, len(sentences)))
        return " ".join(sentences[index] for index in sorted(indices))
