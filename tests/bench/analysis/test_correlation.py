"""Correlation of the metrics' document scores with human ratings."""

import json

import pytest
from scipy import stats

from nlpbench import InputError, correlate
from tests.support import run_cli


def test_correlate_matches_scipy_and_rejects_invalid_rows(write):
    rows = [
        ("a b c d", "a b c d", "5"),
        ("a b c d", "a b x y", "2,5"),
        ("a b c d", '"a; x y\nz"', "3"),
        ("a b", "x", "1"),
    ] * 2
    path = write(
        "ratings.csv", "\ufeffReference;Summary;Rating\r\n" + "\r\n".join(map(";".join, rows)) + "\r\n\r\n"
    )
    first, *_ = json.loads(run_cli("correlate", path, "--metric=rouge", "--json").stdout)
    expected = [
        value
        for compute_correlation in (stats.pearsonr, stats.spearmanr)
        for value in compute_correlation([100, 50, 25, 0] * 2, [5, 2.5, 3, 1] * 2)
    ]
    assert [first[key] for key in ("pearson", "pearson_p", "spearman", "spearman_p")] == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="line 2: there is no field 'gold'"):
        correlate(path, columns=("gold", "summary", "rating"))
    with pytest.raises(InputError, match="line 2: the rating 'good' is not a number"):
        correlate(write("bad.csv", "reference,summary,rating\na,b,good\n"))
    small_sample = write("few.csv", "reference,summary,rating\na b,a b,3\na b,a c,2\na b,c d,1\n")
    assert correlate(small_sample, metrics=["rouge"])[0].spearman_p == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="line 3: there is no summary"):
        correlate(write("total.csv", "reference,summary,rating\na,b,1\nTotal,,1\n"))


def test_correlate_rejects_options_of_other_metrics(write):
    ratings = write("ratings.csv", "reference,summary,rating\na b,a,1\na b,a b,2\na b,c,0\n")
    with pytest.raises(InputError, match="for the metric rouge"):
        correlate(ratings, metrics=["rouge-raw-full"], stem=True)
    assert correlate(ratings, metrics=["rouge"], language="EN")[0].spearman == pytest.approx(1)
