"""Each side gets its own version of every input, or the check reports that it is not comparable."""

import os
import shutil
import sqlite3
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest

from nlpbench import InputError
from tests.bench.gate.helpers import (
    PREDICT_SOURCE,
    TRAIN_TEMPLATE,
    assert_regression,
    build_glob_expression,
    build_read_expression,
    get_suggested_entries,
    write_label_adapter,
)
from tests.support import PERFECT_PREDICT


def test_base_reads_ignored_file_that_head_stopped_reading(project, repository):
    project.write("gazetteers/locations.bin", "LOC")
    write_label_adapter(project, build_glob_expression("gazetteers/*"))
    repository.commit()
    write_label_adapter(project, build_glob_expression("gazeteers/*"))
    assert_regression(repository.check())


def test_base_reads_formerly_ignored_file_that_change_adds_to_git(project, repository):
    project.write("locations.bin", "LOC")
    write_label_adapter(project, build_glob_expression("locations.bin"))
    repository.commit()
    project.write(".gitignore", "")
    repository.git("add", "locations.bin")
    write_label_adapter(project, "'PER'")
    assert_regression(repository.check())


def test_base_reads_relative_path_outside_repository(project, repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sibling")
    (directory / "locations").write_text("LOC")
    write_label_adapter(project, build_glob_expression(f"{os.path.relpath(directory)}/locations"))
    repository.commit()
    write_label_adapter(project, "'PER'")
    assert_regression(repository.check())
    assert (directory / "locations").exists()


def test_ignored_generated_module_is_not_comparable(project, repository):
    project.write(".gitignore", "generated.py")
    write_label_adapter(project, "__import__('generated').LABELS")
    repository.commit()
    project.write("generated.py", "LABELS = 'PER'")
    assert get_suggested_entries(repository.check()) == ["generated.py"]


def test_ignored_train_split_is_not_comparable_only_for_system_that_trains(project, repository):
    project.write(".gitignore", "train.conll\ntest.conll")
    project.write_adapter(TRAIN_TEMPLATE.format(source="'x ' * len(next(iter(train))[1])") + PREDICT_SOURCE)
    project.write_adapter(PERFECT_PREDICT, "rules")
    project.write_suite(others=["rules"])
    repository.commit()
    project.write("train.conll", "Ann\tB-PER\n")
    assert get_suggested_entries(repository.check(only=["mine"])) == ["train.conll"]
    assert repository.check(only=["rules"]).verdict == "pass"


def test_ignored_dotenv_with_prepare_command_passes_once_shared(project, repository):
    project.write(".gitignore", ".env")
    project.write(".env", "PER")
    write_label_adapter(project, "Path('.env').read_text() if Path('.env').exists() else 'PER LOC'")
    project.write_suite(top='prepare = "true"')
    repository.commit()
    assert get_suggested_entries(repository.check()) == [".env"]
    project.write_suite(top='prepare = "true"\ncheck = { shared = [".env"] }')
    result = repository.check()
    assert (result.verdict, result.notes) == ("pass", ["The change adds .env to shared."])


@pytest.mark.parametrize("command", ["cp .env weights.bin", "cp .env weights.bin || echo A B > weights.bin"])
def test_prepare_command_reads_ignored_input(project, repository, command):
    project.write(".gitignore", ".env\n*.bin")
    project.write(".env", "PER")
    write_label_adapter(project, build_read_expression("weights.bin"))
    project.write_suite(top=f'prepare = "{command}"')
    repository.commit()
    assert get_suggested_entries(repository.check()) == [".env"]
    assert repository.check(shared=[".env"]).verdict == "pass"


def test_prepare_command_that_skips_existing_output_builds_each_side(project, repository):
    command = "test -d weights || (mkdir weights && cp weights.txt weights/{}.bin)"
    project.write("weights.txt", "LOC")
    write_label_adapter(project, build_glob_expression("weights/*"))
    project.write_suite(top=f'prepare = "{command.format("v1")}"')
    repository.commit()
    project.write("unrelated.log", "")
    project.write("weights.txt", "")
    project.write_suite(top=f'prepare = "{command.format("v2")}"')
    result = repository.check()
    assert_regression(result)
    assert result.cells[0].notes == []


def test_prepare_output_outside_repository_is_not_comparable(project, repository, tmp_path_factory):
    weights = tmp_path_factory.mktemp("models") / "weights"
    project.write("weights.txt", "PER LOC")
    write_label_adapter(project, build_read_expression(weights))
    project.write_suite(top=f'prepare = "cp weights.txt {weights}"')
    repository.commit()
    project.write("weights.txt", "PER")
    assert get_suggested_entries(repository.check()) == [os.path.relpath(weights)]


def test_tracked_file_read_by_absolute_path_is_not_comparable_once_changed(project, repository):
    write_label_adapter(project, build_read_expression(project.write("weights.txt", "PER LOC")))
    repository.commit()
    assert repository.check().verdict == "pass"
    project.write("weights.txt", "PER")
    assert get_suggested_entries(repository.check()) == ["weights.txt"]


def test_ignored_symbolic_link_is_not_comparable(project, repository):
    project.write("v2/weights.txt", "PER")
    (project.directory / "current.bin").symlink_to("v2")
    write_label_adapter(project, build_read_expression("current.bin/weights.txt"))
    repository.commit()
    assert get_suggested_entries(repository.check()) == ["current.bin"]


def test_ignored_database_is_not_comparable(project, repository):
    with closing(sqlite3.connect(project.directory / "labels.bin")) as database:
        database.executescript("create table labels as select 'PER'")
    write_label_adapter(
        project, "__import__('sqlite3').connect('labels.bin').execute('select * from labels').fetchone()[0]"
    )
    repository.commit()
    assert get_suggested_entries(repository.check()) == ["labels.bin"]


def test_ignored_file_read_by_child_process_is_not_comparable(project, repository):
    project.write("weights.bin", "PER")
    project.write("print.sh", "cat weights.bin")
    write_label_adapter(project, "subprocess.check_output(['sh', 'print.sh'])")
    repository.commit()
    assert get_suggested_entries(repository.check()) == ["weights.bin"]


def test_disk_cache_from_earlier_run_is_not_comparable(project, repository):
    project.write("cache.bin", "PER LOC")
    project.write_adapter(
        "def load(self, context):\n"
        "    self.labels = Path('cache.bin').read_text().split()\n"
        f"    Path('cache.bin').write_text(' '.join(self.labels))\n{PREDICT_SOURCE}"
    )
    repository.commit()
    assert get_suggested_entries(repository.check()) == ["cache.bin"]


def test_large_files_are_linked_and_many_are_suggested_as_directory(project, repository, monkeypatch):
    monkeypatch.setattr("nlpbench.gate.baseline.untracked_files.MAX_COPIED_BYTES", 10)
    for index in range(12):
        project.write(f"data/{index}.bin", "LOC")
    project.write("calls.log", "A log that is too large to copy.")
    write_label_adapter(project, f"note('load') or {build_glob_expression('data/*')}")
    repository.commit()
    result = repository.check()
    assert get_suggested_entries(result) == ["data/"]
    assert "and 2 more" in result.cells[0].findings[0].reason
    assert repository.check(shared=["data/"]).verdict == "pass"


def test_base_retrains_when_training_script_changes(project, repository):
    project.write("train.sh", "echo PER LOC")
    project.write_adapter(
        TRAIN_TEMPLATE.format(source="subprocess.check_output(['sh', 'train.sh'], text=True)")
        + PREDICT_SOURCE
    )
    repository.commit()
    project.write("train.sh", "echo PER")
    assert_regression(repository.check(max_seeds=3))


def test_base_trains_on_its_version_of_data_directory(project, repository, monkeypatch):
    monkeypatch.setenv("NLPBENCH_DATA", str(project.directory / "data"))
    for split in ("train", "test"):
        project.write(f"data/custom/{split}.conll", (project.directory / f"{split}.conll").read_text())
    project.write("nlpbench.toml", '[systems.mine]\nadapter = "mine.py:Tagger"\ncorpora = ["custom"]')
    project.write_adapter(TRAIN_TEMPLATE.format(source="'x ' * len(next(iter(train))[1])") + PREDICT_SOURCE)
    repository.commit()
    project.write("data/custom/train.conll", "Ann\tB-PER\n")
    assert_regression(repository.check(max_seeds=3))


def test_base_keeps_its_language(project, repository):
    write_label_adapter(project, "'PER LOC' if context.language == 'cs' else 'PER'")
    suite = (project.directory / "nlpbench.toml").read_text()
    project.write("nlpbench.toml", suite.replace("[corpora.tiny]", '[corpora.tiny]\nlanguage = "cs"'))
    repository.commit()
    project.write("nlpbench.toml", suite)
    assert_regression(repository.check())


def test_base_runs_its_version_of_program_on_path(project, repository, monkeypatch):
    project.write("bin/print-labels", "#!/bin/sh\necho PER LOC").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.directory / "bin"), prepend=os.pathsep)
    write_label_adapter(project, "subprocess.check_output(['print-labels'])")
    repository.commit()
    project.write("bin/print-labels", "#!/bin/sh\necho PER")
    assert_regression(repository.check())


