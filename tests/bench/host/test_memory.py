"""Peak RAM includes the worker and its children, each page once, and nothing of the runner."""

import json
import sys

import pytest

from tests.support import PERFECT_PREDICT

MB = 10**6
CHILD_COMMAND = "[sys.executable, '-c', 'buffer = b\"x\" * 200_000_000; print(flush=True); input()']"
FORK_STATEMENT = (
    "import multiprocessing; self.pool = multiprocessing.get_context('fork').Pool(3); self.pool.map(abs, [1])"
)


@pytest.mark.skipif(sys.platform != "linux", reason="shared pages are identified on Linux only")
@pytest.mark.parametrize(
    "load",
    [
        "buffer = b'x' * 200_000_000; del buffer",
        f"self.child = subprocess.Popen({CHILD_COMMAND}, stdin=-1, stdout=-1); self.child.stdout.readline()",
        f"subprocess.run({CHILD_COMMAND}, input=b'\\n')",
        "self.buffer = b'x' * 200_000_000; [subprocess.run(['true']) for _ in range(100)]",
        f"self.buffer = b'x' * 200_000_000; {FORK_STATEMENT}",
    ],
    ids=["freed", "in-child", "in-exited-child", "with-small-children", "shared-with-forks"],
)
def test_peak_ram_counts_an_allocation_once(project, load):
    project.write_adapter(f"def load(self, context):\n    {load}\n{PERFECT_PREDICT}")
    assert 200 * MB < project.measure_row().peak_ram_bytes < 290 * MB


def test_peak_ram_excludes_the_runner(project):
    buffer = b"x" * 2000 * MB
    assert project.measure_row().peak_ram_bytes < len(buffer) / 20


def test_worker_imports_only_the_standard_library_and_the_adapter(project):
    project.write_adapter(
        "note(list({'numpy', 'psutil', 'pydantic', 'rich', 'typer'} & set(sys.modules)))" + PERFECT_PREDICT
    )
    (record,) = project.run().records
    assert record.dependencies.packages == {}
    assert "mine.py" in record.dependencies.files
    assert project.pop_notes()[-1] == []


def test_peak_ram_does_not_grow_with_the_timed_split(project):
    project.write("big.jsonl", (json.dumps({"text": "word " * 2000, "headline": "word"}) + "\n") * 3000)
    project.write_adapter("def predict(self, batch): return ['' for _ in batch]")
    tables = (
        'corpora.big.test = "big.jsonl"\nsystems.mine = { adapter = "mine.py:Tagger", corpora = ["big"] }'
    )
    project.write("nlpbench.toml", f'runs = 1\ntimed_documents = "all"\n{tables}')
    assert project.measure_row().peak_ram_bytes < 50 * MB
