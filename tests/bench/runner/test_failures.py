"""A failing adapter fails only its own cell, and the record gives the reason."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import PERFECT_PREDICT, is_running, restore_sigint_handler, wait_until


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("raise RuntimeError('failure')", "failed in predict with RuntimeError"),
        ("sys.exit(0)", "failed in predict with SystemExit"),
        ("os._exit(0)", "crashed in predict with exit status 0"),
        ("os.abort()", "crashed in predict with signal SIGABRT"),
        ("os.kill(os.getpid(), 9)", "out of memory"),
        ("raise MemoryError", "ran out of memory"),
        ("self.buffer = b'x' * 400_000_000; time.sleep(1)", "ran out of memory in predict: above 200 MB"),
        ("time.sleep(600)", "timed out in predict"),
        ("return [[]]", "returned 1 outputs for 35 inputs"),
        ("return None", "not NoneType"),
        (
            "return [[(0, 99, 'PER')] for _ in batch]",
            "line 1: the span (0, 99) does not fit a sentence of 4 tokens",
        ),
        ("return [[(1, 1, 'PER')] for _ in batch]", "the span (1, 1) does not fit"),
        ("return [['B-PER'] for _ in batch]", "a span must be (start, end, label)"),
        ("return [[(0.0, 1, object())] for _ in batch]", "got (float, int, object)"),
    ],
)
def test_run_records_failed_cell_and_continues(project, statement, reason):
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write_adapter(f"def predict(self, batch):\n    print('final log line')\n    {statement}")
    project.write_suite("timeout = 3\nmax_memory_mb = 200", others=["other"])
    result = project.run()
    other, mine = result.records
    assert (other.status, mine.status, result.exit_status) == ("ok", "failed", 1)
    assert reason in mine.reason
    assert "final log line" in Path(os.environ["NLPBENCH_CACHE"], mine.log).read_text()


def test_import_error_fails_only_its_cell(project):
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write("mine.py", "def broken(:")
    project.write_suite(others=["other"])
    other, mine = project.run().rows
    assert (other.status, mine.status) == ("ok", "failed")
    assert "SyntaxError" in mine.reason


@pytest.mark.parametrize(
    ("statement", "limit", "expected_status"),
    [
        ("time.sleep(600)", "timeout = 2", "failed"),
        ("while True: pass", "train_timeout = 1", "failed"),
        ("while time.process_time() < 3: pass", "timeout = 2", "ok"),
    ],
)
def test_training_times_out_only_when_idle_or_over_train_timeout(project, statement, limit, expected_status):
    project.write_adapter(f"def train(self, train, dev, context):\n    {statement}\n{PERFECT_PREDICT}")
    project.write_suite(limit)
    assert project.measure_row().status == expected_status


def test_run_retries_only_unexpected_failures(project):
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write_adapter("def predict(self, batch):\n    note('tried')\n    raise MemoryError")
    project.write_suite(others=["other"])
    assert [project.run().exit_status for _ in range(2)] == [1, 1]
    assert project.pop_notes() == ["tried", "tried"]
    project.write_suite('expect_failure = ["tiny"]', others=["other"])
    assert project.run().exit_status == 0
    assert project.pop_notes() == []
    assert "failed, as expected" in project.read_published_text()


def test_run_skips_missing_requirements_and_exits_2_if_nothing_is_measured(project):
    project.write_adapter(f"packages = ['no_such_framework']\n{PERFECT_PREDICT}")
    project.write_suite('[systems.lead]\nadapter = "first"\ncorpora = ["sumeczech"]')
    result = project.run()
    assert [(row.split, row.status) for row in result.rows] == [
        ("test", "skipped"),
        ("oodtest", "skipped"),
        ("test", "skipped"),
    ]
    assert "hdl.handle.net" in result.rows[0].reason
    assert "$NLPBENCH_DATA/sumeczech" in result.rows[0].reason
    assert "no_such_framework" in result.rows[2].reason
    assert result.exit_status == 2


def test_worker_tolerates_adapter_use_of_standard_streams(project):
    project.write_adapter(
        "def load(self, context):\n"
        """    os.write(1, b'{"result": 1}\\n' * 99999); sys.stdin.read()""" + PERFECT_PREDICT
    )
    assert project.measure_row().score == 100


def test_run_warns_of_nondeterministic_outputs(project):
    project.write_adapter(
        "def predict(self, batch):\n    return [[(0, 1, 'PER')] * (os.urandom(1)[0] % 2) for _ in batch]"
    )
    assert "differ from run to run" in project.measure_row(runs=2).warnings


def test_unknown_labels_fail_the_cell_until_mapped(project):
    project.write_adapter(PERFECT_PREDICT.replace("LOC", "GPE"))
    row = project.measure_row()
    assert (row.status, row.score) == ("failed", None)
    assert "System: GPE, PER. Corpus: LOC, PER." in row.reason
    assert 'label_map = { "GPE" = "LOC" }' in row.reason
    project.write_suite('label_map = { "GPE" = "LOC" }')
    result = project.run()
    assert (result.rows[0].score, result.records[0].system.label_map) == (100, {"GPE": "LOC"})


def test_results_contain_no_corpus_text_path_or_secret(project):
    project.write_adapter("""
        def __init__(self, model, api_key):
            self.details = f"{model} {api_key} {__file__} jnovak"
        def predict(self, batch):
            raise ValueError(f"cannot tag {' '.join(batch[3])} or {batch[5][0]!r} with {self.details}")
    """)
    project.write_suite('options = { model = "/srv/private/model.bin", api_key = "hunter2" }')
    assert project.measure_row().reason == "failed in predict with ValueError"
    for private in ("quietly", "Test5", "/srv/private", "hunter2", "jnovak", str(project.directory.parent)):
        assert private not in project.read_published_text()


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("signal_number", [2, 9, 15])
def test_interrupted_run_leaves_no_process_or_partial_model(project, signal_number):
    project.write_adapter(f"""
