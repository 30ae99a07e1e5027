"""The worker and the adapters must run on Python 3.11, because a system can have its own interpreter."""

import json
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

import nlpbench.worker
import nlpbench_adapters
import nlpbench_corpora
from tests.support import PERFECT_PREDICT


@pytest.fixture(scope="module")
def python_311():
    result = subprocess.run(
        [find_uv_bin(), "python", "find", "--no-project", "3.11"], capture_output=True, text=True
    )
    if result.returncode:
        pytest.skip("needs Python 3.11: uv python install 3.11")
    return result.stdout.strip()


def test_worker_and_adapter_sources_compile_on_python_311(python_311):
    directories = [
        *nlpbench.worker.__path__,
        *nlpbench_adapters.__path__,
        *nlpbench_corpora.__path__,
    ]
    paths = [str(path) for directory in directories for path in Path(directory).rglob("*.py")]
    script = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"
    result = subprocess.run([python_311, "-c", script, *paths], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert nlpbench.worker.__file__ in paths


def test_user_adapter_trains_and_runs_on_python_311(project, python_311):
    project.write_adapter(
        "def train(self, train, dev, context): note([sys.version_info[:2], len(list(train))])"
        + PERFECT_PREDICT
    )
    project.write_suite(f"python = {json.dumps(python_311)}")
    row = project.measure_row()
    assert (row.reason, row.score) == (None, 100)
    assert project.pop_notes() == [[[3, 11], 20]]


def test_built_in_adapter_runs_on_python_311(project, python_311):
    table = 'adapter = "lead"\ncorpora = ["sample-news"]'
    project.write_suite(
        f"[systems.current]\n{table}\n[systems.oldest]\n{table}\npython = {json.dumps(python_311)}"
    )
    current, oldest = project.run(only=["current", "oldest"]).rows
    assert oldest.score == current.score > 0
