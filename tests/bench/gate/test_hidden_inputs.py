"""Inputs that reach a side indirectly: through a child process, a build output or a cache."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from nlpbench import InputError
from nlpbench.gate.api import calibrate
from tests.bench.gate.helpers import (
    PREDICT_SOURCE,
    TRAIN_TEMPLATE,
    assert_regression,
    build_read_expression,
    get_suggested_entries,
    write_label_adapter,
)


def write_training_adapter(project, source):
    project.write_adapter(TRAIN_TEMPLATE.format(source=source) + PREDICT_SOURCE)


def test_model_trained_in_child_process_is_not_shared_or_reused(project, repository):
    project.write("script.py", "import helper; print(helper.LABELS)")
    project.write("helper.py", "LABELS = 'PER LOC'")
    command = "[sys.executable, '-B', '-m', 'script']"
    write_training_adapter(project, f"subprocess.check_output({command}, text=True)")
    repository.commit()
    assert repository.check().verdict == "pass"
    project.write("helper.py", "LABELS = 'PER'")
    assert_regression(repository.check(max_seeds=3))


def test_ignored_file_read_by_training_pool_is_not_comparable(project, repository):
    project.write("labels.bin", "PER")
    pool = "__import__('multiprocessing').get_context('spawn').Pool(1)"
    write_training_adapter(project, f"{pool}.apply(Path.read_text, [Path('labels.bin')])")
    repository.commit()
    assert get_suggested_entries(repository.check()) == ["labels.bin"]


@pytest.mark.parametrize("prefix", ["file:", "file://{}/"])
def test_ignored_database_opened_by_uri_is_not_comparable(project, repository, prefix):
    with closing(sqlite3.connect(project.directory / "my labels.bin")) as database:
        database.executescript("create table labels as select 'PER'")
    uri = f"{prefix.format(project.directory)}my%20labels.bin?mode=ro"
    connection = f"__import__('sqlite3').connect({uri!r}, uri=True)"
    write_training_adapter(project, f"{connection}.execute('select * from labels').fetchone()[0]")
    repository.commit()
    assert get_suggested_entries(repository.check()) == ["my labels.bin"]


def test_system_probe_during_training_does_not_prevent_reuse(project, repository):
    write_training_adapter(project, "note(__import__('platform').processor()) or 'PER'")
    repository.commit()
    assert [repository.check().verdict for _ in range(2)] == ["pass", "pass"]
    assert len(project.pop_notes()) == 1


def commit_prepared_project(project, repository, command):
    """Commit an adapter that reads data/labels, and build that file in the working tree with `command`."""
    project.write(".gitignore", "data/")
    write_label_adapter(project, build_read_expression("data/labels"))
    project.write_suite(top=f'prepare = "{command}"')
    repository.commit()
    subprocess.run(command, shell=True, cwd=project.directory, check=True)


def test_base_prepare_reads_input_in_directory_that_it_creates(project, repository):
    project.write("data/raw/locations", "LOC")
    project.write("build.sh", "mkdir -p data; (echo PER; cat data/raw/*) > data/labels; true")
    commit_prepared_project(project, repository, "sh build.sh")
    assert get_suggested_entries(repository.check()) == ["data/raw/locations"]
    project.write("build.sh", "mkdir -p data; echo PER > data/labels")
    assert_regression(repository.check())


@pytest.mark.parametrize("guard", ["test -d data || mkdir data", "mkdir data"])
def test_base_prepare_that_needs_absent_output_directory_builds_its_output(project, repository, guard):
    command = "echo PER LOC > data/old"
    project.write(".gitignore", "data/")
    project.write("build.sh", guard.replace("mkdir data", f"(mkdir data && {command})"))
    write_label_adapter(project, build_read_expression("data/old"))
    project.write_suite(top='prepare = "sh build.sh"')
    repository.commit()
    project.write("data/unrelated", "")
    project.write("build.sh", "true")
    write_label_adapter(project, "'PER'")
    assert_regression(repository.check())


@pytest.mark.parametrize("output", ["labels", "intermediate"])
def test_output_that_head_prepare_skips_is_not_comparable_after_change(project, repository, output):
    project.write("source.txt", "PER LOC")
    command = f"mkdir -p data; test -f data/{output} || cp source.txt data/{output}"
    if output == "intermediate":
        command += "; cp data/intermediate data/labels"
    commit_prepared_project(project, repository, command)
    path = project.directory / "data" / output
    modification_time = path.stat().st_mtime_ns
    assert repository.check().verdict == "pass"
    project.write("source.txt", "PER")
    result = repository.check()
    assert get_suggested_entries(result) == [f"data/{output}"]
    assert "Delete them" in result.cells[0].findings[0].reason
    assert path.stat().st_mtime_ns == modification_time
    path.unlink()
    assert_regression(repository.check())


@pytest.mark.parametrize("target", ["data/labels", "data"])
def test_make_output_is_rebuilt_even_if_rule_omits_changed_prerequisite(project, repository, target):
    project.write("people.txt", "PER ")
    project.write("locations.txt", "LOC")
    recipe = "mkdir -p data; cat people.txt locations.txt > data/labels; touch $@"
    project.write("Makefile", f"{target}: people.txt\n\t{recipe}\n")
    commit_prepared_project(project, repository, "make -s")
    assert repository.check().verdict == "pass"
    project.write("people.txt", "PERSON ")
    subprocess.run(["make", "-s"], cwd=project.directory, check=True)
    assert repository.check().verdict == "pass"
    project.write("locations.txt", "")
    assert_regression(repository.check())


def test_external_cache_that_head_wrote_is_not_comparable(project, repository, tmp_path_factory):
    path = tmp_path_factory.mktemp("external") / "outputs"
    adapter = (
        "def load(self, context):\n"
        f"    path = Path({str(path)!r})\n"
        "    if not path.exists(): path.write_text(LABELS)\n"
        f"    self.labels = path.read_text().split()\n{PREDICT_SOURCE}"
    )
    project.write_adapter(adapter.replace("LABELS", "'PER LOC'"))
    repository.commit()
    assert repository.check().verdict == "pass"
    path.unlink()
    project.write_adapter(adapter.replace("LABELS", "'PER'"))
    for _ in range(2):  # the second check finds the cache already filled
        assert get_suggested_entries(repository.check()) == [os.path.relpath(path)]


def test_external_file_that_each_side_writes_before_reading_passes(project, repository, tmp_path_factory):
    path = tmp_path_factory.mktemp("external") / "scratch"
    write_label_adapter(project, f"Path({str(path)!r}).write_text('PER') and {build_read_expression(path)}")
    project.write("README", "")
    repository.commit()
    project.write("README", "An unrelated change.")
    assert repository.check().verdict == "pass"


def test_calibrate_rejects_persistent_cache(project, capsys):
    project.write_adapter("""
        def predict(self, batch):
            for tokens in batch:
                if not (path := Path("-".join(tokens) + ".bin")).exists():
                    time.sleep(0.01)
                    path.touch()
            return [[] for _ in batch]
    """)
    project.write_suite(top="timed_documents = 4\nwarm_up_documents = 1")
    with pytest.raises(InputError, match="Nothing was measured: every selected system was skipped"):
        calibrate(project.directory / "nlpbench.toml", max_rounds=6)
    assert "persistent cache" in " ".join(capsys.readouterr().err.split())


def test_base_does_not_inherit_head_cache_in_model_directory(project, repository):
    project.write("labels.txt", "PER LOC")
    project.write_adapter(
        "def train(self, train, dev, context): (context.model_dir / 'weights').touch()\n"
        "def load(self, context):\n"
        "    path = context.model_dir / 'outputs'\n"
        "    if not path.exists(): path.write_text(Path('labels.txt').read_text())\n"
        f"    self.labels = path.read_text().split()\n{PREDICT_SOURCE}"
    )
    repository.commit()
    project.write("labels.txt", "PER")
    assert_regression(repository.check())
