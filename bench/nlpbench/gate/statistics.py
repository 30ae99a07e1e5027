"""The gate's estimators and sequential test. One round, which has fresh processes, is one sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from nlpbench.stats.bootstrap import Floats

FALSE_POSITIVE_RATE = 0.005
"""For a whole check, Bonferroni-corrected over its measures and their interim analyses."""
_FALSE_NEGATIVE_RATE = 0.01
"""For one analysis of one measure. A check passes only if all measures do, so it needs no correction."""
_MIN_ROUND_COUNT = 6
_MIN_NOISE_SCALE = 0.01


class Estimate(NamedTuple):
    value: float
    standard_error: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class SequentialTest:
    """The schedule of interim analyses, and the confidence bounds for a check of `measure_count` measures."""

    measure_count: int
    max_rounds: int

    @property
    def interim_round_counts(self) -> list[int]:
        """The round counts at which to analyze. Even counts let each side run first equally often."""
        counts = [_MIN_ROUND_COUNT]
        while counts[-1] < self.max_rounds:
            counts.append(min(self.max_rounds, counts[-1] + 2 * max(1, counts[-1] // 6)))
        return counts

    def compute_interval(self, estimate: Estimate, analysis_count: int | None = None) -> tuple[float, float]:
        """Return the `(lower, upper)` confidence bounds of `estimate`, for which higher is worse.

        `lower` decides a regression, so it uses `FALSE_POSITIVE_RATE`, corrected for `measure_count` and
        `analysis_count`, by default the length of `interim_round_counts`.
        """
        analysis_count = analysis_count or len(self.interim_round_counts)
        lower_margin, upper_margin = (
            -stdtrit(estimate.degrees_of_freedom, rate) * estimate.standard_error
            for rate in (FALSE_POSITIVE_RATE / self.measure_count / analysis_count, _FALSE_NEGATIVE_RATE)
        )
        return float(estimate.value - lower_margin), float(estimate.value + upper_margin)


def estimate_mean(samples: ArrayLike) -> Estimate:
    values = np.asarray(samples)
    return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))), len(values) - 1)


def estimate_mean_difference(first: ArrayLike, second: ArrayLike, *, allows_drift: bool = False) -> Estimate:
    """Estimate the mean of `second` minus the mean of `first`, with their pooled variance.

    `allows_drift` is for groups measured at different times: it adds an offset with one sample's variance.
    """
    groups = np.asarray(first), np.asarray(second)
    degrees_of_freedom = sum(len(group) - 1 for group in groups)
    variance = sum(group.var() * len(group) for group in groups) / degrees_of_freedom
    drift_factor = 1 if allows_drift else 0
    standard_error = np.sqrt(variance * (sum(1 / len(group) for group in groups) + drift_factor))
    return Estimate(float(groups[1].mean() - groups[0].mean()), float(standard_error), degrees_of_freedom)


def estimate_log_time_ratio(base: Floats, head: Floats) -> Estimate:
    """Estimate `log(head time / base time)`. Both have a row per round and a column per time slice."""
    robust = _estimate_robust_log_ratio(base, head)
    unweighted = estimate_mean(np.log(head.sum(axis=1) / base.sum(axis=1)))
    # The robust estimate discounts the head's random stalls as background load, which would hit both sides.
    unweighted_lower_bound = (
        unweighted.value
        + stdtrit(unweighted.degrees_of_freedom, _FALSE_NEGATIVE_RATE) * unweighted.standard_error
    )
    has_stalls = unweighted_lower_bound > max(robust.value + robust.standard_error, 0)
    return unweighted if has_stalls else robust


def _estimate_robust_log_ratio(base: Floats, head: Floats) -> Estimate:
    """Take a weighted mean over rounds and a sum over time slices, with a jackknife error over rounds.

    Background load only adds time, so a pair's weight falls with its excess over that slice's fastest pair.
    """
    log_ratios = np.log(head / base)
    excess = np.log(head * base)
    excess -= excess.min(axis=0)
    weights = 1 / (1 + (excess / max(_MIN_NOISE_SCALE, np.median(excess))) ** 2)
    slice_durations = np.median(np.sqrt(base * head), axis=0)

    def combine_slices(slice_log_ratios: Floats) -> Floats:
        factors = np.exp(slice_log_ratios / 2)  # half of the ratio for each side, so noise biases neither
        return np.asarray(np.log((factors @ slice_durations) / ((1 / factors) @ slice_durations)))

    weighted_sums = (weights * log_ratios).sum(axis=0)
    weight_sums = weights.sum(axis=0)
    leave_one_out = combine_slices((weighted_sums - weights * log_ratios) / (weight_sums - weights))
    degrees_of_freedom = len(log_ratios) - 1
    return Estimate(
        float(combine_slices(weighted_sums / weight_sums)),
        float(leave_one_out.std() * np.sqrt(degrees_of_freedom)),
        degrees_of_freedom,
    )
