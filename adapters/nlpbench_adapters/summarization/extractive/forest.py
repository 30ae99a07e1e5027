"""The `forest` adapter, which ranks sentences with a random forest classifier."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from math import ceil

import numpy as np

from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.protocol import Context, Summaries
from nlpbench_adapters.summarization.extractive.base import ExtractiveSummarizer, Scores, select_top_indices
from nlpbench_adapters.summarization.extractive.sentence_features import FeatureExtractor
from nlpbench_adapters.summarization.extractive.tree_ensemble import TreeEnsemble
from nlpbench_adapters.summarization.extractive.word_overlap import WORD_PATTERN

_FEATURES_FILE = "features.json"
_TREES_FILE = "trees.npz"


def _compute_summary_overlap(words: list[str], summary_words: set[str]) -> float:
    sentence_words = set(map(str.lower, words))
    return len(sentence_words & summary_words) / max(len(sentence_words) + len(summary_words), 1)


class Forest(ExtractiveSummarizer[list[str]]):
    """A random forest that predicts which sentences overlap most with the summary: SumeCzech's clf-rf.

    trees: The number of trees.
    max_depth: The maximum depth of a tree.
    max_articles: The maximum number of training articles. A larger split is sampled at even intervals.
    """

    packages = (*ExtractiveSummarizer.packages, "sklearn", "scipy")
    extra = "forest"
    recipe_version = "1"

    def __init__(
        self, sentences: int = 1, trees: int = 100, max_depth: int = 10, max_articles: int = 20_000
    ) -> None:
        super().__init__(sentences)
        require_positive(trees=trees, max_depth=max_depth, max_articles=max_articles)
        self._classifier_options = {"n_estimators": trees, "max_depth": max_depth}
        self._max_articles = max_articles

    def _parse_sentences(self, text: str) -> Iterator[tuple[str, list[str]]]:
        return ((sentence, WORD_PATTERN.findall(sentence)) for sentence in self._splitter.split(text))

    def _sample_articles(self, train: Summaries) -> Iterator[tuple[list[list[str]], str]]:
        stride = ceil(len(train) / self._max_articles)
        for text, summary in islice(train, None, None, stride):
            if article := [words for _, words in self._parse_sentences(text)]:
                yield article, summary

    def train(self, train: Summaries, dev: Summaries, context: Context) -> None:
        from sklearn.ensemble import RandomForestClassifier

        super().load(context)
        extractor = FeatureExtractor.fit(
            (article for article, _ in self._sample_articles(train)), context.language
        )
        feature_matrices = []
        labels = []
        for article, summary in self._sample_articles(train):
            summary_words = set(WORD_PATTERN.findall(summary.lower()))
            overlaps = [_compute_summary_overlap(words, summary_words) for words in article]
            top_indices = select_top_indices(overlaps, self._sentence_count)
            feature_matrices.append(extractor.extract_features(article))
            labels += [index in top_indices for index in range(len(article))]
        if all(labels):
            raise ValueError(
                f"no training text has more sentences than sentences = {self._sentence_count}, so the "
                "classifier has no negative examples. Lower sentences, or train on longer texts"
            )
        classifier = RandomForestClassifier(
            **self._classifier_options, min_samples_leaf=5, n_jobs=context.threads, random_state=context.seed
        )
        classifier.fit(np.concatenate(feature_matrices), labels)
        TreeEnsemble.from_classifier(classifier).save(context.model_dir / _TREES_FILE)
        (context.model_dir / _FEATURES_FILE).write_text(json.dumps(asdict(extractor)), encoding="utf-8")

    def load(self, context: Context) -> None:
        super().load(context)
        self._extractor = FeatureExtractor(**json.loads((context.model_dir / _FEATURES_FILE).read_bytes()))
        self._ensemble = TreeEnsemble.load(context.model_dir / _TREES_FILE)

    def _score_sentences(self, articles: list[list[list[str]]]) -> Iterator[Scores]:
        for article in articles:
            yield self._ensemble.predict_probabilities(self._extractor.extract_features(article)).tolist()
