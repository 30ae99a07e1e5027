"""Benchmarks `nlpbench report` on a large output directory."""

import time

import pytest

from tests.bench.reports.factories import create_metric_result, create_record, sample_hit_counts, save_records
from tests.support import run_cli


@pytest.mark.parametrize("corpus_count", [1, 20])
def test_report_renders_1000_records_within_ten_seconds(benchmark, report_metrics, tmp_path, corpus_count):
    """Each record has as many sentences as CoNLL-2003's test split, ten labels, and ten runs of 256 calls."""
    run_factors = [1 + run_index / 100 for run_index in range(10)]
    for index in range(1000):
        span_f_result = create_metric_result(
            sample_hit_counts(0.6 + index / 3000, index, 3453), labels="abcdefghij"
        )
        system_record = create_record(
            f"system-{index}",
            span_f_result,
            batched_ms=1 + index % 37,
            ram_mb=50 + index % 91,
            corpus=f"corpus-{index % corpus_count}",
            run_factors=run_factors,
            call_count=256,
        )
        save_records(tmp_path, system_record)
    start = time.monotonic()
    assert benchmark.pedantic(run_cli, ("report", tmp_path)).returncode == 0
    seconds = time.monotonic() - start
    report_metrics(seconds=seconds)
    assert seconds < 10
