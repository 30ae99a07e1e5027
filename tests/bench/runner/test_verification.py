"""Reuse of a user's adapter, whose inputs nlpbench cannot all track."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from uv import find_uv_bin

import nlpbench
import nlpbench_adapters
import nlpbench_corpora
from tests.support import PERFECT_PREDICT, run_cli

PREDICT = """
def predict(self, batch):
    return [[(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")][: int(self.count)] for tokens in batch]
"""
HALF_SCORE = pytest.approx(200 / 3)
UNTRACKED_INPUTS = {
    "optional-file": "Path('extra').read_text() if Path('extra').exists() else 1",
    "empty-directory": "1 + len(list(Path('lists').iterdir()))",
    "read-write-file": "open('count', 'r+').read()",
    "child-process": "subprocess.check_output(['sh', '-c', 'cat c?unt'])",
    "latest-checkpoint": "max(Path().glob('checkpoint-*')).read_text()",
    "symlink": "Path('current').resolve().read_text()",
    "sqlite": "__import__('sqlite3').connect('db').execute('select count(*) from t').fetchone()[0]",
    "variable": "os.environ['COUNT']",
}


def set_untracked_inputs(project, monkeypatch, count):
    project.write("count", str(count))
    Path("current").unlink(missing_ok=True)
    Path("current").symlink_to(project.write(f"checkpoint-{count}", str(count)))
    Path("lists").mkdir(exist_ok=True)
    if count == 2:
        project.write("extra", "2")
        project.write("lists/a", "")
    with closing(sqlite3.connect("db")) as database:
        database.executescript("create table if not exists t(n); insert into t values (0)")
    monkeypatch.setenv("COUNT", str(count))


def test_change_to_untracked_input_gives_the_new_score(project, monkeypatch):
    for name, expression in UNTRACKED_INPUTS.items():
        project.write_adapter(f"def load(self, context): self.count = {expression}{PREDICT}", name)
    project.write_suite(others=UNTRACKED_INPUTS)
    for count, expected in ((1, HALF_SCORE), (2, 100)):
        set_untracked_inputs(project, monkeypatch, count)
        result = project.run(only=list(UNTRACKED_INPUTS))
        assert {row.system: row.score for row in result.rows} == dict.fromkeys(UNTRACKED_INPUTS, expected)
        assert result.reused == []


@pytest.mark.parametrize(("setting", "expected_loads"), [("", ["load"]), ('reuse = "trust"', [])])
def test_unchanged_adapter_keeps_its_timings_and_is_marked(project, setting, expected_loads):
    project.write_adapter(f"def load(self, context): note('load'){PERFECT_PREDICT}")
    project.write_suite(setting)
    first = project.run()
    published = project.read_published_text()
    project.pop_notes()
    second = project.run()
    assert project.pop_notes() == expected_loads
    assert second.records == second.reused == first.records
    assert second.rows[0].measured_at == first.records[0].created
    assert project.read_published_text() == published
    assert f"mine: reused from {first.records[0].created[:10]}" in run_cli("run", "--out", "out").stdout
    assert "reused" not in run_cli("run", "--out", "out", "--force").stdout


def test_new_dependency_with_the_same_outputs_is_timed_again(project):
    project.write_adapter(
        f"def load(self, context): Path('extra').exists() and Path('extra').read_text(){PERFECT_PREDICT}"
    )
    project.run()
    project.write("extra", "")
    result = project.run()
    assert (result.reused, "extra" in result.records[0].dependencies.files) == ([], True)


@pytest.mark.parametrize(
    "expression",
    [
        "os.environ.get('COUNT', '1')",
        "os.getenv('count'.upper(), '1')",
        "dict(os.environ).get('COUNT', '1')",
        "next((value for key, value in os.environ.items() if key.startswith('MY_')), '1')",
        "subprocess.check_output(['sh', 'count.sh'], text=True)",
    ],
)
def test_variable_that_training_reads_retrains_the_model(project, monkeypatch, expression):
    project.write_adapter(f"""
def train(self, train, dev, context):
    note("train")
    (context.model_dir / "count").write_text({expression})
def load(self, context):
    self.count = (context.model_dir / "count").read_text(){PREDICT}""")
    project.write("count.sh", "echo ${COUNT:-1}")
    project.write_suite('reuse = "trust"')
    assert project.measure_row().score == HALF_SCORE
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "unrelated")
    assert project.run().reused
    monkeypatch.setenv("MY_COUNT" if "MY_" in expression else "COUNT", "2")
    assert project.measure_row().score == 100
    assert project.pop_notes() == ["train", "train"]
    assert run_cli("models", "export", "models.tar").returncode == 0
    with tarfile.open("models.tar") as archive:
        assert "variables" not in json.load(archive.extractfile(archive.next()))


def test_reinstalled_wheel_of_the_same_version_retrains_the_model(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    project.write_adapter(f"""
def train(self, train, dev, context):
    (context.model_dir / "count").write_text(__import__("lib").COUNT)
def load(self, context):
    self.count = (context.model_dir / "count").read_text(){PREDICT}""")
    project.write_suite('python = "env/bin/python"')
    for count, expected in (("1", HALF_SCORE), ("2", 100)):
        with zipfile.ZipFile("lib-1.0-py3-none-any.whl", "w") as wheel:
            # The sizes differ, or Python would trust bytecode from the same second.
            wheel.writestr("lib.py", f"COUNT = {count!r}" + "\n" * int(count))
            wheel.writestr("lib-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n")
            wheel.writestr(
                "lib-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr("lib-1.0.dist-info/RECORD", "lib.py,,\n")
        install = [
            "pip",
            "install",
            "--no-cache",
            "--offline",
            "--reinstall",
            "--python",
            "env",
            wheel.filename,
        ]
        subprocess.run([find_uv_bin(), *install], check=True)
        assert project.measure_row().score == expected


def test_expected_failure_is_retried_when_an_imported_module_changes(project):
    project.write_adapter(
        f"def load(self, context): note('load'); self.count = __import__('helper').COUNT{PREDICT}"
    )
    project.write("helper.py", "raise ValueError")
    project.write_suite("expect_failure = true")
    assert [project.measure_row().status for _ in range(2)] == ["failed", "failed"]
    assert project.pop_notes() == ["load"]
    project.write("helper.py", "COUNT = 2")
    assert project.measure_row().score == 100


def test_edit_to_the_tag_decoder_makes_records_stale(project, tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("packages")
    for package in (nlpbench, nlpbench_adapters, nlpbench_corpora):
        shutil.copytree(package.__path__[0], directory / package.__name__)
    monkeypatch.setenv("PYTHONPATH", str(directory))
    project.write_suite('reuse = "trust"')
    assert ["reused" in run_cli("run").stdout for _ in range(2)] == [False, True]
    with (directory / "nlpbench_corpora/tags.py").open("a") as file:
        file.write("EDITED = True\n")
    result = run_cli("run")
    assert (result.returncode, "reused" in result.stdout) == (0, False)


def test_changed_fact_is_timed_again(project, monkeypatch):
    project.write_adapter(
        f"def facts(self): return {{'version': int(os.environ['VERSION'])}}{PERFECT_PREDICT}"
    )
    for version in (1, 2):
        monkeypatch.setenv("VERSION", str(version))
        result = project.run()
        assert (result.reused, result.records[0].system.facts) == ([], {"version": version})


def test_failed_verification_keeps_the_stored_measurement(project, monkeypatch):
    project.write_adapter(f"def load(self, context): os.environ['SERVICE_KEY']{PERFECT_PREDICT}")
    monkeypatch.setenv("SERVICE_KEY", "key")
    project.run()
    published = project.read_published_text()
    monkeypatch.delenv("SERVICE_KEY")
    assert project.run().exit_status == 1
    assert project.read_published_text() == published


@pytest.mark.parametrize("arguments", [["script.py"], ["-m", "script"]])
def test_module_that_a_training_script_imports_retrains_the_model(project, arguments):
    project.write("script.py", "import json, settings\nprint(settings.COUNT)")
    project.write_adapter(f"""
def train(self, train, dev, context):
    (context.model_dir / "count").write_bytes(subprocess.check_output([sys.executable, "-B", *{arguments}]))
def load(self, context):
    self.count = (context.model_dir / "count").read_text(){PREDICT}""")
    for count, expected in ((1, HALF_SCORE), (2, 100)):
        project.write("settings.py", f"COUNT = {count}")
        assert project.measure_row().score == expected
    assert project.run().reused
