"""Computes the statistics of each split: counts, labels, nesting and overlap with the train split."""

from collections import Counter
from dataclasses import dataclass, field

from nlpbench_corpora.cnec import filter_scored_spans
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.documents import Article, Document, Sentence, compute_nesting_depths


@dataclass(kw_only=True)
class SplitStatistics:
    """The field names are the JSON keys of `nlpbench corpora describe`."""

    fingerprint: str
    verified: bool
    difference: str | None
    documents: int = 0
    unannotated_documents: int = 0
    words: int = 0
    entities: int = 0
    """This and the other entity counts include scored entities only."""
    nested_entities: int = 0
    deepest_nesting: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    also_in_train: int | None = None
    """The number of documents whose input also occurs in the train split."""


def _hash_input(document: Document) -> int:
    # Storing hashes instead of inputs bounds the memory use on a million articles.
    return hash(tuple(document.input) if isinstance(document, Sentence) else document.input)


def describe_corpus(corpus: Corpus) -> dict[str, SplitStatistics]:
    train_hashes: set[int] = set()
    statistics_by_split = {}
    for name, split in sorted(corpus.splits.items(), key=lambda item: item[0] != "train"):
        statistics = SplitStatistics(
            fingerprint=split.content.fingerprint,
            verified=corpus.is_verified(name),
            difference=corpus.describe_difference(name),
            unannotated_documents=split.content.unannotated_document_count,
        )
        overlap_count = 0
        for document in split:
            statistics.documents += 1
            if name == "train":
                train_hashes.add(_hash_input(document))
            else:
                overlap_count += _hash_input(document) in train_hashes
            statistics.words += len(
                document.input if isinstance(document, Sentence) else document.input.split()
            )
            if not isinstance(document, Article):
                spans = filter_scored_spans(document.gold, corpus.rules)
                depths = compute_nesting_depths(spans)
                statistics.entities += len(spans)
                statistics.nested_entities += sum(depth > 0 for depth in depths)
                statistics.deepest_nesting = max(statistics.deepest_nesting, max(depths, default=-1) + 1)
                statistics.labels.update(label for _, _, label in spans)
        if train_hashes and name != "train":
            statistics.also_in_train = overlap_count
        statistics_by_split[name] = statistics
    return statistics_by_split
