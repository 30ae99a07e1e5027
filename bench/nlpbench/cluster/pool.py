"""Assigns jobs to Dask workers, uploads the files that they need, and retries a job whose worker is lost.

Dask's own scheduling cannot keep a machine free for one job, or know which files a worker holds.
"""

import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, wait

from nlpbench.cluster import blobs
from nlpbench.cluster.node import JobFailure, JobRequest, JobSuccess, Node, describe_node, execute_job
from nlpbench.console.progress import ProgressReporter
from nlpbench.records.schema import Machine
from nlpbench.runner.harness_digest import compute_harness_digest
from nlpbench_corpora.errors import InputError

_MAX_ATTEMPTS = 3
_WORKER_TIMEOUT_SECONDS = 3600  # a batch queue may take that long to allocate a machine
_POLL_SECONDS = 0.5
_TRANSFER_TIMEOUT_SECONDS = 30


class _WorkerLostError(Exception):
    pass


@dataclass(eq=False, kw_only=True)
class PoolEntry:
    request: JobRequest
    files: Mapping[Path, str]
    """The digests of the files that the worker needs."""
    on_done: Callable[[JobSuccess | JobFailure, str], None]
    """Takes the outcome and the worker's address."""
    is_needed: Callable[[], bool]
    accepts_machine: Callable[[Machine], bool]
    lost_count: int = 0


class WorkerPool:
    def __init__(self, client: Client, reporter: ProgressReporter) -> None:
        self._client = client
        self._reporter = reporter
        self._nodes: dict[str, Node] = {}

    def list_nodes(self) -> dict[str, Node]:
        """Return the connected workers by address."""
        for address in sorted(self._client.nthreads().keys() - self._nodes.keys()):
            try:
                self._nodes[address] = node = self._call_function(address, describe_node)
            except _WorkerLostError:
                continue
            except ModuleNotFoundError:
                raise InputError(f"The worker {address} cannot import nlpbench. Install it there.") from None
            if node.harness_digest != compute_harness_digest():
                raise InputError(
                    f"The worker {address} has a different version of nlpbench. "
                    "Install the same version on every machine."
                )
        connected = self._client.nthreads()
        return {address: node for address, node in self._nodes.items() if address in connected}

    def wait_for_worker(self, accepts_machine: Callable[[Machine], bool]) -> None:
        for poll_count in count():
            if any(accepts_machine(node.machine) for node in self.list_nodes().values()):
                return
            if poll_count * _POLL_SECONDS > _WORKER_TIMEOUT_SECONDS:
                raise InputError(
                    f"Timed out after {_WORKER_TIMEOUT_SECONDS} s waiting for a Dask worker with the "
                    "required hardware. Completed records were saved."
                )
            if not poll_count:
                self._reporter.print_message("Waiting for a Dask worker with the required hardware.")
            time.sleep(_POLL_SECONDS)

    def run_entries(self, entries: Sequence[PoolEntry], title: str, *, exclusive_host: bool) -> None:
        """With `exclusive_host`, a machine runs one job at a time, however many workers it hosts."""
        if not entries:
            return
        waiting = deque(entries)
        running: dict[str, tuple[PoolEntry, Any]] = {}
        with self._reporter.track_progress(title) as report_progress:
            while (waiting := deque(entry for entry in waiting if entry.is_needed())) or running:
                if not running:
                    self.wait_for_worker(waiting[0].accepts_machine)
                nodes = self.list_nodes()
                for address, node in nodes.items():
                    busy_hosts = {self._nodes[busy_address].host for busy_address in running}
                    if address in running or (exclusive_host and node.host in busy_hosts):
                        continue
                    if entry := next(
                        (entry for entry in waiting if entry.accepts_machine(node.machine)), None
                    ):
                        waiting.remove(entry)
                        running[address] = entry, self._start_job(entry, address)
                _poll_futures([future for _, future in running.values()])
                for address, (entry, future) in list(running.items()):
                    if future.done() or address not in nodes:
                        del running[address]
                        if not self._finish_job(entry, future, address):
                            waiting.appendleft(entry)
                report_progress(len(entries) - len(waiting) - len(running), len(entries))

    def _start_job(self, entry: PoolEntry, address: str) -> Any:
        with suppress(_WorkerLostError):  # detected when the result is awaited
            self._upload_files(address, entry.files)
        return self._submit_function(address, execute_job, entry.request)

    def _finish_job(self, entry: PoolEntry, future: Any, address: str) -> bool:
        """Return False if the job must be retried on another worker."""
        try:
            outcome = self._wait_for_result(address, future)
            if entry.is_needed():
                entry.on_done(outcome, address)
            return True
        except _WorkerLostError:
            self._reporter.print_message(
                f"The worker {address} was lost. Its job is retried on another worker."
            )
        entry.lost_count += 1
        if entry.lost_count < _MAX_ATTEMPTS:
            return False
        entry.on_done(JobFailure(reason=f"lost its Dask worker {_MAX_ATTEMPTS} times"), address)
        return True

    def _submit_function(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        # Wrapped, since Dask would interpret tuples and strings among the arguments as parts of its graph.
        return self._client.submit(
            partial(function, *arguments), workers=[address], key=f"nlpbench-{uuid.uuid4().hex}"
        )

    def _wait_for_result(self, address: str, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_TRANSFER_TIMEOUT_SECONDS if future.done() else _POLL_SECONDS)
            except TimeoutError:
                if address not in self._client.nthreads():
                    future.cancel()
                    raise _WorkerLostError from None
            except KilledWorker, CancelledError:
                raise _WorkerLostError from None

    def _call_function(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._wait_for_result(address, self._submit_function(address, function, *arguments))

    def _upload_files(self, address: str, files: Mapping[Path, str]) -> None:
        paths = {digest: path for path, digest in files.items()}
        for digest in self._call_function(address, blobs.list_missing_blobs, list(paths)):
            temporary_name = uuid.uuid4().hex
            with paths[digest].open("rb") as file:
                while True:
                    chunk = file.read(blobs.CHUNK_BYTES)
                    self._call_function(address, blobs.write_chunk, temporary_name, chunk)
                    if len(chunk) < blobs.CHUNK_BYTES:
                        break
            if self._call_function(address, blobs.finish_blob, temporary_name) != digest:
                raise InputError(f"{paths[digest]} changed during the run. Run again.")

    def fetch_blob(self, address: str, digest: str, target: Path) -> None:
        with target.open("wb") as file:
            while (
                file.write(self._call_function(address, blobs.read_chunk, digest, file.tell()))
                == blobs.CHUNK_BYTES
            ):
                pass


def _poll_futures(futures: list[Any]) -> None:
    """Wait for one poll interval, or until one of `futures` is done."""
    if not futures:
        time.sleep(_POLL_SECONDS)
        return
    with suppress(TimeoutError, CancelledError):
        wait(futures, _POLL_SECONDS, "FIRST_COMPLETED")
