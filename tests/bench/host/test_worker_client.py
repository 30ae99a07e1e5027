"""A worker's child processes, signals and environment variables."""

import os
import signal
import sys
import venv

import pytest

from tests.support import PERFECT_PREDICT

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

POOL_ADAPTER = """
import multiprocessing
def tag_sentence(tokens):
    import nlpbench_corpora.tags
    return [(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")]
def allocate_buffer():
    global buffer
    buffer = b"x" * 200_000_000
class Tagger:
    def __init__(self, method): self.context = multiprocessing.get_context(method)
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_pool_runs_in_separate_environment_and_counts_in_peak_memory(project, method):
    venv.create(project.directory / "environment", symlinks=True)
    project.write(
        "mine.py",
        POOL_ADAPTER
        + "    def load(self, context): self.pool = self.context.Pool(1, allocate_buffer)\n"
        + "    def predict(self, batch): return self.pool.map(tag_sentence, batch)\n",
    )
    project.write_suite(f'timeout = 15\npython = "environment/bin/python"\noptions.method = "{method}"')
    row = project.measure_row()
    assert row.score == 100, row.reason
    assert 200e6 < row.peak_ram_bytes < 320e6


@linux_only
def test_exited_forkserver_child_counts_in_peak_memory(project, monkeypatch):
    # Simulates a child that exits between two samples.
    monkeypatch.setattr("nlpbench.host.memory.MemoryMeter.sample_usage", lambda self: None)
    project.write(
        "mine.py",
        POOL_ADAPTER
        + "    def load(self, context):\n"
        + "        with self.context.Pool(1) as pool: pool.apply(allocate_buffer)\n"
        + "    def predict(self, batch): return list(map(tag_sentence, batch))\n",
    )
    project.write_suite('options.method = "forkserver"')
    assert 200e6 < project.measure_row().peak_ram_bytes < 290e6


@linux_only
def test_real_time_signal_fails_only_its_cell(project):
    signal_number = signal.SIGRTMIN + 3
    project.write_adapter(f"def predict(self, batch): os.kill(os.getpid(), {signal_number})", "crashing")
    project.write_suite(others=["crashing"])
    crashing, mine = project.run().records
    assert crashing.reason == f"crashed in predict with signal {signal_number}"
    assert mine.status == "ok"


def test_nanny_variables_do_not_reach_the_worker(project, monkeypatch):
    distributed = pytest.importorskip("distributed")
    import dask

    names = ["MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED", "FROM_DASK", "FROM_SHELL"]
    for name in (*names, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "")  # restored afterwards: the nanny changes this process's environment
        monkeypatch.delenv(name)
    monkeypatch.setenv("FROM_SHELL", "exported")
    project.write_adapter(
        f"def load(self, context):\n    with open({str(project.directory / 'calls.log')!r}, 'a') as log:\n"
        f"        print(json.dumps(list(map(os.environ.get, {names}))), file=log)" + PERFECT_PREDICT
    )
    with (
        dask.config.set({"distributed.nanny.environ": {"FROM_DASK": 1, "FROM_SHELL": "default"}}),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", scheduler_port=0, dashboard_address=None
        ) as cluster,
    ):
        assert os.environ["PYTHONHASHSEED"] == "6640"
        assert project.measure_row(scheduler=cluster.scheduler_address).status == "ok"
    assert {tuple(values) for values in project.pop_notes()} == {(None, None, None, "exported")}
