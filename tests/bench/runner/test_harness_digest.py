"""Edits to nlpbench's own code make records stale, unless they cannot change a result."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nlpbench.host.worker_client import PACKAGE_DIRECTORIES
from nlpbench.runner import harness_digest
from tests.support import PERFECT_PREDICT, run_cli

LIST_IMPORTED_FILES = """
import json, sys
import nlpbench.runner.incremental_run, nlpbench.worker.session, nlpbench_adapters.ner.raw_text
modules = [module for name, module in sys.modules.items() if name.startswith("nlpbench")]
print(json.dumps([module.__file__ for module in modules if ".console" not in module.__name__]))
"""


@pytest.fixture
def package_root(tmp_path_factory, monkeypatch):
    """A copy of nlpbench's packages, which the harness digest and child processes use."""
    root = tmp_path_factory.mktemp("packages")
    copies = [
        shutil.copytree(directory, root / directory.name, ignore=shutil.ignore_patterns("__pycache__"))
        for directory in PACKAGE_DIRECTORIES
    ]
    monkeypatch.setattr(harness_digest, "PACKAGE_DIRECTORIES", copies)
    monkeypatch.setenv("PYTHONPATH", str(root))
    return root


def compute_uncached_digest():
    return harness_digest.compute_harness_digest.__wrapped__()


def append_text(path, text):
    path.write_text(path.read_text(encoding="utf-8") + text, encoding="utf-8")


def test_harness_covers_every_module_that_the_runner_and_the_worker_import():
    imported_paths = set(
        map(Path, json.loads(subprocess.check_output([sys.executable, "-c", LIST_IMPORTED_FILES])))
    )
    imported_paths.remove(PACKAGE_DIRECTORIES[1] / "__init__.py")  # only a docstring
    assert len(imported_paths) > 80
    assert imported_paths <= set(harness_digest.list_harness_files())


@pytest.mark.parametrize("target", ["nlpbench/moved.py", "nlpbench/new_package/moved.py"])
def test_edit_to_moved_code_changes_the_digest(package_root, target):
    (package_root / target).parent.mkdir(exist_ok=True)
    path = (package_root / "nlpbench/runner/quality.py").rename(package_root / target)
    before = compute_uncached_digest()
    append_text(path, "EDITED = True\n")
    assert compute_uncached_digest() != before


@pytest.mark.parametrize(
    ("name", "changes_digest"),
    [
        ("nlpbench/stats/bootstrap.py", True),
        ("nlpbench_adapters/ner/flat.py", True),
        ("nlpbench_adapters/ner/crf.py", False),
        ("nlpbench/reports/rows.py", False),
    ],
)
def test_digest_covers_only_code_that_all_records_depend_on(package_root, name, changes_digest):
    before = compute_uncached_digest()
    append_text(package_root / name, "EDITED = True\n")
    assert (compute_uncached_digest() != before) == changes_digest


def test_comments_and_docstrings_keep_records_current(project, package_root):
    project.write("nlpbench.toml", 'runs = 1\n[systems.mine]\nadapter = "crf"\ncorpora = ["sample-en"]')
    assert run_cli("run").returncode == 0
    for path in package_root.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        path.write_text(
            "# A comment.\n\n" + source.replace('    """Return ', '    """Give '), encoding="utf-8"
        )
    assert "reused" in run_cli("run").stdout
    append_text(package_root / "nlpbench_adapters/ner/crf.py", "EDITED = True\n")
    result = run_cli("run")
    assert (result.returncode, "reused" in result.stdout) == (0, False)


def test_model_archive_imports_after_nlpbench_changes(project, package_root, monkeypatch, tmp_path_factory):
    project.write_adapter(f"def train(self, train, dev, context): note('train'){PERFECT_PREDICT}")
    assert run_cli("run").returncode == run_cli("models", "export", "models.tar").returncode == 0
    append_text(package_root / "nlpbench_adapters/protocol.py", "EDITED = True\n")
    monkeypatch.setenv("NLPBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    result = run_cli("models", "import", "models.tar")
    assert result.returncode == 0, result.stderr
    assert run_cli("run").returncode == 0
    assert project.pop_notes() == ["train"]
