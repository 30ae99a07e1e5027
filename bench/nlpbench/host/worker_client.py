"""Starts a worker process, sends it requests, enforces its limits, and terminates it."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import psutil

import nlpbench_adapters
import nlpbench_corpora
from nlpbench.console.progress import ProgressCallback
from nlpbench.host.dask_variables import find_dask_variables
from nlpbench.host.errors import OUT_OF_MEMORY, AdapterRaisedError, CellFailedError
from nlpbench.host.gpu import GpuDevice, GpuMeter
from nlpbench.host.memory import MemoryMeter, list_descendants
from nlpbench.worker import READY_LINE
from nlpbench.worker.messages import (
    AllowSuspensionRequest,
    ExitRequest,
    HeartbeatMessage,
    Request,
    ResultMessage,
    WorkerMessage,
    serialize_request,
)
from nlpbench_corpora.util.hashing import compute_digest

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"),
)
_MIN_POLL_SECONDS = 0.025
# Monitoring uses at most this share of one core, so that it does not affect the timings.
_MAX_MONITORING_CPU_SHARE = 0.005
_EXIT_TIMEOUT_SECONDS = 5
PACKAGE_DIRECTORIES = [
    Path(__file__).parents[1],
    Path(nlpbench_adapters.__path__[0]),
    Path(nlpbench_corpora.__path__[0]),
]
_LAUNCH_SCRIPT = PACKAGE_DIRECTORIES[0] / "worker" / "launch.py"


@dataclass(frozen=True, kw_only=True)
class WorkerLimits:
    call_timeout_seconds: float
    """The timeout of one call of the adapter."""
    training_seconds: float | None = None
    memory_bytes: float | None = None

    @property
    def key(self) -> str:
        return compute_digest(vars(self))

    @property
    def heartbeat_seconds(self) -> float:
        return min(1.0, self.call_timeout_seconds / 4)


def _build_environment(threads: int, gpu: GpuDevice | None, extra: Mapping[str, str]) -> dict[str, str]:
    dask_variables = find_dask_variables()
    environment = {name: value for name, value in os.environ.items() if name not in dask_variables}
    # With this set, load time would depend on whether an installer had compiled the framework.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    if paths := environment.get("PYTHONPATH"):  # the worker starts in another directory
        environment["PYTHONPATH"] = os.pathsep.join(
            str(Path(path).absolute()) for path in paths.split(os.pathsep)
        )
    return {
        **environment,
        **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        "CUDA_VISIBLE_DEVICES": gpu.uuid if gpu else "",
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
        **extra,
    }


def _get_signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # most real-time signals have no name
        return str(number)


class Worker:
    def __init__(
        self,
        *,
        directory: Path,
        log: Path,
        limits: WorkerLimits,
        threads: int,
        gpu: GpuDevice | None,
        environment: Mapping[str, str],
        python: Path | None = None,
    ) -> None:
        """`python` is another environment's interpreter. It gets nlpbench's packages, but no others."""
        self.log = log
        self.limits = limits
        self.gpu_meter = GpuMeter(gpu) if gpu else None
        self.gpu_allocator_bytes: int | None = None
        self._is_pausable = False
        self._paused_processes: list[psutil.Process] = []
        log.parent.mkdir(parents=True, exist_ok=True)
        self._forkserver_report = log.absolute().with_name(f".{uuid.uuid4().hex}.forkserver")
        launch_variables = {
            "NLPBENCH_WORKER_PACKAGES": json.dumps(list(map(str, PACKAGE_DIRECTORIES))),
            "NLPBENCH_FORKSERVER_REPORT": str(self._forkserver_report),
        }
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [python or sys.executable, "-P", _LAUNCH_SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=directory,
                env=_build_environment(threads, gpu, environment) | launch_variables,
                start_new_session=True,
            )
        self.memory = MemoryMeter(self._process.pid, self._forkserver_report)
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._read_replies, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        children = list_descendants(self._process.pid)
        try:
            if error_type is None:
                self.resume()
                self._send_request(ExitRequest())
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_EXIT_TIMEOUT_SECONDS)
        finally:
            self._kill_processes(children)
            self._forkserver_report.unlink(missing_ok=True)

    def pause(self) -> None:
        """Stop the worker and its children, so that threads which spin between calls use no core."""
        if not self._is_pausable:
            self.call(AllowSuspensionRequest())
            self._is_pausable = True
        for pid in (self._process.pid, *list_descendants(self._process.pid)):
            with suppress(psutil.Error):
                self._paused_processes.append(psutil.Process(pid))
                self._paused_processes[-1].suspend()

    def resume(self) -> None:
        while self._paused_processes:
            with suppress(psutil.Error):
                self._paused_processes.pop().resume()

    def call[Reply](self, request: Request[Reply], *, on_progress: ProgressCallback | None = None) -> Reply:
        """Send `request` and wait for its reply.

        With `on_progress` the call may take long: it times out only once the worker stops using the CPU.
        """
        self.resume()
        self._send_request(request)
        start = last_heartbeat = time.monotonic()
        cpu_seconds = 0.0
        poll_seconds = _MIN_POLL_SECONDS
        while True:
            with suppress(queue.Empty):
                message = self._parse_message(self._replies.get(timeout=poll_seconds), request.phase)
                if message["kind"] == "result":
                    self.gpu_allocator_bytes = message["usage"]["gpu_allocator_bytes"]
                    self.memory.update_from_usage(message["usage"])
                    self._poll_worker(request.phase)
                    return cast(Reply, message["reply"])
                last_heartbeat = time.monotonic()
                if on_progress:
                    on_progress(message["step"], message["total"])
            poll_start = time.thread_time()
            self._poll_worker(request.phase)
            now = time.monotonic()
            if on_progress and (current_cpu_seconds := self._read_cpu_seconds()) != cpu_seconds:
                cpu_seconds = current_cpu_seconds
                last_heartbeat = now
            poll_seconds = max(
                _MIN_POLL_SECONDS, (time.thread_time() - poll_start) / _MAX_MONITORING_CPU_SHARE
            )
            limits = self.limits
            if now - last_heartbeat > limits.call_timeout_seconds + limits.heartbeat_seconds:
                raise self._create_timeout_error(
                    f"timed out in {request.phase}: no reply for {limits.call_timeout_seconds:g} s (timeout)"
                )
            if on_progress and now - start > (limits.training_seconds or float("inf")):
                raise self._create_timeout_error(
                    f"timed out in {request.phase} after {limits.training_seconds:g} s (train_timeout)"
                )

    def _send_request(self, request: Request[Any]) -> None:
        assert self._process.stdin
        with suppress(OSError):  # a dead worker is detected when its reply is awaited
            self._process.stdin.write(json.dumps(serialize_request(request)).encode() + b"\n")
            self._process.stdin.flush()

    def _read_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            # Start-up hooks may have printed before the worker took over its channel.
            if any(line.strip() == READY_LINE.encode() for line in lines):
                for line in lines:
                    self._replies.put(line)
        self._replies.put(None)

    def _parse_message(self, line: bytes | None, phase: str) -> ResultMessage | HeartbeatMessage:
        if line is None or not line.endswith(b"\n"):
            raise self._create_crash_error(phase)
        message: WorkerMessage = json.loads(line)
        if message["kind"] == "error":
            raise AdapterRaisedError(
                phase=phase,
                error_type=message["error_type"],
                log=self.log,
                detail=message["message"],
                is_public=message["is_public"],
            )
        return message

    def _poll_worker(self, phase: str) -> None:
        # A child of the worker may hold the channel open after the worker's death.
        if self._process.poll() is not None and self._replies.empty():
            raise self._create_crash_error(phase)
        self.memory.sample_usage()
        if self.gpu_meter:
            self.gpu_meter.sample_usage(self._process.pid)
        if (limit := self.limits.memory_bytes) and self.memory.peak > limit:
            raise CellFailedError(
                f"{OUT_OF_MEMORY} in {phase}: above {limit / 1e6:g} MB (max_memory_mb)", self.log
            )

    def _read_cpu_seconds(self) -> float:
        total = 0.0
        for pid in {self._process.pid} | list_descendants(self._process.pid):
            with suppress(psutil.Error):
                total += sum(psutil.Process(pid).cpu_times()[:4])
        return total

    def _create_crash_error(self, phase: str) -> CellFailedError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        status = self._process.returncode
        if status == -9:
            return CellFailedError(f"was killed in {phase}, most likely for running out of memory", self.log)
        cause = f"signal {_get_signal_name(-status)}" if status and status < 0 else f"exit status {status}"
        return CellFailedError(f"crashed in {phase} with {cause}", self.log)

    def _create_timeout_error(self, reason: str) -> CellFailedError:
        if sys.platform != "win32":
            with suppress(subprocess.TimeoutExpired):
                self._process.send_signal(signal.SIGUSR1)  # the worker logs its stack trace
                self._process.wait(0.2)
        return CellFailedError(reason, self.log)

    def _kill_processes(self, children: set[int]) -> None:
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        for pid in children:  # those that left the process group
            with suppress(psutil.Error):
                psutil.Process(pid).kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
