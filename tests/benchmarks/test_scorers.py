"""Benchmarks the scorers against other libraries. Only nlpbench also computes a confidence interval."""

import random
import time
from itertools import cycle, islice
from statistics import median
from types import SimpleNamespace

import fast_rouge
import pytest
from nervaluate import Evaluator
from rouge_score.rouge_scorer import RougeScorer
from seqeval.metrics import classification_report
from seqscore.scoring import score_label_sequences
from threadpoolctl import threadpool_limits

from nlpbench import score_summaries, score_tags
from nlpbench.metrics.evaluation import evaluate_metric
from nlpbench.metrics.rouge_raw import RougeRaw
from nlpbench.records.schema import MetricResult, SeedResult
from nlpbench.scoring.record_comparison import compare_results
from nlpbench_corpora.locate import open_corpus
from nlpbench_corpora.tags import encode_iob2
from tests.support import tokenize_by_substitution


@pytest.fixture
def time_scorers(benchmark, report_metrics):
    """Return a function that measures the median seconds of each of `scorers` on one thread, by name.

    Each of the `rounds` calls every scorer once.
    """

    def measure_median_seconds(scorers, rounds):
        seconds = {name: [] for name in scorers}
        with threadpool_limits(1):
            for _ in range(rounds):
                for name, score in scorers.items():
                    start = time.perf_counter()
                    assert score()
                    seconds[name].append(time.perf_counter() - start)
        median_seconds = {name: median(durations) for name, durations in seconds.items()}
        report_metrics(**median_seconds)
        return median_seconds

    def time_scorers(scorers, *, rounds):
        return benchmark.pedantic(measure_median_seconds, (scorers, rounds))

    return time_scorers


@pytest.mark.parametrize(("corpus", "min_speedup"), [("conll2003", 6), ("cnec2.0-extended", 2)])
def test_score_tags_outperforms_other_libraries(time_scorers, shared, corpus, min_speedup):
    """CoNLL-2003 has a specific `min_speedup`. Other corpora have the project's general target."""
    sentences = list(open_corpus(corpus).splits["train"])
    generator = random.Random(0)
    gold = [encode_iob2(sentence.gold, len(sentence.input)) for sentence in sentences]
    predicted = [
        encode_iob2([span for span in sentence.gold if generator.random() < 0.85], len(sentence.input))
        for sentence in sentences
    ]
    labels = sorted({label for sentence in sentences for _, _, label in sentence.gold})
    scorers = {
        "nlpbench": lambda: score_tags(gold, predicted),
        "seqeval": lambda: classification_report(gold, predicted),
        "seqscore": lambda: score_label_sequences(predicted, gold, "BIO", repair=None),
        "nervaluate": lambda: Evaluator(gold, predicted, labels, loader="list").evaluate(),
    }
    seconds = time_scorers(scorers, rounds=5)
    nlpbench_seconds = seconds.pop("nlpbench")
    assert min_speedup * nlpbench_seconds <= min(seconds.values())


def build_references_and_summaries(field):
    """Return 44,000 references and summaries with the length of `field`: "headline" or "abstract"."""
    articles = list(open_corpus("czech-leads").splits["train"])
    if field == "headline":
        pairs = [(article.gold[0], " ".join(article.input.split()[:10])) for article in articles]
    else:
        pairs = [
            (article.input, f"{article.gold[0]} {unrelated_article.input}")
            for article, unrelated_article in zip(articles, articles[::-1], strict=True)
        ]
    references, summaries = zip(*islice(cycle(pairs), 44_000), strict=True)
    return list(references), list(summaries)


@pytest.mark.parametrize(("field", "min_speedup"), [("headline", 5), ("abstract", 10)])
def test_rouge_raw_outperforms_rouge_score(time_scorers, shared, monkeypatch, field, min_speedup):
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")
    references, summaries = build_references_and_summaries(field)
    rouge_scorer = RougeScorer(
        ["rouge1", "rouge2", "rougeL"], tokenizer=SimpleNamespace(tokenize=tokenize_by_substitution)
    )
    scorers = {
        "nlpbench": lambda: score_summaries(references, summaries, metric="rouge-raw"),
        "full": lambda: score_summaries(references, summaries),
        "without_intervals": lambda: score_summaries(
            references, summaries, metric="rouge-raw", intervals=False
        ),
        "rouge_score": lambda: list(map(rouge_scorer.score, references, summaries, strict=True)),
        "rouge_rust": lambda: fast_rouge.score_batch_flat(references, summaries),
    }
    seconds = time_scorers(scorers, rounds=3 if field == "headline" else 1)
    assert min_speedup * max(seconds["nlpbench"], seconds["full"]) <= seconds["rouge_score"]


def build_rouge_raw_result(references, summaries):
    metric = RougeRaw()
    statistics = metric.compute_statistics(
        [(None, [reference], summary) for reference, summary in zip(references, summaries, strict=True)]
    )
    scores = evaluate_metric(metric, [statistics]).scores
    seed_result = SeedResult(seed=0, score=scores["1"].f1, statistics=statistics.columns)
    return MetricResult(metric=metric.name, signature="", scores=scores, labels={}, seeds=[seed_result])


def test_paired_bootstrap_compares_44000_documents_within_one_second(time_scorers, shared):
    references, summaries = build_references_and_summaries("abstract")
    rotated_summaries = summaries[1:] + summaries[:1]
    results = [
        build_rouge_raw_result(references, summaries),
        build_rouge_raw_result(references, rotated_summaries),
    ]
    metrics = time_scorers({"seconds": lambda: compare_results(results).compute_difference(0, 1)}, rounds=3)
    assert metrics["seconds"] < 1
