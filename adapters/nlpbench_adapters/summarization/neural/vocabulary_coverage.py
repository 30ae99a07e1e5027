"""Computes the out-of-vocabulary rate of a corpus's summaries, as in Table 4.1 of Müller's thesis."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.summarization.neural.tokenization import WordNormalizer, count_words
from nlpbench_adapters.summarization.neural.vocabulary import Vocabulary
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.documents import Article


@dataclass(frozen=True)
class Coverage:
    tokens: str
    """The vocabulary type: "words", "pieces" or the path of a SentencePiece model."""
    size: int
    unknown_percent: Mapping[str, float]
    """The percentage of summary tokens that are out of vocabulary, by split."""


def _iter_articles(corpus: Corpus, split: str) -> Iterator[Article]:
    return (article for article in corpus.splits[split] if isinstance(article, Article))


def _compute_unknown_percent(vocabulary: Vocabulary, word_counts: Iterable[tuple[str, int]]) -> float:
    unknown_count = total_count = 0
    for word, count in word_counts:
        symbols = vocabulary.split_word(word)
        unknown_count += count * sum(symbol not in vocabulary.ids for symbol in symbols)
        total_count += count * len(symbols)
    return 100 * unknown_count / max(total_count, 1)


def compute_coverage(
    corpus: Corpus, *, word_sizes: Sequence[int], subword_sizes: Sequence[int], subword_model_path: str | None
) -> list[Coverage]:
    """Return the coverage of a vocabulary of each size, and of the SentencePiece model if there is one.

    As in training, the vocabularies are built from the texts and summaries of the train split.
    """
    splitter = SentenceSplitter(corpus.language)
    train_texts = (
        text for article in _iter_articles(corpus, "train") for text in (article.input, article.gold[0])
    )
    train_counts = count_words(train_texts, splitter)
    normalizer = WordNormalizer.from_counts(train_counts, lowercase=True)
    vocabularies = [
        ("words", Vocabulary.build_from_words(train_counts, normalizer, size)) for size in word_sizes
    ]
    vocabularies += [
        ("pieces", Vocabulary.build_from_subwords(train_counts, normalizer, size)) for size in subword_sizes
    ]
    if subword_model_path:
        pretrained = Vocabulary.build_from_subwords(
            train_counts, normalizer, 0, model_path=subword_model_path
        )
        vocabularies.append((subword_model_path, pretrained))
    summary_counts = {
        split: count_words(
            (summary for article in _iter_articles(corpus, split) for summary in article.gold), splitter
        )
        for split in corpus.splits
    }
    return [
        Coverage(
            tokens=token_type,
            size=vocabulary.size,
            unknown_percent={
                split: _compute_unknown_percent(vocabulary, counts.items())
                for split, counts in summary_counts.items()
            },
        )
        for token_type, vocabulary in vocabularies
    ]
