"""The `lead` and `prefix` adapters: sentence summarization baselines that truncate the input."""

from nlpbench_adapters.common.option_validation import require_positive


class LeadWords:
    """The first words of the text, split at whitespace.

    words: The number of words in a summary.
    """

    task = "summarization"
    devices = ("cpu",)
    tagger_use = "unused"

    def __init__(self, words: int = 8) -> None:
        require_positive(words=words)
        self._word_count = words

    def predict(self, batch: list[str]) -> list[str]:
        return [" ".join(text.split(maxsplit=self._word_count)[: self._word_count]) for text in batch]


class Prefix:
    """The first bytes of the text in UTF-8, truncated at a character boundary.

    max_bytes: The maximum length of a summary in bytes. DUC scores the first 75.
    """

    task = "summarization"
    devices = ("cpu",)
    tagger_use = "unused"

    def __init__(self, max_bytes: int = 75) -> None:
        require_positive(max_bytes=max_bytes)
        self._max_bytes = max_bytes

    def predict(self, batch: list[str]) -> list[str]:
        return [text[: self._max_bytes].encode()[: self._max_bytes].decode(errors="ignore") for text in batch]
