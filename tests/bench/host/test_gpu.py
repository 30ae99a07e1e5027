"""GPU measurements, with fakes of NVML and torch."""

import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.support import PERFECT_PREDICT

FAKE_TORCH = """
from types import SimpleNamespace
import time
reserved, queued = 0, []
def synchronize():
    while queued:
        time.sleep(queued.pop())
cuda = SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)
cuda.max_memory_reserved = lambda: reserved
"""

GPU_ADAPTER = """
devices = ("cpu", "cuda")
def load(self, context):
    import torch
    self.queue = torch.queued if context.device == "cuda" else []
    torch.reserved = 1000 if context.device == "cuda" else 0
    note([context.device, os.environ["CUDA_VISIBLE_DEVICES"]])
    Path(f"gpu-{os.getpid()}").touch()
def predict(self, batch):
    self.queue.append(0.003)
    return [[] for _ in batch]
"""


class NvmlError(Exception):
    pass


def raise_permission_error(*_):
    raise NvmlError("Insufficient Permissions")


@pytest.fixture
def nvml(project, monkeypatch):
    def list_processes(handle):
        pids = filter(psutil.pid_exists, (int(path.name[4:]) for path in project.directory.glob("gpu-*")))
        return [
            SimpleNamespace(pid=pid + fake.pid_offset, usedGpuMemory=fake.bytes)
            for pid in [*fake.unrelated_pids, *pids]
        ]

    energy_readings = iter(range(0, 10**9, 50_000))
    fake = SimpleNamespace(
        unrelated_pids=[],
        pid_offset=0,
        bytes=1500,
        NVMLError=NvmlError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 4,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetUUID=lambda handle: f"GPU-{handle}abc",
        nvmlDeviceGetName=lambda handle: f"GPU model {handle}",
        nvmlDeviceGetMemoryInfo=lambda handle: SimpleNamespace(total=8000),
        nvmlSystemGetDriverVersion=lambda: "1.0",
        nvmlDeviceGetComputeRunningProcesses=list_processes,
        nvmlDeviceGetTotalEnergyConsumption=lambda handle: next(energy_readings),
    )
    monkeypatch.setitem(sys.modules, "pynvml", fake)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr("nlpbench.runner.timing.timed_run._ENERGY_SECONDS", 1e-4)
    project.write("torch.py", FAKE_TORCH)
    project.write_adapter(GPU_ADAPTER)
    return fake


@pytest.mark.parametrize("visible_devices", ["3,1", "GPU-3a"])
def test_run_measures_and_records_the_visible_gpu(project, nvml, monkeypatch, visible_devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    cpu, gpu = project.run().rows
    assert {tuple(note) for note in project.pop_notes()} == {("cpu", ""), ("cuda", "GPU-3abc")}
    assert (cpu.peak_gpu_bytes, gpu.peak_gpu_bytes, gpu.gpu_allocator_bytes) == (None, 1500, 1000)
    assert gpu.gpu_joules == 50 / gpu.timed_documents
    assert gpu.latency_ms >= 3
    assert ("GPU model 3" in cpu.machine, "GPU model 3" in gpu.machine) == (False, True)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"pid_offset": 10**7}, "containers"),
        ({"bytes": None}, "WSL"),
        (
            {
                "nvmlDeviceGetComputeRunningProcesses": raise_permission_error,
                "nvmlDeviceGetTotalEnergyConsumption": raise_permission_error,
            },
            "Permissions",
        ),
    ],
)
def test_unavailable_nvml_value_is_null_with_a_reason(project, nvml, overrides, reason):
    vars(nvml).update(overrides)
    row = project.measure_row(devices=["cuda"])
    assert (row.status, row.peak_gpu_bytes, row.gpu_allocator_bytes) == ("ok", None, 1000)
    assert reason in row.warnings
    assert "(allocator)" in project.read_published_text()


@pytest.mark.parametrize(
    "adapter", [PERFECT_PREDICT, GPU_ADAPTER.replace("1000", "0")], ids=["no library", "idle library"]
)
def test_cuda_cell_fails_if_adapter_runs_on_cpu(project, nvml, adapter):
    project.write_adapter(adapter)
    assert "ran on the CPU, although its device is cuda" in project.measure_row(devices=["cuda"]).reason


@pytest.mark.parametrize("declaration", ["", "devices = ['cpu']"])
def test_detected_gpu_is_skipped_unless_adapter_declares_it(project, nvml, declaration):
    project.write_adapter(declaration + PERFECT_PREDICT)
    result = project.run()
    assert [(row.device, row.status) for row in result.rows] == [("cpu", "ok"), ("cuda", "skipped")]
    assert result.exit_status == 0


def test_unrelated_gpu_process_adds_no_memory_and_disables_energy(project, nvml):
    nvml.unrelated_pids = [1]
    row = project.measure_row(devices=["cuda"])
    assert (row.peak_gpu_bytes, row.gpu_joules) == (1500, None)


def test_failed_gpu_training_does_not_fail_the_cpu_cell(project, nvml):
    project.write_adapter(
        f"def train(self, train, dev, context): assert context.device == 'cpu'{GPU_ADAPTER}"
    )
    assert [(row.device, row.status) for row in project.run().rows] == [("cpu", "ok"), ("cuda", "failed")]


def test_cuda_cell_fails_if_adapter_ignores_real_gpu(project, gpu):
    assert "ran on the CPU, although its device is cuda" in project.measure_row(devices=["cuda"]).reason
