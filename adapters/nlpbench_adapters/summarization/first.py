"""The `first` adapter: the lead-sentences baseline."""

from itertools import islice

from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import Context


class FirstSentences:
    """The first sentences of the text.

    sentences: The number of sentences in a summary: usually 1 for a headline and 3 for an abstract.
    full_stop: If false, a final full stop is removed, since headlines have none.
    """

    task = "summarization"
    devices = ("cpu",)
    packages = ("ufal.morphodita",)
    tagger_use = "unused"

    def __init__(self, sentences: int = 1, full_stop: bool = True) -> None:
        require_positive(sentences=sentences)
        self._sentence_count = sentences
        self._suffix_to_remove = "" if full_stop else "."

    def load(self, context: Context) -> None:
        self._splitter = SentenceSplitter(context.language)

    def predict(self, batch: list[str]) -> list[str]:
        leads = (" ".join(islice(self._splitter.split(text), self._sentence_count)) for text in batch)
        return [lead.removesuffix(self._suffix_to_remove) for lead in leads]
