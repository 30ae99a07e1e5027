"""The stopping rule, on simulated rounds with the noise of a busy machine."""

import numpy as np
import pytest
from scipy import stats

from nlpbench.gate.calibration import estimate_verdict_rates
from nlpbench.gate.costs import CostEvaluator
from nlpbench.gate.interleaving import Round
from nlpbench.gate.statistics import SequentialTest, estimate_log_time_ratio, estimate_mean_difference
from nlpbench.gate.verdicts import classify_change
from nlpbench.suite.schema import CheckConfig


def simulate_times(generator, factors, round_count):
    """Each process has an offset of about 2%, and a load burst slows 10% of the time slices."""
    shape = round_count, len(factors)
    bursts = np.where(generator.random(shape) < 0.1, generator.uniform(1.5, 5, shape), 1)
    noise = generator.normal(0, 0.013, (round_count, 1)) + generator.normal(0, 0.02, shape)
    return 1e7 * np.array(factors) * np.exp(noise) * bursts


def simulate_verdict_rates(factors):
    generator = np.random.default_rng(0)
    base, head = (
        [
            Round(slice_ns={"latency": list(row)}, document_counts={"latency": 256})
            for row in simulate_times(generator, side, 2000)
        ]
        for side in ([1] * 20, factors)
    )
    evaluator = CostEvaluator(
        config=CheckConfig(), sequential_test=SequentialTest(4, 60), compared_costs=["latency"]
    )
    return estimate_verdict_rates(base, head, evaluator, trial_count=300)


def test_stopping_rule_passes_identical_code():
    rates = simulate_verdict_rates([1] * 20)
    assert rates.regression == 0
    assert rates.undecided < 2


@pytest.mark.parametrize("factors", [[1.05] * 20, [1] * 19 + [3]], ids=["uniform", "one batch"])
def test_stopping_rule_detects_slowdown(factors):
    assert simulate_verdict_rates(factors).regression > 95


def test_log_time_ratio_counts_random_stalls_of_head():
    base = np.full((8, 30), 1e7)
    stalls = np.where(np.random.default_rng(0).random(base.shape) < 0.2, 3, 1)
    assert np.exp(estimate_log_time_ratio(base, base * stalls).value) == pytest.approx(
        stalls.mean(), rel=0.05
    )


def test_log_time_ratio_matches_sums_and_is_antisymmetric():
    base = np.tile([1.0, 2.0, 7.0], (6, 1))
    assert np.exp(estimate_log_time_ratio(base, base * [1, 1, 2]).value) == pytest.approx(1.7)
    left, right = (simulate_times(np.random.default_rng(seed), [1] * 8, 6) for seed in (1, 2))
    assert estimate_log_time_ratio(left, right).value == pytest.approx(
        -estimate_log_time_ratio(right, left).value
    )


def test_mean_difference_matches_student_t_test():
    base = [70.1, 71.3, 69.5]
    head = [68.0, 69.9, 69.1, 68.4]
    estimate = estimate_mean_difference(base, head)
    reference = stats.ttest_ind(head, base)
    assert (estimate.value / estimate.standard_error, estimate.degrees_of_freedom) == pytest.approx(
        (reference.statistic, reference.df)
    )
    assert SequentialTest(1, 6).compute_interval(estimate)[0] == pytest.approx(
        reference.confidence_interval(0.99).low
    )
    assert (
        SequentialTest(100, 60).compute_interval(estimate)[0]
        < SequentialTest(1, 60).compute_interval(estimate)[0]
        < SequentialTest(1, 6).compute_interval(estimate)[0]
    )


@pytest.mark.parametrize(
    ("degradation", "interval", "expected"),
    [
        (4, (0.1, 8), "regression"),
        (4, (-1, 9), "undecided"),
        (2, (1, 4), "undecided"),
        (2, (1, 3), "pass"),
        (-4, (-9, 1), "pass"),
        (-4, (-7, -1), "improvement"),
    ],
)
def test_classify_change_returns_expected_verdict(degradation, interval, expected):
    assert classify_change(degradation, interval, tolerance=3) == expected
