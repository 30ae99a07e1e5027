"""Checks time and memory with real workers. The changes are large, so no test needs an idle machine."""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import groupby

import psutil
import pytest

from tests.support import PERFECT_PREDICT, run_cli


def build_slow_predict(delay_ms, prefix=""):
    return prefix + PERFECT_PREDICT.replace(
        "    return", f"    time.sleep({delay_ms / 1000} * len(batch))\n    return"
    )


def get_verdicts(result):
    return {finding.measure: finding.verdict for finding in result.cells[0].findings}


@pytest.fixture(autouse=True)
def _small_timed_sample(project):
    project.write_suite(top="runs = 3\ntimed_documents = 8\nwarm_up_documents = 1")


def test_check_detects_slowdown_and_memory_increase(project, repository):
    project.write_adapter(build_slow_predict(1))
    repository.commit()
    project.write_adapter(build_slow_predict(8))
    assert repository.check(["time"]).verdict == "regression"
    project.write_adapter(build_slow_predict(1, "weights = b'x' * 5_000_000"))
    assert get_verdicts(repository.check(["memory", "quality"])) == {"quality": "pass", "ram": "regression"}


def test_check_interleaves_fresh_workers_and_pauses_idle_side(project, repository, tmp_path_factory):
    log = tmp_path_factory.mktemp("events") / "log"
    project.write_adapter(f"""
        def load(self, context):
            import threading
            self.log = os.open({str(log)!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            threading.Thread(target=self.log_activity, daemon=True).start()
        def log_activity(self):
            while not time.sleep(0.001):
                os.write(self.log, b"%d activity\\n" % os.getpid())
        def predict(self, batch):
            os.write(self.log, b"%d start\\n" % os.getpid())
            time.sleep(0.02)
            os.write(self.log, b"%d end\\n" % os.getpid())
            return [[] for _ in batch]
    """)
    repository.commit()
    result = repository.check(["memory"])
    assert (result.verdict, result.cells[0].rounds) == ("pass", 6)
    events = [line.split() for line in log.read_text().splitlines()]
    caller_pids = [pid for pid, event in events if event == "start"]
    assert len(set(caller_pids)) == 2 + 2 * 6
    assert len(list(groupby(caller_pids))) > 6 * 8
    active_pid = None
    overlap_count = 0
    for pid, event in events:
        active_pid = {"start": pid, "end": None}.get(event, active_pid)
        overlap_count += active_pid not in (None, pid)
    # An idle side that was not paused would log about 20 events during each call.
    assert overlap_count < len(caller_pids) / 2


def test_check_enforces_budgets_without_base_result(project, repository):
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write("old.toml", (project.directory / "nlpbench.toml").read_text().replace("mine", "other"))
    project.write_adapter(build_slow_predict(5))
    budget = '[{ min_score = 99, max_ram_mb = 900 }, { corpus = "tiny", max_latency_p95_ms = 0.5 }]'
    project.write_suite(f"budget = {budget}", top="timed_documents = 4\nwarm_up_documents = 1")
    assert get_verdicts(repository.check((), base="old.toml", only=["mine"])) == {
        "system": "skipped",
        "quality budget": "pass",
        "ram budget": "pass",
        "latency_p95 budget": "regression",
    }


def test_check_compares_with_stored_records(project, repository):
    project.run()
    project.write_adapter(build_slow_predict(0, "weights = b'x' * 50_000_000"))
    assert get_verdicts(repository.check(["quality", "memory"], project.output_directory)) == {
        "quality": "pass",
        "ram": "regression",
    }

    (path,) = (project.output_directory / "records").iterdir()
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"machine": record["machine"] | {"cpu": "Z80"}}))
    result = repository.check((), project.output_directory)
    assert get_verdicts(result) == {
        "quality": "pass",
        **dict.fromkeys(["latency", "batched", "ram"], "not comparable"),
    }
    assert result.exit_status == 3
    project.write_adapter("def predict(self, batch): return [[] for _ in batch]")
    result = repository.check((), project.output_directory)
    assert (result.exit_status, len(result.cells[0].documents)) == (1, 3)
    project.write("test.conll", "Ann\tB-PER\n")
    assert get_verdicts(repository.check(["quality"], project.output_directory)) == {
        "quality": "not comparable"
    }


def test_calibrate_detects_injected_slowdown(project):
    project.write_adapter(build_slow_predict(2))
    process = run_cli("check", "--calibrate", "--max-rounds=6", "--json")
    (calibration,) = json.loads(process.stdout)
    rates = calibration["by_slowdown"]
    assert calibration["rounds"] == 6
    assert rates["50"]["regression"] > rates["0"]["regression"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux resumes a stopped worker")
def test_paused_worker_exits_when_check_is_killed(project, repository):
    project.write_adapter(build_slow_predict(20))
    repository.commit()
    check_process = psutil.Popen(
        [sys.executable, "-m", "nlpbench", "check", "--base=HEAD"], stderr=subprocess.DEVNULL
    )
    while not (stopped_workers := list_stopped_children(check_process)):
        assert check_process.poll() is None
        time.sleep(0.01)
    os.kill(check_process.pid, signal.SIGKILL)
    check_process.wait()
    deadline = time.monotonic() + 30
    while get_process_status(stopped_workers[0]) not in (psutil.STATUS_ZOMBIE, None):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def list_stopped_children(process):
    return [child for child in process.children() if get_process_status(child) == psutil.STATUS_STOPPED]


def get_process_status(process):
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return None


def test_measure_adapter_reports_to_pytest_benchmark(project, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # pytest-benchmark would turn itself off
    project.write("pytest.ini", "")
    project.write(
        "test_tagger.py",
        """
def test_tagger(measure_adapter):
    row = measure_adapter("mine.py:Tagger", {"test": "test.conll"}, runs=2)
    assert row.score == 100
""",
    )

    def run_pytest(delay_ms, *arguments):
        project.write_adapter(build_slow_predict(delay_ms))
        return subprocess.run(
            [sys.executable, "-m", "pytest", "test_tagger.py", *arguments], capture_output=True, text=True
        )

    assert run_pytest(1, "--benchmark-save=base", "--benchmark-json=out.json").returncode == 0
    (entry,) = json.loads((project.directory / "out.json").read_text())["benchmarks"]
    assert entry["stats"]["rounds"] == 2
    assert entry["stats"]["median"] == pytest.approx(entry["extra_info"]["batched_ms"] / 1000)
    assert "regressed" in run_pytest(10, "--benchmark-compare", "--benchmark-compare-fail=median:50%").stderr
