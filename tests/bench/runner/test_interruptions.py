"""Runs that are killed, run out of disk space, or overlap with another run."""

import errno
import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from itertools import count

import pytest

from nlpbench.console.progress import ProgressReporter
from nlpbench.host.locks import lock_machine
from nlpbench.records.store import RecordStore
from nlpbench_adapters.ner.crf import CrfTagger
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.util.directories import get_cache_directory
from tests.bench.runner.kills import SLOW_TRAINING_ADAPTER, kill_repeatedly
from tests.support import PERFECT_PREDICT, is_running, run_cli, wait_until

resource = pytest.importorskip("resource")


def test_killed_run_is_completed_by_the_next_run(project):
    project.write_adapter(SLOW_TRAINING_ADAPTER)
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write_suite(others=["other"])
    kill_repeatedly(project, 4, [signal.SIGKILL, signal.SIGINT])


def test_exiting_worker_terminates_its_children(project, monkeypatch):
    """Simulates a runner that is killed before it can clean up."""
    monkeypatch.setattr("nlpbench.host.worker_client.Worker._kill_processes", lambda *_: None)
    project.write_adapter(
        f"def load(self, context):\n    note(subprocess.Popen(['sleep', '90']).pid){PERFECT_PREDICT}"
    )
    assert project.measure_row().score == 100
    children = project.pop_notes()
    assert children
    assert wait_until(lambda: not any(map(is_running, children)))


def test_full_disk_at_any_write_loses_no_record(project, monkeypatch):
    project.write_adapter(f"def train(self, train, dev, context): pass{PERFECT_PREDICT}")
    monkeypatch.setattr("nlpbench_corpora.util.file_cache._MIN_FILE_AGE_SECONDS", float("inf"))
    for allowed_write_count in count():
        write_counter = count()

        def fail_fsync(_, write_counter=write_counter, allowed_write_count=allowed_write_count):
            if next(write_counter) >= allowed_write_count:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail_fsync)
            try:
                project.run()
                break
            except OSError as error:
                write_error = error
        assert (write_error.errno, bool(write_error.filename)) == (errno.ENOSPC, True)
        saved_records = RecordStore(project.output_directory).read_current_records()
        result = project.run()
        assert result.rows[0].score == 100
        assert saved_records in ([], result.records)
        for directory in (project.output_directory, get_cache_directory() / "models"):
            shutil.rmtree(directory)
    assert allowed_write_count > 3


def test_failed_write_reports_its_path(project):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    result = run_cli("run", "--out", "out", preexec_fn=limit_file_size)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "File too large: 'out/" in result.stderr
    assert project.measure_row().score == 100


def test_crf_training_fails_if_model_file_is_truncated(tmp_path):
    examples = [([f"A{index}", "left", "Brno"], [(0, 1, "PER"), (2, 3, "LOC")]) for index in range(20)]
    CrfTagger().train(examples, [], Context(tmp_path))
    (model,) = tmp_path.iterdir()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size_limit in range(model.stat().st_size - 1, 0, -401):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
        try:
            with (
                pytest.raises(OSError, match=r"model\.crfsuite is truncated"),
                redirect_stdout(io.StringIO()),
            ):
                CrfTagger().train(examples, [], Context(tmp_path))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("directory_names", [("out", "out"), ("out", "other")])
def test_concurrent_runs_train_once_and_do_not_overlap(project, directory_names):
    project.write_adapter(f"""
def train(self, train, dev, context):
    note("train")
def load(self, context):
    note(os.getppid())
{PERFECT_PREDICT}""")
    runs = [
        subprocess.Popen([sys.executable, "-m", "nlpbench", "run", "--out", name]) for name in directory_names
    ]
    assert [run.wait() for run in runs] == [0, 0]
    first, *loads = project.pop_notes()
    assert first == "train"
    assert loads in (sorted(loads), sorted(loads, reverse=True))
    # A second run on the same directory only verifies the outputs.
    assert len(loads) == 2 + len(set(directory_names))
    assert all(
        RecordStore(project.directory / name).read_current_records()[0].status == "ok"
        for name in directory_names
    )


def test_prepare_waits_for_another_run(project):
    project.write_suite(top='prepare = "touch prepared"')
    project.write("mine.py", "")
    with lock_machine(ProgressReporter(quiet=True)):
        run = subprocess.Popen([sys.executable, "-m", "nlpbench", "run"], stderr=subprocess.PIPE, text=True)
        with run:
            first_line = run.stderr.readline()
            run.kill()
    assert first_line.startswith("Waiting for another")
    assert not (project.directory / "prepared").exists()
