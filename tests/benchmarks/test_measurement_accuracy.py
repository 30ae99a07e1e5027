"""Checks the runner's time and RAM measurements against adapters whose cost is known."""

import pytest

from tests.support import build_conll_text

NO_OP_PREDICT = "def predict(self, batch):\n    return [[] for _ in batch]\n"
BUSY_LOOP_PREDICT = """
def predict(self, batch):
    deadline = time.perf_counter_ns() + 1_000_000 * len(batch)
    while time.perf_counter_ns() < deadline:
        pass
    return [[] for _ in batch]
"""

ALLOCATING_COMMAND = "[sys.executable, '-c', 'buffer = b\"x\" * 500_000_000; print(flush=True); input()']"
LOAD_WITH_TRANSIENT_ALLOCATION = """
def load(self, context):
    buffer = b"x" * 500_000_000
    time.sleep(0.005)
"""
LOAD_WITH_RUNNING_CHILD = f"""
def load(self, context):
    self.child = subprocess.Popen({ALLOCATING_COMMAND}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    self.child.stdout.readline()
"""
LOAD_WITH_EXITED_CHILD = f"""
def load(self, context):
    subprocess.run({ALLOCATING_COMMAND}, input=b"\\n")
"""


@pytest.fixture
def measure_adapter(project):
    project.write("dev.conll", build_conll_text(1000, "Dev"))

    def measure_adapter(adapter_body):
        project.write_adapter(adapter_body)
        return project.measure_row(runs=10)

    return measure_adapter


def test_runner_measures_one_millisecond_busy_loop(benchmark, measure_adapter, report_metrics):
    row = benchmark.pedantic(measure_adapter, [BUSY_LOOP_PREDICT])
    report_metrics(single_ms=row.latency_ms, batched_ms=row.batched_ms)
    assert (row.latency_ms, row.batched_ms) == pytest.approx((1, 1), rel=0.02)


def test_runner_measures_negligible_cost_for_no_op_adapter(benchmark, measure_adapter, report_metrics):
    row = benchmark.pedantic(measure_adapter, [NO_OP_PREDICT])
    report_metrics(
        single_us=row.latency_ms * 1000, batched_us=row.batched_ms * 1000, ram_mb=row.peak_ram_bytes / 1e6
    )
    assert max(row.latency_ms, row.batched_ms) < 0.005
    assert row.peak_ram_bytes < 30e6


@pytest.mark.parametrize(
    "load_method",
    [LOAD_WITH_TRANSIENT_ALLOCATION, LOAD_WITH_RUNNING_CHILD, LOAD_WITH_EXITED_CHILD],
    ids=["for 5 ms", "in a running child", "in an exited child"],
)
def test_runner_measures_500_megabyte_allocation(benchmark, measure_adapter, report_metrics, load_method):
    baseline_bytes = measure_adapter(NO_OP_PREDICT).peak_ram_bytes
    row = benchmark.pedantic(measure_adapter, [load_method + NO_OP_PREDICT])
    added_bytes = row.peak_ram_bytes - baseline_bytes
    report_metrics(added_mb=added_bytes / 1e6)
    assert added_bytes == pytest.approx(500e6, rel=0.03)
