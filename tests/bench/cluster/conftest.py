import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest


class PredictCall(NamedTuple):
    worker_pid: int
    directory: str
    first_token: str
    start_time: float
    end_time: float


@dataclass(frozen=True)
class Cluster:
    address: str
    call_log: Path
    """Adapters append one `PredictCall` per line to this file, which the variable CALL_LOG names."""

    def read_calls(self):
        complete_lines = self.call_log.read_text().split("\n")[:-1]
        return [PredictCall(*json.loads(line)) for line in complete_lines]


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """A real Dask scheduler and two workers on loopback. Each worker has a separate cache."""
    distributed = pytest.importorskip("distributed")
    call_log = tmp_path_factory.mktemp("calls") / "log"
    call_log.touch()
    monkeypatch.setenv("CALL_LOG", str(call_log))
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address=None
    ) as local_cluster:
        address = local_cluster.scheduler_address
        options = ["--host=127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads=1"]
        workers = []
        for name in ("first", "second"):
            directory = str(tmp_path_factory.mktemp(name))
            workers.append(
                subprocess.Popen(
                    [sys.executable, "-m", "distributed.cli.dask_worker", address, *options],
                    cwd=directory,
                    env=os.environ | {"NLPBENCH_CACHE": directory, "NLPBENCH_LOCK_DIRECTORY": directory},
                )
            )
        try:
            local_cluster.wait_for_workers(2, timeout=120)
            yield Cluster(address, call_log)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
