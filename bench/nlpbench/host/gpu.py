"""Finds the GPU, and reads its memory and energy through NVML."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nlpbench.host.memory import list_descendants
from nlpbench.records.schema import Gpu
from nlpbench_adapters.protocol import Device


class NvmlUnavailableError(Exception):
    """NVML cannot provide the requested value on this machine."""


def _call_nvml[Value](function: Callable[[Any], Value]) -> Value:
    import pynvml

    try:
        return function(pynvml)
    except pynvml.NVMLError as error:
        raise NvmlUnavailableError(f"NVML: {error}") from None


@dataclass(frozen=True)
class GpuDevice:
    uuid: str
    """Only this GPU is visible to workers, so the GPU that they use is the one measured and recorded."""
    handle: Any
    description: Gpu

    def read_memory_by_process(self) -> dict[int, int | None]:
        processes = _call_nvml(lambda nvml: nvml.nvmlDeviceGetComputeRunningProcesses(self.handle))
        return {process.pid: process.usedGpuMemory for process in processes}

    def read_energy_joules(self) -> float:
        return float(_call_nvml(lambda nvml: nvml.nvmlDeviceGetTotalEnergyConsumption(self.handle))) / 1000


def get_device_name(gpu: GpuDevice | None) -> Device:
    return "cuda" if gpu else "cpu"


def find_gpu() -> GpuDevice:
    """Return the first GPU in CUDA_VISIBLE_DEVICES."""
    device_id = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if not device_id or device_id.startswith("-"):
        raise NvmlUnavailableError("CUDA_VISIBLE_DEVICES hides every GPU")

    def open_handle(nvml: Any) -> Any:
        nvml.nvmlInit()
        if device_id.isdecimal():
            return nvml.nvmlDeviceGetHandleByIndex(int(device_id))
        # CUDA also accepts a prefix of a UUID.
        handles = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        matches = [handle for handle in handles if nvml.nvmlDeviceGetUUID(handle).startswith(device_id)]
        return matches[0] if matches else nvml.nvmlDeviceGetHandleByUUID(device_id)

    handle = _call_nvml(open_handle)
    try:
        memory_bytes = _call_nvml(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(handle).total)
    except NvmlUnavailableError:
        memory_bytes = None
    name, driver = _call_nvml(
        lambda nvml: (nvml.nvmlDeviceGetName(handle), nvml.nvmlSystemGetDriverVersion())
    )
    uuid = _call_nvml(lambda nvml: nvml.nvmlDeviceGetUUID(handle))
    return GpuDevice(uuid, handle, Gpu(name=name, memory_bytes=memory_bytes, driver=driver))


class GpuMeter:
    """Tracks a worker's peak GPU memory. Create it before the worker, to identify unrelated processes."""

    def __init__(self, gpu: GpuDevice) -> None:
        self._gpu = gpu
        self.peak: int | None = None
        self.unavailable_reason = (
            "NVML does not list the worker, as happens in containers, where it reports the host's process IDs"
        )
        self._new_pids: set[int] = set()
        self._initial_usage = self._read_process_usage()

    def _read_process_usage(self) -> dict[int, int | None] | None:
        try:
            return self._gpu.read_memory_by_process()
        except NvmlUnavailableError as error:
            self.unavailable_reason = str(error)
            return None

    def sample_usage(self, worker_pid: int) -> None:
        usage = self._read_process_usage() or {}
        self._new_pids |= usage.keys() - (self._initial_usage or {}).keys()
        sizes = [usage[pid] for pid in {worker_pid} | list_descendants(worker_pid) if pid in usage]
        if sizes and not all(sizes):
            self.unavailable_reason = (
                "NVML does not report memory per process, as happens under WSL and Windows"
            )
        elif sizes:
            self.peak = max(self.peak or 0, sum(filter(None, sizes)))

    @property
    def is_gpu_shared(self) -> bool:
        return bool(self._initial_usage)

    def is_gpu_unused(self, allocator_peak_bytes: int | None) -> bool:
        """Whether there is evidence that the worker did not use the GPU."""
        if allocator_peak_bytes is not None:
            return allocator_peak_bytes == 0
        return self._initial_usage is not None and not self._new_pids
