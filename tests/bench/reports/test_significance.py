import json

import numpy as np
import pytest
from scipy import stats

from nlpbench.reports.rankings import build_rankings, list_rows
from nlpbench.scoring.record_comparison import compare_results
from tests.bench.reports.factories import create_metric_result, create_record, sample_hit_counts, save_records
from tests.support import run_cli


@pytest.mark.parametrize("seed", range(4))
def test_difference_matches_scipy_paired_bootstrap_and_t_test(seed):
    first = sample_hit_counts(0.7, seed)
    second = np.where(sample_hit_counts(0.1, seed + 9) > 0, sample_hit_counts(0.65, seed + 99), first)
    difference = compare_results(
        [create_metric_result(first), create_metric_result(second)]
    ).compute_difference(0, 1)
    reference = stats.bootstrap(
        (first, second),
        lambda a, b: 100 * (a.mean() - b.mean()) / 3,
        paired=True,
        n_resamples=3000,
        method="percentile",
        rng=0,
    )
    assert difference.interval == pytest.approx(reference.confidence_interval, abs=0.25)
    assert difference.p_value == pytest.approx(stats.ttest_rel(first, second).pvalue, rel=0.3, abs=0.002)


def test_difference_matches_welch_test_when_only_seeds_vary():
    first, second = ([np.full(40, count) for count in counts] for counts in ([3, 2, 3], [1, 2, 0, 1]))
    difference = compare_results(
        [create_metric_result(*first), create_metric_result(*second)]
    ).compute_difference(0, 1)
    reference = stats.ttest_ind(
        *([100 * hit_counts[0] / 3 for hit_counts in side] for side in (first, second)), equal_var=False
    )
    assert (difference.p_value, *difference.interval) == pytest.approx(
        (reference.pvalue, *reference.confidence_interval())
    )


def test_ranks_rarely_separate_equal_systems():
    def compute_trial_ranks(trial):
        return compare_results(
            [create_metric_result(sample_hit_counts(0.7, 10 * trial + index, 100)) for index in range(6)]
        ).compute_ranks()

    assert sum(max(compute_trial_ranks(trial))[0] > 1 for trial in range(30)) <= 2


def test_ranks_are_shared_and_corrected_for_the_number_of_comparisons():
    good = sample_hit_counts(0.9)
    slightly_worse = np.r_[good[:6] - 1, good[6:]]
    pair = [create_metric_result(good), create_metric_result(slightly_worse)]
    assert compare_results(pair).compute_ranks() == [(1, 1), (2, 2)]
    assert compare_results(pair * 3).compute_ranks() == [(1, 3), (4, 6)] * 3  # as in a sweep
    weaker_results = [create_metric_result(sample_hit_counts(0.6, seed)) for seed in range(5)]
    assert compare_results(
        [create_metric_result(sample_hit_counts(0.3)), *pair, *weaker_results]
    ).compute_ranks() == [
        (8, 8),
        (1, 2),
        (1, 2),
        *[(3, 7)] * 5,
    ]
    high_variance = create_metric_result(sample_hit_counts(0.4), sample_hit_counts(0.95))
    assert compare_results(
        [create_metric_result(good), create_metric_result(sample_hit_counts(0.5)), high_variance]
    ).compute_ranks() == [
        (1, 2),
        (2, 3),
        (1, 3),
    ]
    assert (
        compare_results(
            [
                create_metric_result(sample_hit_counts(0.9, document_count=29)),
                create_metric_result(sample_hit_counts(0.1, document_count=29)),
            ]
        ).compute_ranks()
        == [None] * 2
    )


def test_rankings_separate_fingerprints_and_signatures_and_exclude_published_scores(tmp_path):
    other_metric = create_metric_result(sample_hit_counts(0.5)).model_copy(update={"signature": "span-f|v:2"})
    records = [
        create_record(
            "a",
            create_metric_result(
                sample_hit_counts(0.9), sample_hit_counts(0.9, 1), sample_hit_counts(0.9, 2)
            ),
            corpus="conll2003",
        ),
        create_record("b", create_metric_result(sample_hit_counts(0.7)), corpus="conll2003"),
        create_record(
            "copy", create_metric_result(sample_hit_counts(0.6)), corpus="conll2003", fingerprint="g"
        ),
        create_record("metric", other_metric, corpus="conll2003"),
    ]
    assert [(row.system, row.rank) for row in list_rows(build_rankings(records))] == [
        ("a", 1),
        ("b", 2),
        ("copy", 1),
        ("metric", 1),
    ]
    directory = save_records(tmp_path, *records)
    run_cli("report", directory)
    assert "| ACE | NLP-progress | 94.6 |" in (directory / "leaderboard.md").read_text()
    assert "ACE" not in (directory / "leaderboard.csv").read_text()

    (comparison,) = json.loads(run_cli("compare", directory, "b", "a", "--json").stdout)
    assert comparison["interval"][0] < comparison["difference"] < comparison["interval"][1] < 0
    assert "never scored on the same documents" in run_cli("compare", directory, "a", "copy").stderr
    assert "Did you mean 'copy'" in run_cli("compare", directory, "a", "cop").stderr


def test_report_compares_systems_that_differ_only_by_tagger(tmp_path):
    untagged = create_record(
        "untagged", create_metric_result(sample_hit_counts(0.5), sample_hit_counts(0.5, 1))
    )
    tagger = {"system": untagged.system, "trained_on": None, "model_digest": None}
    tagged = create_record(
        "tagged",
        create_metric_result(sample_hit_counts(0.8), sample_hit_counts(0.8, 1)),
        tagger=tagger,
        system=untagged.system.model_copy(update={"name": "tagged"}),
    )
    lines = run_cli(
        "report",
        save_records(
            tmp_path, untagged, tagged, create_record("other", create_metric_result(sample_hit_counts(0.5)))
        ),
    ).stdout.splitlines()
    rows = lines[
        next(index for index, line in enumerate(lines) if line.startswith("Do entities help?")) + 3 :
    ]
    assert rows[0].split()[:2] == ["tagged", "untagged"]
    assert rows[1].startswith("Scored on")
