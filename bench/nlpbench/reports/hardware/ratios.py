"""Geometric-mean ratios of run times, with Welch's confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Ratio:
    """A ratio of geometric means, stored as its logarithm and the terms of that logarithm's variance."""

    log: float
    variance_terms: tuple[tuple[float, int], ...] | None
    """(variance, degrees of freedom) pairs. None if a side has one run, or both sides are the same runs."""

    @property
    def value(self) -> float:
        return float(np.exp(self.log))

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval, with Welch's degrees of freedom."""
        terms = self.variance_terms or ()
        total_variance = sum(variance for variance, _ in terms)
        if not total_variance:
            return None
        degrees_of_freedom = total_variance**2 / sum(variance**2 / degrees for variance, degrees in terms)
        margin_of_error = stdtrit(degrees_of_freedom, 0.975) * total_variance**0.5
        return float(np.exp(self.log - margin_of_error)), float(np.exp(self.log + margin_of_error))


def compute_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Ratio:
    """Return the ratio of the geometric means of two independent samples."""
    numerator_logs, denominator_logs = np.log(numerators), np.log(denominators)
    log_ratio = float(numerator_logs.mean() - denominator_logs.mean())
    if min(len(numerators), len(denominators)) < 2:
        return Ratio(log_ratio, None)
    variance_terms = tuple(
        (float(logs.var(ddof=1) / len(logs)), len(logs) - 1) for logs in (numerator_logs, denominator_logs)
    )
    return Ratio(log_ratio, variance_terms)


def compute_geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    variance_terms = tuple(
        (variance / len(ratios) ** 2, degrees)
        for ratio in ratios
        for variance, degrees in ratio.variance_terms or ()
    )
    has_variance = all(ratio.variance_terms for ratio in ratios)
    return Ratio(fmean(ratio.log for ratio in ratios), variance_terms if has_variance else None)
