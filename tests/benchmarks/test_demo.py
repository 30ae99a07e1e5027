"""Benchmarks `nlpbench run` on the demo suite, with an empty cache and then with nothing changed."""

import re
import time

from tests.support import run_cli


def test_demo_meets_time_targets_on_first_run_and_rerun(benchmark, tmp_path, report_metrics):
    first_run = benchmark.pedantic(run_cli, ["run"], {"cwd": tmp_path})
    start = time.perf_counter()
    rerun = run_cli("run", cwd=tmp_path)
    rerun_seconds = time.perf_counter() - start
    first_seconds = benchmark.stats["max"]
    report_metrics(first_seconds=first_seconds, rerun_seconds=rerun_seconds)
    assert "reused from" in rerun.stdout
    assert first_run.returncode == 0
    assert first_run.stdout == re.sub(r".*reused from.*\n", "", rerun.stdout)
    assert first_seconds < 120
    assert rerun_seconds < 2
