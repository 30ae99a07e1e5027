"""A pytest plugin that fails skipped tests if CI=true, so that a missing framework cannot make CI pass.

PYTEST_DONT_REWRITE, because conftest.py imports this module before pytest loads it.
"""

import os

import pytest

NO_GPU_REASON = "needs an NVIDIA GPU"
NO_SHARED_DATA_REASON = "needs the real corpora in ../shared or NLPBENCH_SHARED"


def convert_skip_to_failure(report):
    if report.skipped and os.environ.get("CI", "").lower() in ("true", "1"):
        reason = getattr(report, "wasxfail", None)
        if reason is None:
            reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in (NO_GPU_REASON, NO_SHARED_DATA_REASON):
            vars(report).pop("wasxfail", None)
            report.outcome = "failed"
            report.longrepr = f"A test must not be skipped in CI: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if "benchmark" in item.fixturenames else convert_skip_to_failure(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return convert_skip_to_failure((yield))
