"""Connects to a Dask scheduler, and lists the kinds of machine among its workers."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client

from nlpbench.cluster.pool import WorkerPool
from nlpbench.console.progress import ProgressReporter
from nlpbench.records.schema import Machine
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.hashing import compute_digest

_CONNECT_TIMEOUT_SECONDS = 15


@contextmanager
def connect_pool(address: str, reporter: ProgressReporter) -> Iterator[WorkerPool]:
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}: {error}") from None
    with client:
        yield WorkerPool(client, reporter)


def build_machine_name(machine: Machine) -> str:
    description = f"{machine.gpu.name if machine.gpu else machine.cpu} {machine.usable_cores} cores"
    slug = re.sub(r"[^a-z0-9]+", "-", description.lower()).strip("-")
    return f"{slug}-{compute_digest(machine.model_dump())[:6]}"


def list_machine_kinds(pool: WorkerPool, *, needs_gpu: bool) -> list[Machine]:
    """List the distinct machines: those with a GPU first, then by descending worker count."""

    def accepts_machine(machine: Machine) -> bool:
        return machine.gpu is not None or not needs_gpu

    pool.wait_for_worker(accepts_machine)
    machines = [node.machine for node in pool.list_nodes().values() if accepts_machine(node.machine)]
    counts = Counter(map(build_machine_name, machines))
    kinds = {build_machine_name(machine): machine for machine in machines}
    return [
        kinds[name] for name in sorted(kinds, key=lambda name: (not kinds[name].gpu, -counts[name], name))
    ]
