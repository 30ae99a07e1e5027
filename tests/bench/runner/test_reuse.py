"""Which changes make a record or a trained model stale."""

import json
import os
import shutil
from pathlib import Path

import pytest

from nlpbench import InputError
from tests.support import PERFECT_PREDICT, Project, build_conll_text

ADAPTER = """
training_options = ("rate",)
def __init__(self, rate=1, beam=1):
    pass
def train(self, train, dev, context):
    import recipe
    note("train")
    (context.model_dir / "model").write_text(str([len(train), context.seed]))
def load(self, context):
    import helper
    note("load")
    self.spans = [(0, 1, Path("label.txt").read_text()), (1, 2, helper.LABEL)][: 2 - context.seed]
def predict(self, batch):
    return [self.spans for _ in batch]
"""


@pytest.fixture
def measured_project(project):
    project.write_adapter(ADAPTER)
    project.write("recipe.py", "RATE = 1")
    project.write("helper.py", "LABEL = 'PER'")
    project.write("label.txt", "PER")
    project.write("weights/a.bin", "1")
    project.write_suite('reuse = "trust"\nartifacts = ["weights"]')
    project.first_row = project.measure_row()
    assert project.pop_notes() == ["train", "load", "load"]
    return project


def test_rerun_calls_no_adapter_and_changes_no_file(measured_project):
    before = measured_project.read_published_text()
    for path in measured_project.directory.glob("*.*"):
        path.touch()
    assert measured_project.measure_row() == measured_project.first_row
    assert measured_project.pop_notes() == []
    assert measured_project.read_published_text() == before


@pytest.mark.parametrize(
    ("name", "text", "retrains"),
    [
        ("helper.py", "LABEL = 'LOC'", False),
        ("label.txt", "LOC", False),
        ("test.conll", build_conll_text(31, "New"), False),
        ("NOTE.txt", "Relabelled.", False),
        ("recipe.py", "RATE = 2", True),
        ("train.conll", build_conll_text(21, "New"), True),
        ("weights/b.bin", "2", True),
    ],
    ids=lambda value: str(value)[:12],
)
def test_changed_file_invalidates_the_record(measured_project, name, text, retrains):
    measured_project.write(name, text)
    measured_project.run()
    assert measured_project.pop_notes() == (["train", "load", "load"] if retrains else ["load", "load"])


