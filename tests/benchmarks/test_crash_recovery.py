"""Checks that a run resumes correctly after many random kills. Too slow for the regular tests."""

import shutil
import signal

import pytest

from tests.bench.runner.kills import SLOW_TRAINING_ADAPTER, kill_repeatedly
from tests.support import PERFECT_PREDICT

JVM_SYSTEM_TABLE = '[systems.jvm]\nadapter = "corenlp"\ncorpora = ["tiny"]'


@pytest.mark.parametrize(
    ("signal_name", "kill_count", "uses_jvm"),
    [("SIGKILL", 50, False), ("SIGINT", 15, False), ("SIGKILL", 5, True)],
)
def test_run_resumes_after_repeated_kills(
    project, benchmark, report_metrics, signal_name, kill_count, uses_jvm
):
    if uses_jvm and not shutil.which("java"):
        pytest.skip("needs Java")
    project.write_adapter(SLOW_TRAINING_ADAPTER)
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write_suite(JVM_SYSTEM_TABLE if uses_jvm else "", others=["other"])
    partial_run_count = benchmark.pedantic(
        kill_repeatedly, (project, kill_count, [signal.Signals[signal_name]])
    )
    report_metrics(kills=kill_count, with_some_cells_finished=partial_run_count)
