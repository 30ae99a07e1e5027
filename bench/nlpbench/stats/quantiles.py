"""Percentiles, and the median with a distribution-free confidence interval."""

from collections.abc import Iterable
from math import ceil, comb
from statistics import median
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def estimate_median(samples: Iterable[float]) -> Estimate:
    """Return the median and two order statistics that cover it with at least 95% probability.

    The bounds are None for fewer than six samples.
    """
    ordered = sorted(samples)
    count = len(ordered)
    rank = 0
    tail_count = 1
    while 40 * tail_count <= 2**count:
        rank += 1
        tail_count += comb(count, rank)
    if not rank:
        return Estimate(median(ordered), None, None)
    return Estimate(median(ordered), ordered[rank - 1], ordered[-rank])


def compute_percentile(samples: Iterable[float], percent: int) -> float:
    """Use the nearest-rank method, which does not interpolate."""
    ordered = sorted(samples)
    return ordered[ceil(len(ordered) * percent / 100) - 1]
