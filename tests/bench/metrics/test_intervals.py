"""Confidence intervals of scores and of medians."""

import random

import numpy as np
import pytest
from scipy import stats

from nlpbench import score_summaries
from nlpbench.metrics.base import Statistics
from nlpbench.metrics.evaluation import evaluate_metric
from nlpbench.metrics.span_f import SpanF
from nlpbench.stats.quantiles import estimate_median


def generate_counts(document_count, recall, seed=0):
    generator = np.random.default_rng(seed)
    gold = generator.integers(0, 5, document_count)
    correct = generator.binomial(gold, recall)
    return correct, correct + generator.integers(0, 2, document_count), gold


def create_statistics(*columns):
    names = ("types.correct", "types.predicted", "types.gold")
    return Statistics({name: column.tolist() for name, column in zip(names, columns, strict=True)})


@pytest.mark.parametrize("document_count", [100, 3000])
def test_interval_matches_scipy_bootstrap(document_count):
    columns = generate_counts(document_count, 0.7)
    expected = stats.bootstrap(
        columns,
        lambda correct, predicted, gold, axis: 200 * correct.sum(axis) / (predicted + gold).sum(axis),
        paired=True,
        method="percentile",
        n_resamples=4000,
        rng=1,
    ).confidence_interval
    actual = evaluate_metric(SpanF(), [create_statistics(*columns)]).headline.interval
    assert actual == pytest.approx(expected, abs=0.08 * (expected.high - expected.low))


def test_score_summaries_ignores_document_order():
    generator = random.Random(0)
    pairs = [[" ".join(generator.choices("abcdefg", k=6)) for _ in range(2)] for _ in range(80)]
    original = score_summaries(*zip(*pairs, strict=True))
    generator.shuffle(pairs)
    assert score_summaries(*zip(*pairs, strict=True)) == original
    assert original.headline.interval[0] < original.headline.f1 < original.headline.interval[1]


def test_interval_requires_30_documents():
    assert evaluate_metric(SpanF(), [create_statistics(*generate_counts(29, 0.7))]).headline.interval is None
    assert (
        evaluate_metric(SpanF(), [create_statistics(*generate_counts(30, 0.7))]).headline.interval is not None
    )


def test_interval_includes_variance_between_seeds():
    result = evaluate_metric(
        SpanF(), [create_statistics(*generate_counts(5000, recall)) for recall in (0.6, 0.7, 0.8)]
    )
    expected = stats.t.interval(0.95, 2, np.mean(result.seed_scores), stats.sem(result.seed_scores))
    assert result.headline.f1 == pytest.approx(np.mean(result.seed_scores))
    assert result.headline.interval == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize("run_count", [6, 10, 25, 100])
def test_estimate_median_returns_narrowest_95_percent_interval(run_count):
    _, low, high = estimate_median(range(run_count))
    assert low + high == run_count - 1
    assert stats.binom.cdf(low, run_count, 0.5) <= 0.025 < stats.binom.cdf(low + 1, run_count, 0.5)


def test_estimate_median_omits_interval_for_five_samples():
    assert estimate_median([5, 1, 4, 2, 3]) == (3, None, None)