def test_edit_with_same_size_and_mtime_invalidates_the_record(measured_project):
    helper = measured_project.directory / "helper.py"
    stat = helper.stat()
    helper.write_text("LABEL = 'LOC'")
    os.utime(helper, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    (record,) = measured_project.run().records
    assert record.quality["test"].metrics[0].labels["LOC"].predicted == 35


@pytest.mark.parametrize(
    ("line", "retrains"),
    [("options = { beam = 2 }", False), ("batch_size = 3", False), ("options = { rate = 2 }", True)],
)
def test_only_training_options_retrain(measured_project, line, retrains):
    measured_project.write_suite(f'reuse = "trust"\nartifacts = ["weights"]\n{line}')
    measured_project.run()
    assert measured_project.pop_notes() == (["train", "load", "load"] if retrains else ["load", "load"])


def test_force_measures_again_with_the_same_model(measured_project):
    measured_project.run(force=True)
    assert measured_project.pop_notes() == ["load", "load"]


def test_changed_machine_invalidates_the_record(measured_project, monkeypatch):
    monkeypatch.setattr("nlpbench.host.machine._read_cpu_name", lambda: "Another CPU")
    assert "Another CPU" in measured_project.measure_row().machine
    assert measured_project.pop_notes() == ["load", "load"]


def test_damaged_model_is_retrained(measured_project):
    (model,) = Path(os.environ["NLPBENCH_CACHE"]).glob("models/*/files/model")
    model.write_text("truncated")
    measured_project.run(force=True)
    assert measured_project.pop_notes() == ["train", "load", "load"]


def test_records_stay_valid_after_cache_is_deleted(measured_project):
    shutil.rmtree(os.environ["NLPBENCH_CACHE"])
    assert measured_project.measure_row() == measured_project.first_row
    assert measured_project.pop_notes() == []


def test_seeds_train_only_the_missing_models_and_average(measured_project):
    measured_project.write_suite('reuse = "trust"\nartifacts = ["weights"]\nseeds = 2')
    (record,) = measured_project.run().records
    result = record.quality["test"].metrics[0]
    assert measured_project.pop_notes().count("train") == 1
    assert [seed.score for seed in result.seeds] == pytest.approx([50, 200 / 3])
    assert result.scores["types"].f1 == pytest.approx(175 / 3)


def test_superseded_record_is_restored_when_inputs_match_again(measured_project):
    measured_project.write("label.txt", "")
    assert measured_project.measure_row().status == "failed"
    assert "50.00" not in (measured_project.output_directory / "leaderboard.md").read_text()
    measured_project.write("label.txt", "PER")
    measured_project.pop_notes()
    assert measured_project.measure_row() == measured_project.first_row
    assert measured_project.pop_notes() == []


def test_only_option_keeps_unselected_records_unless_stale(project):
    project.write("other.py", (project.directory / "mine.py").read_text())
    project.write_suite(others=["other"])
    project.run()
    assert [row.system for row in project.run(only=["mi*"], runs=2).rows] == ["mine"]
    assert "other" in (project.output_directory / "leaderboard.csv").read_text()
    project.write("other.py", (project.directory / "mine.py").read_text() + "\n# edited")
    project.run(only=["mine/tiny"], runs=2)
    assert "other" not in (project.output_directory / "leaderboard.csv").read_text()
    assert list(project.output_directory.glob("superseded/tiny_other_cpu.*.json"))


def test_run_regenerates_damaged_record_and_rejects_newer_format(measured_project):
    (path,) = measured_project.output_directory.glob("records/*.json")
    path.write_text(path.read_text()[:200])
    assert measured_project.measure_row().status == "ok"
    assert measured_project.pop_notes() == ["load", "load"]
    newer = json.dumps({"format": 99})
    path.write_text(newer)
    with pytest.raises(InputError, match="newer nlpbench"):
        measured_project.run()
    assert path.read_text() == newer


@pytest.mark.parametrize(
    ("method", "edited"),
    [
        (
            "def prepare(self, context): (context.model_dir / 'x').write_text(Path('lists/a').read_text())",
            "lists/a",
        ),
        ("def load(self, context): os.chdir('lists'); Path('a').read_text(); os.chdir('..')", "lists/a"),
        ("def load(self, context): [path.read_text() for path in Path('lists').glob('*')]", "lists/b"),
    ],
)
def test_dependencies_include_prepare_inputs_relative_paths_and_listings(project, method, edited):
    project.write_adapter(method + PERFECT_PREDICT)
    project.write("lists/a", "1")
    first = project.run().records
    assert project.run().records == first
    project.write(edited, "2")
    assert project.run().records[0].dependencies != first[0].dependencies


def test_dependency_names_do_not_depend_on_the_working_directory(project, monkeypatch):
    monkeypatch.setenv("NLPBENCH_CACHE", str(project.write("cache/fetched", "1").parent))
    monkeypatch.setenv("PYTHONPATH", str(project.write("lib/tools/__init__.py", "").parents[1]))
    project.write_adapter(
        f"def load(self, context): import tools; Path('cache/fetched').read_text(){PERFECT_PREDICT}"
    )
    names = set(project.run().records[0].dependencies.files)
    assert not names & {".", "lib", "cache/fetched"}
    assert any(name.endswith("/fetched") for name in names)


def test_projects_with_the_same_recipe_version_do_not_share_a_model(tmp_path):
    for name in ("a", "b"):
        project = Project(tmp_path / name)
        project.write_adapter(
            f"recipe_version = '1'\ndef train(self, train, dev, context): note('{name}'){PERFECT_PREDICT}"
        )
        project.run()
        project.write("mine.py", (project.directory / "mine.py").read_text() + "# edited")
        project.run()
        assert project.pop_notes() == [name]


def test_rerun_with_fewer_runs_preserves_the_longer_measurement(project):
    first = project.measure_row(runs=3)
    for runs in (1, 2):
        project.run(runs=runs)
    assert project.measure_row(runs=3) == first


def test_changed_memory_limit_is_applied(project):
    project.write_adapter(f"def load(self, context): buffer = b'x' * 100_000_000{PERFECT_PREDICT}")
    for limit, status in ((50, "failed"), (500, "ok"), (50, "failed")):
        project.write_suite(f"expect_failure = true\nmax_memory_mb = {limit}")
        assert project.measure_row().status == status


def test_resumed_training_includes_the_time_of_earlier_attempts(project):
    project.write_adapter(f"""
resumes = True
def train(self, train, dev, context):
    if not (context.model_dir / "checkpoint").exists():
        (context.model_dir / "checkpoint").touch()
        time.sleep(1.5)
        context.progress(1, 2)
        os._exit(1)
{PERFECT_PREDICT}""")
    assert project.measure_row().status == "failed"
    assert project.measure_row().train_seconds >= 1.4
