"""Tests the pytest plugin that fails skipped tests in CI."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.skip_policy import NO_GPU_REASON, NO_SHARED_DATA_REASON


@pytest.mark.parametrize(
    ("source", "is_allowed"),
    [
        ("def test_example(): pytest.skip('needs Java')", False),
        ("def test_example(): pytest.xfail('broken')", False),
        ("@pytest.mark.skipif(True, reason='needs Java')\ndef test_example(): pass", False),
        ("pytest.importorskip('absent_framework')", False),
        (f"def test_example(): pytest.skip({NO_GPU_REASON!r})", True),
        (f"def test_example(): pytest.skip({NO_SHARED_DATA_REASON!r})", True),
        ("def test_example(benchmark): pass", True),
    ],
)
def test_skip_policy_fails_skipped_test_only_in_ci(write, tmp_path, source, is_allowed):
    write("test_skipped.py", f"import pytest\n{source}\n")
    write("test_passing.py", "def test_example(): pass\n")
    for ci_value in ("true", ""):
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "skip_policy", "--benchmark-skip"],
            cwd=tmp_path,
            env=os.environ | {"CI": ci_value, "PYTHONPATH": str(Path(__file__).parent)},
            capture_output=True,
            text=True,
        )
        should_fail = bool(ci_value) and not is_allowed
        assert (result.returncode != 0) == should_fail, result.stdout
        assert ("must not be skipped in CI" in result.stdout) == should_fail
