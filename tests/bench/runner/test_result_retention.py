"""A run loses no result, and touches no file that nlpbench did not write."""

import json
import shutil
from pathlib import Path

import pytest

import nlpbench
from nlpbench import InputError
from tests.support import PERFECT_PREDICT, Project, build_conll_text, run_cli

CACHED_ADAPTER = """
memory = {{}}
def tag(self, tokens):
    path = Path("responses", __import__("hashlib").md5(repr(tokens).encode()).hexdigest())
    if not ({is_hit}):
        time.sleep(0.005)
        self.memory[path] = path.write_text("")
    return [(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")]
def predict(self, batch):
    return [self.tag(tokens) for tokens in batch]
"""


def read_files(directory):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()
    }


def test_skip_never_replaces_a_measurement(project, data_directory):
    project.write(data_directory / "private/test.conll", build_conll_text(35, "Test"))
    project.write_suite('[systems.other]\nadapter = "mine.py:Tagger"\ncorpora = ["private"]')
    project.run()
    files = read_files(project.output_directory)
    shutil.rmtree(data_directory / "private")

    result = run_cli("run", "--out", "out", "--only", "other", "--force")
    assert (result.returncode, "Wrote" in result.stderr) == (2, False)
    assert read_files(project.output_directory) == files

    assert [record.status for record in project.run(force=True).records] == ["ok", "skipped"]
    path = project.output_directory / "records/private_other_cpu.json"
    assert path.read_bytes() == files[path][0]
    assert "skipped" not in project.read_published_text()


def test_run_with_only_skips_creates_no_directory(project):
    project.write_adapter(f"packages = ['absent']{PERFECT_PREDICT}")
    assert project.run().exit_status == 2
    assert not project.output_directory.exists()


def test_run_preserves_foreign_files_in_records_directory(project):
    contents = {
        "a.json": '{"patient": 1}',
        "b.json": "",
        "c.json": '{"format": 2}',
        "bert_base_cpu.json": "[1]",
    }
    for name, content in contents.items():
        project.write(f"out/records/{name}", content)
    files = read_files(project.output_directory)
    assert project.measure_row().score == 100
    assert run_cli("report", "out").returncode == 0
    assert read_files(project.output_directory).items() >= files.items()


@pytest.mark.parametrize(
    "name",
    [
        "leaderboard.md",
        "leaderboard.csv",
        "leaderboard.html",
        "leaderboard.tex",
        "records/tiny_mine_cpu.json",
    ],
)
def test_foreign_file_at_an_output_path_stops_the_run_before_any_work(project, name):
    project.write_adapter(f"def load(self, context): note('load'){PERFECT_PREDICT}")
    project.write(f"out/{name}", "# Leaderboard\n\n## Our systems\n")
    files = read_files(project.output_directory)
    with pytest.raises(InputError, match=f"{name} was not written by nlpbench"):
        project.run()
    assert (read_files(project.output_directory), project.pop_notes()) == (files, [])


@pytest.mark.parametrize("arguments", [["report", "out"], ["hardware", "out", "--out", "out"]])
def test_report_commands_do_not_overwrite_foreign_files(project, arguments):
    project.run()
    assert [run_cli(*arguments).returncode for _ in range(2)] == [0, 0]
    paths = [project.write(f"out/{name}.md", "My notes") for name in ("leaderboard", "hardware")]
    assert "was not written by nlpbench" in run_cli(*arguments).stderr
    assert [path.read_text() for path in paths] == ["My notes"] * 2


def test_suites_with_the_same_name_get_separate_default_directories(tmp_path, monkeypatch):
    paths = [
        Project(tmp_path / name).directory / "nlpbench.toml"
        for name in ("work/english", "work/czech", "czech")
    ]
    monkeypatch.chdir(tmp_path / "work")
    results = [nlpbench.run(path, progress=False) for path in paths]
    assert [result.out for result in results[:2]] == [
        Path("results/nlpbench"),
        Path("results/czech-nlpbench"),
    ]
    assert len({result.out for result in results}) == 3
    shutil.rmtree("results/nlpbench")
    for path, first in list(zip(paths, results, strict=True))[1:]:
        second = nlpbench.run(path, progress=False)
        assert (second.out, second.reused) == (first.out, first.records)


def test_failure_while_timing_keeps_the_score(project):
    project.write_adapter(PERFECT_PREDICT.replace('"LOC"', '"PER"'), "other")
    project.write_adapter(PERFECT_PREDICT.replace("    return", "    assert len(batch) > 1\n    return"))
    project.write_suite(others=["other"])
    result = project.run()
    row = result.rows[1]
    assert (row.system, row.status, row.score, row.rank, row.batched_ms) == (
        "mine",
        "failed",
        100,
        None,
        None,
    )
    assert (row.reason, result.exit_status) == ("failed in predict with AssertionError", 1)
    assert "100.00 (failed)" in (project.output_directory / "leaderboard.md").read_text()
    assert [
        row["system"] for row in json.loads(run_cli("report", "out", "--max-ram-mb=999", "--json").stdout)
    ] == ["other"]


def test_persistent_cache_gives_a_score_and_a_reason_but_no_time(project):
    Path("responses").mkdir()
    project.write_adapter(CACHED_ADAPTER.format(is_hit="path.exists()"))
    project.write_adapter(CACHED_ADAPTER.format(is_hit="path in self.memory"), "memory")
    project.write_suite(others=["memory"])
    for _ in range(2):  # the second run starts with a full cache
        result = project.run(force=True)
        rows = {row.system: row for row in result.rows}
        assert (rows["mine"].score, rows["mine"].latency_ms, rows["mine"].batched_ms) == (100, None, None)
        assert "persistent cache" in rows["mine"].reason
        assert min(rows["memory"].latency_ms, rows["memory"].batched_ms) >= 5
        assert result.exit_status == 0
    assert "Fastest" not in project.read_published_text()


def test_run_times_adapter_that_rejects_probe_inputs(project):
    project.write_adapter(
        PERFECT_PREDICT.replace(
            "    return", "    assert all(tokens[0][-1].isdigit() for tokens in batch)\n    return"
        )
    )
    row = project.measure_row()
    assert (row.status, row.runs) == ("ok", 1)


@pytest.mark.parametrize("store_statement", ["pass", "self.cache.add(key)"], ids=["read-at-start", "updated"])
@pytest.mark.parametrize("interval", [1, 10])
def test_single_file_cache_is_detected_on_every_run(project, store_statement, interval):
    project.write("cache", "")
    project.write_adapter(f"""
def load(self, context):
    self.cache, self.misses = set(Path("cache").read_text().splitlines()), []
def predict(self, batch):
    for key in map(" ".join, batch):
        if key not in self.cache:
            time.sleep(0.002)
            {store_statement}
            self.misses.append(key)
            if len(self.misses) % {interval} == 0:
                with open("cache", "a") as file:
                    print(*self.misses[-{interval}:], sep="\\n", file=file)
    return [[(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")] for tokens in batch]
""")
    for _ in range(2):
        row = project.measure_row(runs=2)
        assert (row.status, row.score, row.latency_ms) == ("ok", 100, None)
