import json
import shutil

import numpy as np
import pytest
from scipy import stats

from tests.bench.reports.factories import create_metric_result, create_record, sample_hit_counts, save_records
from tests.support import PERFECT_PREDICT, run_cli

METRIC_RESULT = create_metric_result(sample_hit_counts(0.8))
RUN_FACTORS = (1, 1.2, 0.9, 1.1)


def test_hardware_reports_speedups_costs_agreement_and_confounds(tmp_path):
    old_versions, new_versions = (
        {"dependencies": {"packages": {"torch": version}}} for version in ("1", "2")
    )
    laptop = save_records(
        tmp_path / "laptop",
        create_record("a", METRIC_RESULT, batched_ms=8, output_checksums=[1, 2, 3, 4], **old_versions),
        create_record("b", METRIC_RESULT, batched_ms=8),
        create_record("only", METRIC_RESULT),
    )
    server = save_records(
        tmp_path / "server",
        create_record(
            "a",
            METRIC_RESULT,
            batched_ms=4,
            run_factors=RUN_FACTORS,
            output_checksums=[1, 2, 3, 5],
            **new_versions,
        ),
        create_record("b", METRIC_RESULT, batched_ms=1, run_factors=RUN_FACTORS, threads=8),
    )
    report = json.loads(
        run_cli("hardware", laptop, server, "--price=server=3.6", "--out", tmp_path, "--json").stdout
    )
    row = next(row for row in report["rows"] if (row["system"], row["setup"]) == ("a", "server/cpu"))
    reference = stats.ttest_ind(
        np.log([8, 8.16, 7.84, 8.08, 7.92, 8]), np.log(4 * np.array(RUN_FACTORS)), equal_var=False
    )
    assert row["interval"] == pytest.approx(np.exp(reference.confidence_interval()))
    assert (row["cost_per_million"], row["agreement"]) == pytest.approx((4.2, 75))
    assert row["confounds"] == ["torch (1 against 2)"]
    assert report["geometric_mean"]["server/cpu"]["speedup"] == pytest.approx(2 * row["speedup"])
    assert "| 2 | 3.83× [" in (tmp_path / "hardware.md").read_text()

    reversed_report = json.loads(run_cli("hardware", laptop, server, "--baseline=server", "--json").stdout)
    assert reversed_report["rows"][0]["speedup"] == pytest.approx(1 / row["speedup"])
    assert "Did you mean 'server/cpu'" in run_cli("hardware", laptop, server, "--baseline=servr/cpu").stderr


def test_sweep_trains_once_and_names_fastest_setting(project):
    project.write_adapter(
        'def train(self, *_): note("trained")\n'
        + PERFECT_PREDICT.replace("    return", "    time.sleep(0.005)\n    return")
    )
    project.write_suite("sweep = { threads = [1, 999], batch_size = [1, 16] }")
    rows = project.run().rows
    assert {(row.threads, row.batch_size) for row in rows} == {
        (threads, batch_size) for threads in (1, rows[0].threads, rows[-1].threads) for batch_size in (1, 16)
    }
    assert project.pop_notes() == ["trained"]
    assert (
        "and batches of 16: "
        in (project.output_directory / "leaderboard.md").read_text().partition("mine is fastest with")[2][:40]
    )
    project.write_suite("sweep = { threads = [1], batch_size = [16] }")
    project.run()
    assert [path.name for path in (project.output_directory / "records").iterdir()] == [
        "tiny_mine_cpu_t1_b16.json"
    ]


def test_run_measures_imported_model_on_another_machine(project, tmp_path_factory, monkeypatch):
    project.write_adapter(
        """
recipe_version = "1"
def train(self, train, dev, context): (context.model_dir / "weights").write_bytes(os.urandom(8))
"""
        + PERFECT_PREDICT
    )
    (record,) = project.run().records
    assert run_cli("models", "export", "models.tar").returncode == 0
    second_project = shutil.copytree(project.directory, tmp_path_factory.mktemp("other") / "project")
    monkeypatch.setenv("NLPBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    assert run_cli("models", "import", "models.tar", cwd=second_project).returncode == 0
    assert run_cli("run", "--out=imported", cwd=second_project).returncode == 0
    (path,) = (second_project / "imported/records").iterdir()
    assert json.loads(path.read_text())["training"][0]["model_digest"] == record.training[0].model_digest

    (second_project / "truncated.tar").write_bytes((second_project / "models.tar").read_bytes()[:700])
    assert (
        "cannot be read as an archive"
        in run_cli("models", "import", "truncated.tar", cwd=second_project).stderr
    )
    (second_project / "train.conll").write_text("Ann\tB-PER\n")
    assert (
        "has no model for this suite" in run_cli("models", "import", "models.tar", cwd=second_project).stderr
    )
