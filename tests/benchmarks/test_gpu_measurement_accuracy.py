"""Checks the runner's memory, time and energy measurements on a real GPU, which must be otherwise idle."""

import pynvml
import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("gpu")

ALLOCATING_ADAPTER_TEMPLATE = """
devices = ["cuda"]
def load(self, context):
    import torch
    self.tensor = torch.empty({byte_count}, dtype=torch.uint8, device="cuda")
def predict(self, batch):
    return [[] for _ in batch]
"""

# `predict` returns before its CUDA kernel finishes. `load` logs the kernel's duration, from CUDA events.
ASYNCHRONOUS_ADAPTER = """
devices = ["cuda"]
def load(self, context):
    import torch
    self.matrix = torch.randn(8192, 8192, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(2):
        start.record()
        for _ in range(10):
            self.predict([])
        end.record()
        end.synchronize()
    note(start.elapsed_time(end) / 10)
def predict(self, batch):
    self.matrix @ self.matrix
    return [[] for _ in batch]
"""


def test_runner_measures_gpu_memory_of_one_gigabyte_tensor(project, report_metrics):
    def measure_allocation(byte_count):
        project.write_adapter(ALLOCATING_ADAPTER_TEMPLATE.format(byte_count=byte_count))
        return project.measure_row(devices=["cuda"])

    baseline_row = measure_allocation(1)
    row = measure_allocation(10**9)
    added_bytes = row.peak_gpu_bytes - baseline_row.peak_gpu_bytes
    report_metrics(context_mb=baseline_row.peak_gpu_bytes / 1e6, added_mb=added_bytes / 1e6)
    assert added_bytes == pytest.approx(10**9, rel=0.01)
    assert row.gpu_allocator_bytes == pytest.approx(10**9, rel=0.01)


def test_runner_measures_time_and_energy_of_asynchronous_kernel(project, gpu, report_metrics):
    project.write_adapter(ASYNCHRONOUS_ADAPTER)
    row = project.measure_row(devices=["cuda"])
    expected_ms = project.pop_notes()[-1]
    watts = row.gpu_joules / (row.batched_ms / 1000)
    power_limit_watts = pynvml.nvmlDeviceGetEnforcedPowerLimit(gpu.handle) / 1000
    report_metrics(ms=row.latency_ms, ms_by_events=expected_ms, watts=watts, watts_at_most=power_limit_watts)
    assert row.latency_ms == pytest.approx(expected_ms, rel=0.05)
    assert 0.4 * power_limit_watts < watts < 1.1 * power_limit_watts
