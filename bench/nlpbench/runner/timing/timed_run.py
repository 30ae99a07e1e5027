"""Measures one run: starts a new worker, loads the model, warms it up and times both modes."""

import time

from nlpbench.host.gpu import GpuDevice, NvmlUnavailableError
from nlpbench.host.worker_client import Worker
from nlpbench.records.schema import MODES, GpuUsage, Mode, Run, TimingPass
from nlpbench.runner.cell import Cell
from nlpbench.runner.timing.cache_probe import CacheProbe
from nlpbench.runner.timing.sampling import TimedSample
from nlpbench_corpora.util.hashing import compute_digest

# NVML's energy counter is updated ten times a second.
_ENERGY_SECONDS = 2.0


def measure_run_with_cache_probe(cell: Cell, sample: TimedSample) -> Run | None:
    """Like `measure_run`, but return None if the adapter has a persistent cache."""
    probe = CacheProbe(cell, sample) if cell.has_user_code else None
    run = measure_run(cell, sample, probe)
    return None if probe and probe.is_cache_persistent() else run


def measure_run(cell: Cell, sample: TimedSample, probe: CacheProbe | None = None) -> Run:
    if not sample.is_shared:
        return _time_in_one_process(cell, sample, modes=MODES, probe=probe)
    # No process is timed on a document that it has seen.
    # The batched mode comes first, so that the probe sees any cache that it left.
    batched = _time_in_one_process(cell, sample, modes=("batched",), probe=None)
    latency = _time_in_one_process(cell, sample, modes=("latency",), probe=probe)
    return batched.model_copy(update={"passes": latency.passes | batched.passes})


def _time_in_one_process(
    cell: Cell, sample: TimedSample, *, modes: tuple[Mode, ...], probe: CacheProbe | None
) -> Run:
    with cell.start_loaded_worker(cell.models[0]) as (worker, load_ns):
        loaded_ram_bytes = worker.memory.peak
        (first_call,) = cell.predict_documents(worker, sample.warm_up[:1], 1)
        passes = {mode: _time_pass(cell, worker, sample, mode=mode) for mode in modes}
        cell.validate_device_use(worker)
        gpu = cell.spec.gpu
        run = Run(
            load_ns=load_ns,
            first_call_ns=first_call.call_ns[0],
            loaded_ram_bytes=loaded_ram_bytes,
            passes=passes,
            gpu=_measure_gpu_usage(cell, worker, sample, gpu=gpu) if gpu and "batched" in modes else None,
        )
        if probe:
            probe.fill_cache(worker, passes["latency"].call_ns)
    return run


def _time_pass(cell: Cell, worker: Worker, sample: TimedSample, *, mode: Mode) -> TimingPass:
    batch_size = 1 if mode == "latency" else cell.settings.batch_size
    cell.predict_documents(worker, sample.warm_up, batch_size)
    replies = cell.predict_documents(worker, sample.documents[mode], batch_size)
    outputs = [output for reply in replies for output in reply.outputs]
    return TimingPass(
        documents=len(outputs),
        call_ns=[ns for reply in replies for ns in reply.call_ns],
        cpu_ns=sum(reply.cpu_ns for reply in replies),
        waited_ns=sum(reply.waited_ns for reply in replies),
        peak_ram_bytes=worker.memory.peak,
        outputs_digest=compute_digest(outputs),
    )


def _measure_gpu_usage(cell: Cell, worker: Worker, sample: TimedSample, *, gpu: GpuDevice) -> GpuUsage:
    assert worker.gpu_meter
    peak_bytes = worker.gpu_meter.peak
    allocator_peak_bytes = worker.gpu_allocator_bytes
    reasons = {} if peak_bytes else {"peak_bytes": worker.gpu_meter.unavailable_reason}
    if allocator_peak_bytes is None:
        reasons["allocator_peak_bytes"] = "the adapter uses neither torch nor CuPy"
    try:
        joules: float | None = _measure_joules_per_document(cell, worker, sample, gpu=gpu)
    except NvmlUnavailableError as error:
        joules = None
        reasons["joules_per_document"] = str(error)
    return GpuUsage(
        peak_bytes=peak_bytes,
        allocator_peak_bytes=allocator_peak_bytes,
        joules_per_document=joules,
        unread=reasons,
    )


def _measure_joules_per_document(cell: Cell, worker: Worker, sample: TimedSample, *, gpu: GpuDevice) -> float:
    """Measure the energy of the whole GPU while the batched pass is repeated for `_ENERGY_SECONDS`."""
    if worker.gpu_meter and worker.gpu_meter.is_gpu_shared:
        raise NvmlUnavailableError(
            "another process is using the GPU, and NVML reports only the GPU's total energy"
        )
    documents = sample.documents["batched"]
    document_count = 0
    start_joules = gpu.read_energy_joules()
    start_time = time.monotonic()
    while time.monotonic() - start_time < _ENERGY_SECONDS:
        cell.predict_documents(worker, documents, cell.settings.batch_size)
        document_count += len(documents)
    if (joules := gpu.read_energy_joules() - start_joules) <= 0:
        raise NvmlUnavailableError("NVML's energy counter did not increase")
    return joules / document_count
