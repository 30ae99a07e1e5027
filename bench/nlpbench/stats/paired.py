"""Paired bootstrap tests between systems that were scored on the same documents, and the resulting ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from nlpbench.stats import bootstrap
from nlpbench.stats.bootstrap import Floats

SIGNIFICANCE_LEVEL = 0.05
_TIE_TOLERANCE = 1e-9

_Indices = int | NDArray[np.intp]


class SystemSample(NamedTuple):
    score: float
    seed_scores: Sequence[float]
    seed_terms: Sequence[Floats]
    """For each seed, a matrix with one row per document. Empty if there are too few documents for a test."""


@dataclass(frozen=True)
class Difference:
    """`interval` (95%) and `p_value` are None if the systems are not testable."""

    value: float
    interval: tuple[float, float] | None
    p_value: float | None


class PairedScores:
    """Estimates the standard error of each pairwise difference from resamples that all systems share."""

    def __init__(
        self,
        systems: Sequence[SystemSample],
        compute_score: Callable[[Floats], Floats],
        *,
        higher_is_better: bool = True,
    ) -> None:
        """`compute_score` reduces the last axis, which holds the column means of terms, to a score."""
        self.scores = np.array([system.score for system in systems])
        self.is_testable = all(system.seed_terms for system in systems)
        self._oriented_scores = self.scores if higher_is_better else -self.scores
        if not self.is_testable:
            return
        seed_counts = np.array([len(system.seed_terms) for system in systems])
        system_terms = [np.column_stack(system.seed_terms) for system in systems]
        # Systems with identical terms, as in a sweep, count once in the multiple-comparison correction.
        first_indices: dict[bytes, int] = {}
        self._duplicate_of = [
            first_indices.setdefault(blake2b(terms.tobytes()).digest(), index)
            for index, terms in enumerate(system_terms)
        ]
        all_terms = np.column_stack(system_terms)
        means = bootstrap.resample_means(all_terms).reshape(bootstrap.RESAMPLE_COUNT, seed_counts.sum(), -1)
        seed_offsets = seed_counts.cumsum() - seed_counts
        resampled = np.add.reduceat(compute_score(means), seed_offsets, axis=1) / seed_counts
        covariance = np.atleast_2d(np.cov(resampled, rowvar=False))
        document_variance = (covariance.diagonal() + covariance.diagonal()[:, None] - 2 * covariance).clip(0)
        seed_variance = (
            np.array([np.var(system.seed_scores, ddof=len(system.seed_scores) > 1) for system in systems])
            / seed_counts
        )
        variance = document_variance + seed_variance + seed_variance[:, None]
        # Welch-Satterthwaite degrees of freedom, because a few seeds estimate their variance poorly.
        seed_term = seed_variance**2 / np.maximum(seed_counts - 1, 1)
        df_denominator = seed_term + seed_term[:, None] + document_variance**2 / (len(all_terms) - 1)
        self._degrees_of_freedom = np.divide(
            variance**2, df_denominator, out=np.ones_like(df_denominator), where=df_denominator > 0
        )
        self._standard_errors = np.sqrt(variance)

    def _compute_p_values(self, left: _Indices, right: _Indices) -> Floats:
        distance = np.abs(self.scores[left] - self.scores[right])
        standard_error = self._standard_errors[left, right].clip(_TIE_TOLERANCE**2)
        t_statistic = np.where(distance > _TIE_TOLERANCE, distance / standard_error, 0)
        return np.asarray(2 * stdtr(self._degrees_of_freedom[left, right], -t_statistic))

    def compute_difference(self, left: int, right: int) -> Difference:
        """Return the score of the system at index `left` minus that at index `right`."""
        value = float(self.scores[left] - self.scores[right])
        if not self.is_testable:
            return Difference(value, None, None)
        critical_value = stdtrit(self._degrees_of_freedom[left, right], 1 - SIGNIFICANCE_LEVEL / 2)
        margin_of_error = float(critical_value * self._standard_errors[left, right])
        interval = value - margin_of_error, value + margin_of_error
        return Difference(value, interval, float(self._compute_p_values(left, right)))

    @cached_property
    def is_significantly_better(self) -> NDArray[np.bool_]:
        """Whether the row's system is better than the column's, after Holm's correction over all pairs."""
        distinct, distinct_indices = np.unique(self._duplicate_of, return_inverse=True)
        left, right = np.triu_indices(len(distinct), 1)
        p_values = self._compute_p_values(distinct[left], distinct[right])
        order = np.argsort(p_values, kind="stable")
        thresholds = SIGNIFICANCE_LEVEL / np.arange(len(p_values), 0, -1)
        rejected = order[np.logical_and.accumulate(p_values[order] <= thresholds)]
        differs = np.zeros((len(distinct), len(distinct)), dtype=bool)
        differs[left[rejected], right[rejected]] = differs[right[rejected], left[rejected]] = True
        is_better = self._oriented_scores[:, None] > self._oriented_scores
        return np.asarray(differs[np.ix_(distinct_indices, distinct_indices)] & is_better)

    def compute_ranks(self) -> list[tuple[int, int] | None]:
        """Return the best and the worst possible rank of each system."""
        system_count = len(self.scores)
        if not self.is_testable:
            return [None] * system_count
        best_ranks = 1 + self.is_significantly_better.sum(axis=0)
        worst_ranks = system_count - self.is_significantly_better.sum(axis=1)
        return list(zip(best_ranks.tolist(), worst_ranks.tolist(), strict=True))
