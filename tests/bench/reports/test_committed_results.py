from pathlib import Path

import pytest

from nlpbench.records.store import read_records
from nlpbench.reports.hardware.speedups import compare_hardware
from nlpbench.reports.hardware.writer import write_hardware_report
from nlpbench.reports.leaderboard.writer import write_leaderboard
from nlpbench.reports.rankings import build_rankings

RESULTS_ROOT = Path(__file__).parents[3] / "results"


@pytest.mark.parametrize(
    "results_directory",
    sorted(path.parent for path in RESULTS_ROOT.glob("*/records") if path.parent.name != "demo"),
    ids=lambda path: path.name,
)
def test_committed_records_reproduce_committed_reports(tmp_path, results_directory):
    write_leaderboard(tmp_path, build_rankings(read_records(results_directory)))
    if (results_directory / "hardware.md").exists():
        write_hardware_report(tmp_path, compare_hardware([results_directory]))
    generated_paths = list(tmp_path.rglob("*.*"))
    assert len(generated_paths) >= 4
    for path in generated_paths:
        expected = (results_directory / path.relative_to(tmp_path)).read_text("utf-8")
        assert path.read_text("utf-8").splitlines() == expected.splitlines(), path.name
