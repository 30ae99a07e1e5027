"""Computes the sentence features of the `forest` adapter, SumeCzech's clf-rf baseline."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import log
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nlpbench_adapters.summarization.extractive.word_overlap import count_shared_words

# Connectives and pronouns, which suggest that a sentence depends on another. SumeCzech's list is not
# published with the thesis.
_LINKING_WORDS = {
    "cs": "ale avšak však ovšem jenže proto tedy takže tudíž také též rovněž navíc dále naopak přitom přesto "
    "nicméně zároveň současně totiž například pak poté potom ten ta to ti ty tento tato toto tito tyto tím "
    "toho tomu tom on ona ono oni jeho její jejich tam tehdy dodal dodala",
    "en": "but however yet still therefore thus so also moreover furthermore besides instead meanwhile "
    "nevertheless then afterwards this that these those such he she it they his her its their there added",
}


@dataclass(frozen=True)
class FeatureExtractor:
    """The field names are the keys of a stored model's features.json."""

    language: str
    rarities: dict[str, float]
    """The inverse document frequency (IDF) of each word that occurs in more than one training article."""
    highest_rarity: float
    """The IDF of every other word."""

    @classmethod
    def fit(cls, articles: Iterable[list[list[str]]], language: str) -> Self:
        frequencies: Counter[str] = Counter()
        smoothed_article_count = 1
        for article in articles:
            frequencies.update({word.lower() for words in article for word in words})
            smoothed_article_count += 1
        idf_by_word = {
            word: log(smoothed_article_count / frequency)
            for word, frequency in sorted(frequencies.items())
            if frequency > 1
        }
        return cls(language, idf_by_word, log(smoothed_article_count))

    def extract_features(self, article: list[list[str]]) -> NDArray[Any]:
        """Return a row per sentence: TF-IDF, length, cohesion, and capitalized, numeric and linking words."""
        linking_words = frozenset(_LINKING_WORDS.get(self.language, "").split())
        lowercased = [list(map(str.lower, words)) for words in article]
        counts = Counter(word for words in lowercased for word in words)
        get_idf = self.rarities.get
        max_idf = self.highest_rarity
        word_count = counts.total()
        tf_idf = {word: count / word_count * get_idf(word, max_idf) for word, count in counts.items()}
        norms = np.sqrt([max(len(set(words)), 1) for words in lowercased])
        # The mean cosine similarity between a sentence's word set and those of the other sentences.
        cohesions = (count_shared_words(lowercased) / norms).sum(axis=1) / norms / max(len(article) - 1, 1)
        rows = [
            (
                sum(map(tf_idf.__getitem__, lowercase_words)) / max(len(words), 1),
                len(words),
                cohesion,
                sum([word[0].isupper() for word in words]),
                sum(map(str.isdigit, words)),
                sum(map(linking_words.__contains__, lowercase_words)),
            )
            for words, lowercase_words, cohesion in zip(article, lowercased, cohesions.tolist(), strict=True)
        ]
        return np.array(rows, dtype=np.float32)
