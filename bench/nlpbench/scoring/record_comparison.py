"""Describes and compares the metric results in records, without loading any plug-in."""

from collections.abc import Sequence

import numpy as np

from nlpbench.metrics.evaluation import stack_terms
from nlpbench.metrics.registry import get_built_in_metric_class
from nlpbench.metrics.scores import MetricInfo
from nlpbench.records.schema import MetricResult, SeedResult
from nlpbench.stats.bootstrap import Floats
from nlpbench.stats.paired import PairedScores, SystemSample


def get_metric_info(result: MetricResult) -> MetricInfo:
    return result.info or get_built_in_metric_class(result.metric).build_info(result.headline.measure)


def compare_results(results: Sequence[MetricResult]) -> PairedScores:
    """Test the headline scores of `results`, which must share their documents and metric signature."""
    first_result = results[0]
    metric_class = None if first_result.info else get_built_in_metric_class(first_result.metric)

    def get_terms(seed: SeedResult) -> Floats:
        if metric_class:
            return stack_terms(metric_class, seed.statistics)
        return np.array(seed.pseudo_values, dtype=np.float64)[:, None]

    def compute_score(means: Floats) -> Floats:
        scores = metric_class.compute_scores(means) if metric_class else means
        return scores[..., first_result.headline.measure_index]

    systems = [
        SystemSample(
            result.headline.value,
            [seed.score for seed in result.seeds],
            list(map(get_terms, result.seeds)) if first_result.headline.interval else [],
        )
        for result in results
    ]
    return PairedScores(
        systems, compute_score, higher_is_better=get_metric_info(first_result).higher_is_better
    )