def install_package(project, name, origin=None):
    """Create .venv, with the files that installing a wheel of the package `name` leaves."""
    venv.create(project.directory / ".venv", symlinks=sys.platform != "win32")
    directory = Path(sysconfig.get_path("purelib", "venv", {"base": str(project.directory / ".venv")}))
    metadata_directory = directory / f"{name}-1.0.dist-info"
    project.write(directory / name / "__init__.py", "LABELS = 'PER LOC'")
    project.write(metadata_directory / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    project.write(metadata_directory / "RECORD", f"{name}/__init__.py,,\n")
    if origin:
        project.write(
            metadata_directory / "direct_url.json", f'{{"url": "{origin.as_uri()}", "archive_info": {{}}}}'
        )
    project.write(".gitignore", ".venv\ndist\nout\ncache\n__pycache__\n*.log\n*.egg-info")
    project.write_suite('python = ".venv/bin/python"')


@pytest.mark.parametrize("installation", ["wheel", "index", "computed name"])
def test_project_installed_from_its_wheel_is_rejected(project, repository, installation):
    wheel = project.directory / "dist/library-1.0-py3-none-any.whl"
    install_package(project, "library", None if installation == "index" else wheel)
    project.write("src/library/__init__.py", "LABELS = 'PER LOC'")
    if installation != "computed name":
        project.write("pyproject.toml", '[project]\nname = "Library"')
    write_label_adapter(project, "__import__('library').LABELS")
    repository.commit()
    with pytest.raises(InputError, match="library is installed as a copy of this repository"):
        repository.check()


def test_installed_copy_is_accepted_if_source_directory_shadows_it(project, repository):
    install_package(project, "library")
    project.write("library/__init__.py", "LABELS = 'PER LOC'")
    project.write("pyproject.toml", '[project]\nname = "library"')
    write_label_adapter(project, "__import__('library').LABELS")
    repository.commit()
    project.write("library/__init__.py", "LABELS = 'PER'")
    assert_regression(repository.check())


@pytest.mark.parametrize("prepare", ["", 'prepare = "true"'])
def test_ordinary_project_passes_without_shared(project, repository, monkeypatch, prepare):
    monkeypatch.setenv("NLPBENCH_CACHE", str(project.directory / "cache"))
    install_package(project, "vendor", project.directory / "dist/vendor-1.0-py3-none-any.whl")
    project.write_suite('python = ".venv/bin/python"', top=f"runs = 1\ntimed_documents = 4\n{prepare}")
    project.write("project.egg-info/entry_points.txt", "")
    project.write("helper.py", "")
    project.write_adapter(
        """
def train(self, train, dev, context): note("train")
def load(self, context):
    import helper, importlib.metadata, vendor
    importlib.metadata.entry_points()
    note("load")
    os.close(os.open("lock.log", os.O_RDWR | os.O_CREAT))
    Path("input.log").write_text(vendor.LABELS)
    subprocess.run(["cp", "input.log", "output.log"])
    self.labels = Path("output.log").read_text().split()
"""
        + PREDICT_SOURCE
    )
    project.write("__pycache__/helper.cpython-311.pyc", "")
    repository.commit()
    assert project.measure_row().score == 100
    result = repository.check()
    assert (result.verdict, result.cells[0].notes, result.notes) == ("pass", [], [])


@pytest.fixture
def submodule(project, repository, tmp_path_factory):
    """A submodule `library` with two commits, of which the project pins the first."""
    origin = tmp_path_factory.mktemp("origin")
    repository.git("-C", origin, "init", "--quiet")
    for labels in ("LOC", ""):
        (origin / "locations").write_text(labels)
        repository.git("-C", origin, "add", "locations")
        repository.git("-C", origin, "commit", "--quiet", "--message", "Update")
    repository.git(
        "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", origin.as_uri(), "library"
    )
    repository.git("-C", "library", "checkout", "--quiet", "HEAD~1")
    write_label_adapter(project, build_glob_expression("library/locations*"))
    repository.commit()
    return origin


def test_shallow_submodule_error_has_command_that_fetches_it(project, repository, submodule):
    shutil.rmtree(project.directory / "library")
    repository.git("clone", "--quiet", "--depth=1", submodule.as_uri(), "library")
    with pytest.raises(InputError, match="submodule library at commit") as raised:
        repository.check()
    repository.git(*str(raised.value).rpartition("git ")[2].split())
    assert_regression(repository.check())


def test_submodule_that_change_removed_is_not_comparable(repository, submodule):
    repository.git("rm", "--quiet", "library")
    assert get_suggested_entries(repository.check()) == ["library"]


def test_untracked_file_in_submodule_is_not_comparable(project, repository, submodule):
    project.write("library/locations.extra", "")
    assert get_suggested_entries(repository.check()) == ["library/locations.extra"]