def train(self, train, dev, context):
    assert not list(context.model_dir.iterdir())
    (context.model_dir / "partial").touch()
    if not os.path.exists("second-try"):
        note([os.getpid(), subprocess.Popen(["sleep", "600"]).pid])
        time.sleep(600)
{PERFECT_PREDICT}""")
    log = project.directory / "calls.log"
    arguments = [sys.executable, "-m", "nlpbench", "run", "--out", "out"]
    with subprocess.Popen(arguments, preexec_fn=restore_sigint_handler) as runner:
        assert wait_until(lambda: log.exists() and log.stat().st_size)
        runner.send_signal(signal_number)
    (pids,) = project.pop_notes()
    assert wait_until(lambda: not any(map(is_running, pids)))
    project.write("second-try", "")
    assert project.measure_row().score == 100


def test_mistyped_label_map_fails_the_cell(project):
    project.write_adapter(PERFECT_PREDICT.replace("LOC", "GPE"))
    project.write_suite('label_map = { GPE = "LCO" }')
    assert "lacks: LCO" in project.measure_row().reason


def test_single_unknown_label_causes_a_warning(project):
    project.write_adapter(PERFECT_PREDICT.replace('"LOC"', '"MISC" if tokens[0] == "Test3" else "LOC"'))
    row = project.measure_row()
    assert row.status == "ok"
    assert "lacks: MISC" in row.warnings


def test_tokens_used_as_labels_are_not_published(project):
    project.write_adapter(PERFECT_PREDICT.replace('"PER"', "tokens[0]"))
    assert "words of the text as labels" in project.measure_row().reason
    assert "Test7" not in project.read_published_text()


@pytest.mark.parametrize(
    "method",
    ["def facts(self): return [1]", "def load(self, context): raise OSError(os.fsdecode(b'mod\\xe8l'))"],
)
def test_invalid_facts_or_error_message_fail_only_the_cell(project, method):
    project.write_adapter(method + PERFECT_PREDICT)
    assert project.measure_row().status == "failed"


def test_run_warns_if_train_split_equals_test_split(project):
    project.write_adapter(f"def train(self, train, dev, context): pass{PERFECT_PREDICT}")
    project.write("train.conll", (project.directory / "test.conll").read_text())
    assert "Its train or dev split is identical to the test split" in project.measure_row().warnings
