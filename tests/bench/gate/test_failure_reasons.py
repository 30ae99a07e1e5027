"""A check redacts the reason why a side was skipped or failed, and compares the results that exist."""

import pytest

from tests.bench.gate.helpers import assert_regression, write_label_adapter
from tests.support import PERFECT_PREDICT, run_cli

UNAVAILABLE_SOURCE = "def unavailable(self, *_): return f'cannot reach {self.dsn}'"


@pytest.mark.parametrize("side", ["base", "head"])
@pytest.mark.parametrize(
    ("method", "public_text"),
    [
        (UNAVAILABLE_SOURCE, "cannot reach …"),
        ("def load(self, context): raise ValueError(f'cannot reach {self.dsn}')", "in load with ValueError"),
    ],
    ids=["skip", "exception"],
)
def test_secret_reaches_terminal_but_not_report_files(project, repository, side, method, public_text):
    for name in ("base", "head"):
        project.write_adapter(
            f"def __init__(self, dsn): self.dsn = dsn\n{method if name == side else ''}{PERFECT_PREDICT}"
        )
        project.write_suite(f'options = {{ dsn = "{name}SECRET" }}')
        if name == "base":
            repository.commit()
    process = run_cli("check", "--base=HEAD", "--judge=quality", "--markdown=out.md", "--junit=out.xml")
    assert f"cannot reach {side}SECRET" in " ".join(process.stderr.split())
    for name in ("out.md", "out.xml"):
        report = (project.directory / name).read_text(encoding="utf-8")
        assert public_text in report
        assert "SECRET" not in report


def test_stored_score_is_compared_although_its_timing_failed(project, repository):
    write_label_adapter(project, "1 / 0 if Path('calls.log').exists() else note('load') or 'PER LOC'")
    (record,) = project.run().records
    assert (record.status, list(record.quality)) == ("failed", ["test"])
    write_label_adapter(project, "'PER'")
    assert_regression(repository.check(base=project.output_directory))
