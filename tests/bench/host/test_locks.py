"""The file locks between concurrent runs and cluster jobs."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock, Mock

import pytest

from nlpbench.cluster import node
from nlpbench.console.progress import ProgressReporter
from nlpbench.host import locks
from nlpbench.host.locks import lock_machine, lock_resource
from nlpbench.runner.jobs import PredictJob, TrainJob
from nlpbench_corpora.errors import InputError
from tests.support import wait_until

ACQUIRE_LOCK = """
import sys
from nlpbench.host.locks import lock_resource
from nlpbench.console.progress import ProgressReporter
with lock_resource(sys.argv[1], ProgressReporter(quiet=False)):
    print("Acquired", file=sys.stderr)
"""


def read_first_message(*arguments, **environment):
    with subprocess.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        message = process.stderr.readline()
        process.kill()
    return message


def test_default_lock_ignores_shell_variables(tmp_path, monkeypatch):
    monkeypatch.delenv("NLPBENCH_LOCK_DIRECTORY")
    resource = str(tmp_path)  # unique, so that no real run is blocked
    variables = (
        "TMPDIR",
        "TEMP",
        "TMP",
        "HOME",
        "XDG_RUNTIME_DIR",
        "XDG_CACHE_HOME",
        "NLPBENCH_CACHE",
        "USER",
    )
    with lock_resource(resource, ProgressReporter(quiet=True)):
        message = read_first_message("-c", ACQUIRE_LOCK, resource, **dict.fromkeys(variables, str(tmp_path)))
    locks.get_lock_path(resource).unlink(missing_ok=True)
    assert message.startswith("Waiting for another")


def test_lock_directory_variable_separates_locks(tmp_path):
    with lock_resource("resource", ProgressReporter(quiet=True)):
        message = read_first_message(
            "-c", ACQUIRE_LOCK, "resource", NLPBENCH_LOCK_DIRECTORY=f"{tmp_path}/new"
        )
    assert message == "Acquired\n"


def test_missing_system_directories_name_the_variable(tmp_path, monkeypatch):
    monkeypatch.delenv("NLPBENCH_LOCK_DIRECTORY")
    monkeypatch.setattr(locks, "_SYSTEM_DIRECTORIES", (str(tmp_path / "missing"),))
    with pytest.raises(InputError, match="Set NLPBENCH_LOCK_DIRECTORY"):
        locks.get_lock_path("resource")


def test_attention_waits_for_the_machine_lock(project):
    pytest.importorskip("matplotlib")
    project.write("news.jsonl", json.dumps({"text": "One two.", "headline": "One"}))
    project.write_suite(
        '[corpora.news]\ntrain = "news.jsonl"\ntest = "news.jsonl"\n'
        '[systems.network]\nadapter = "transformer"\ncorpora = ["news"]'
    )
    with lock_machine(ProgressReporter(quiet=True)):
        message = read_first_message("-m", "nlpbench", "attention", "network", "One two.")
    assert message.startswith("Waiting for another")


class RecordingReporter:
    def __init__(self):
        self.messages = []

    def print_message(self, message):
        self.messages.append(message)


def test_cluster_jobs_share_the_machine_and_block_a_timing():
    reporter = RecordingReporter()

    def acquire_machine():
        with locks.lock_machine(reporter):
            reporter.print_message("Acquired")

    with ThreadPoolExecutor() as threads:
        with (
            locks.share_machine(ProgressReporter(quiet=True)),
            locks.share_machine(ProgressReporter(quiet=True)),
        ):
            timing = threads.submit(acquire_machine)
            assert wait_until(lambda: reporter.messages)
            assert "Acquired" not in reporter.messages
        timing.result(timeout=60)
    assert reporter.messages[-1] == "Acquired"
    assert not list(locks.get_lock_path("any").parent.glob("*.job"))


@pytest.mark.parametrize("job", [TrainJob(seed=0), PredictJob(seed=0, indices=range(1))])
def test_cluster_job_holds_a_job_lock(monkeypatch, job):
    def report_lock_count(*_, **__):
        raise RuntimeError(f"{len(list(locks.get_lock_path('any').parent.glob('*.job')))} job lock")

    monkeypatch.setattr(node, "_extract_bundle", MagicMock())
    monkeypatch.setattr(type(job), "execute", report_lock_count)
    with pytest.raises(RuntimeError, match="1 job lock"):
        node.execute_job(Mock(job=job))
