"""Each side runs its own code and its own weights, and the working tree is not modified."""

import json
import sys
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from nlpbench import InputError
from tests.support import PERFECT_PREDICT, build_conll_text, run_cli

PERSON_ONLY_PREDICT = "def predict(self, batch): return [[(0, 1, 'PER')] for _ in batch]"
LABELS_PREDICT_TEMPLATE = """
def predict(self, batch):
    labels = {source}
    return [[(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")][: len(labels)] for tokens in batch]
"""
WEIGHTS_PREDICT = LABELS_PREDICT_TEMPLATE.format(source="Path('weights.bin').read_text().split()")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_check_reports_quality_regression_in_every_format(project, repository, tmp_path_factory):
    project.write("test.conll", build_conll_text(35, "<b>|Test"))
    repository.commit()
    project.write_adapter(PERSON_ONLY_PREDICT)
    original_files = read_files(project.directory)
    report_directory = tmp_path_factory.mktemp("reports")
    process = run_cli(
        "check",
        "--base=HEAD",
        "--judge=quality",
        "--json",
        "--markdown",
        report_directory / "md",
        "--junit",
        report_directory / "xml",
    )
    assert process.returncode == 1, process.stderr
    assert read_files(project.directory) == original_files
    (cell,) = json.loads(process.stdout)["cells"]
    assert cell["findings"][0]["change"] == pytest.approx(-100 / 3)
    assert cell["labels"] == [{"label": "LOC", "base_f1": 100, "head_f1": 0, "gold": 35}]
    assert cell["documents"][0]["base"] == "<b>|Test0 (PER), Brno (LOC)"
    assert r"Head: &lt;b&gt;\|Test0 (PER)." in (report_directory / "md").read_text()
    assert ElementTree.parse(report_directory / "xml").find("testsuite").get("failures") == "1"
    assert repository.check(quality_tolerance=34).verdict == "pass"


@pytest.mark.parametrize("installation", ["path", "finder"])
def test_base_imports_its_version_of_editable_package(
    project, repository, monkeypatch, tmp_path_factory, installation
):
    project.write("src/library/__init__.py", "LABELS = 'ab'")
    project.write_adapter(LABELS_PREDICT_TEMPLATE.format(source="__import__('library').LABELS"))
    site_directory = tmp_path_factory.mktemp("site")
    (site_directory / "sitecustomize.py").write_text(f"""
import importlib.util, sys
class Editable:
    def find_spec(name, *_):
        if name == "library":
            file = {str(project.directory / "src/library/__init__.py")!r}
            return importlib.util.spec_from_file_location(name, file)
sys.meta_path.append(Editable)""")
    monkeypatch.setenv(
        "PYTHONPATH", str(site_directory if installation == "finder" else project.directory / "src")
    )
    repository.commit()
    project.write("src/library/__init__.py", "LABELS = 'a'")
    assert repository.check().verdict == "regression"


def test_check_separates_models_that_differ_only_by_imported_module(project, repository):
    project.write("recipe.py", "LABELS = 'ab'")
    project.write_adapter(
        """
def train(self, train, dev, context): (context.model_dir / "m").write_text(__import__("recipe").LABELS)
def load(self, context): self.labels = (context.model_dir / "m").read_text()
"""
        + LABELS_PREDICT_TEMPLATE.format(source="self.labels")
    )
    repository.commit()
    assert repository.check().verdict == "pass"
    project.write("recipe.py", "LABELS = 'a'")
    (finding,) = repository.check().cells[0].findings
    assert (finding.verdict, finding.base) == ("regression", 100)
    assert project.measure_row().score == finding.head < 100


def test_difference_within_seed_variance_is_undecided(project, repository):
    seeded_template = """
        def train(self, train, dev, context):
            (context.model_dir / "m").write_text(str((context.seed + %d) %% 3))
        def load(self, context): self.miss_count = 10 * int((context.model_dir / "m").read_text())
        def predict(self, batch):
            return [[(0, 1, "PER")] * (index >= self.miss_count) for index in range(len(batch))]
    """
    project.write_adapter(seeded_template % 0)
    repository.commit()
    project.write_adapter(seeded_template % 2)
    result = repository.check(max_seeds=3)
    assert (result.verdict, result.exit_status) == ("undecided", 3)
    assert result.cells[0].findings[0].change == pytest.approx(0)


def test_prepare_builds_separate_weights_for_each_side(project, repository):
    project.write_adapter(WEIGHTS_PREDICT)
    project.write("weights.txt", "PER LOC")
    project.write_suite(
        'artifacts = ["weights.bin"]', top='prepare = "cp weights.txt weights.bin && echo done"'
    )
    repository.commit()
    project.write("weights.txt", "PER")
    (cell,) = json.loads(run_cli("check", "--base=HEAD", "--judge=quality", "--json").stdout)["cells"]
    assert (cell["verdict"], cell["notes"]) == ("regression", [])
    assert cell["artifacts"]["base"]["weights.bin"] != cell["artifacts"]["head"]["weights.bin"]


@pytest.mark.parametrize("system_keys", ['artifacts = ["weights.bin"]', ""], ids=["declared", "only read"])
def test_untracked_weights_are_not_comparable_unless_shared(project, repository, system_keys):
    project.write_adapter(WEIGHTS_PREDICT)
    project.write("weights.bin", "PER LOC")
    project.write_suite(system_keys)
    repository.commit()
    assert repository.check().verdict == "not comparable"
    (cell,) = repository.check(shared=["*.bin"]).cells
    assert cell.verdict == "pass"
    assert cell.notes[0].startswith("The weights were not compared: both sides read the same weights.bin.")


def test_check_uses_new_test_split_and_reports_loosened_limits(project, repository):
    project.write_suite("budget = { min_score = 90, max_ram_mb = 99 }")
    repository.commit()
    project.write("test.conll", build_conll_text(35, "Test") + "nobody\tO\n\n")
    project.write_suite("budget = { min_score = 80 }", top="check = { time_tolerance = 9 }")
    result = repository.check()
    assert result.verdict == "pass"
    assert [note.removeprefix("The change ") for note in result.notes] == [
        "alters the test split of tiny. Both sides are scored on the new one.",
        "loosens time_tolerance from 3 to 9.",
        "loosens the budget min_score of mine on tiny from 90 to 80.",
        "removes the budget max_ram_mb of mine on tiny.",
    ]


@pytest.mark.parametrize("change", ["removed", "crashes", "lacks a package", "is expected to fail"])
def test_removed_or_broken_system_is_regression(project, repository, change):
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write_suite(others=["other"])
    repository.commit()
    if change == "removed":
        project.write_suite()
    else:
        project.write_adapter(
            f"packages = ['absent']\n{PERFECT_PREDICT}"
            if "package" in change
            else "def predict(self, _): 1 / 0"
        )
        project.write_suite("expect_failure = true" if "expected" in change else "", others=["other"])
    result = repository.check()
    assert sorted(cell.verdict for cell in result.cells) == ["pass", "regression"]


def test_check_does_not_pass_without_base_result(project, repository):
    project.write_adapter("def predict(self, _): 1 / 0")
    repository.commit()
    project.write_adapter(PERFECT_PREDICT)
    project.write_adapter(PERFECT_PREDICT, "new")
    project.write_suite(others=["new"])
    assert repository.check(only=["mine"]).exit_status == 3
    assert repository.check(only=["new"]).exit_status == 2
    with pytest.raises(InputError, match="not a suite file, a directory of records or a git revision"):
        repository.check(base="--mian")


def test_check_accepts_suite_file_as_base(project, repository):
    project.write("old.toml", (project.directory / "nlpbench.toml").read_text().replace("mine.py", "old.py"))
    project.write_adapter(PERSON_ONLY_PREDICT, "old")
    assert repository.check(base="old.toml").verdict == "improvement"


def test_system_with_requirements_runs_in_separate_environment(project, repository, monkeypatch):
    """The test builds both versions as wheels, so it needs no package index."""
    for version, labels in (("1.0", "ab"), ("2.0", "a")):
        with ZipFile(project.directory / f"lib-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("lib.py", f"LABELS = {labels!r}")
            wheel.writestr(
                f"lib-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: lib\nVersion: {version}\n"
            )
            wheel.writestr(
                f"lib-{version}.dist-info/WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            )
            wheel.writestr(f"lib-{version}.dist-info/RECORD", "lib.py,,\n")
    monkeypatch.setenv("UV_OFFLINE", "1")
    isolation_assertion = "\n    assert not __import__('importlib.util').util.find_spec('numpy')"
    project.write_adapter(
        LABELS_PREDICT_TEMPLATE.format(source=f"__import__('lib').LABELS{isolation_assertion}")
    )
    project.write("requirements.txt", "./lib-1.0-py3-none-any.whl")
    project.write_suite('requirements = ["-r requirements.txt"]')
    repository.commit()
    assert project.run().records[0].dependencies.packages == {"lib": "1.0"}
    project.write("requirements.txt", "./lib-2.0-py3-none-any.whl")
    assert repository.check().verdict == "regression"
    assert project.run().records[0].dependencies.packages == {"lib": "2.0"}

    project.write(
        "pyproject.toml", '[project]\nname = "nlpbench"\n[tool.uv]\noverride-dependencies = ["lib==9"]'
    )
    project.write_suite('requirements = ["./lib-1.0-py3-none-any.whl"]')
    assert project.run().records[0].dependencies.packages == {"lib": "1.0"}

    project.write_suite('requirements = ["absent==1"]')
    with pytest.raises(InputError, match=r"systems\.mine: uv could not build"):
        project.run()
    project.write_adapter(PERFECT_PREDICT)
    project.write_suite(f"python = {json.dumps(sys.executable)}")
    assert project.measure_row().score == 100


def test_recipe_version_does_not_hide_training_change(project, repository):
    training_template = """
recipe_version = "1"
def train(self, train, dev, context): (context.model_dir / "m").write_text("%s")
def load(self, context): self.labels = (context.model_dir / "m").read_text()
""" + LABELS_PREDICT_TEMPLATE.format(source="self.labels")
    project.write_adapter(training_template % "ab")
    repository.commit()
    (original_record,) = project.run().records
    project.write_adapter(training_template % "a")
    assert repository.check().verdict == "regression"
    assert project.run().records[0].training == original_record.training


def test_base_trains_on_its_data_if_test_split_is_untracked(project, repository):
    project.write(".gitignore", "test.conll")
    project.write_adapter(
        """
def train(self, train, dev, context): (context.model_dir / "m").write_text("x" * len(next(iter(train))[1]))
def load(self, context): self.labels = (context.model_dir / "m").read_text()
"""
        + LABELS_PREDICT_TEMPLATE.format(source="self.labels")
    )
    repository.commit()
    project.write("train.conll", "Ann\tB-PER\n")
    assert repository.check().verdict == "regression"


@pytest.mark.parametrize("base", ["revision", "worktree"])
def test_child_process_of_base_runs_base_code(project, repository, monkeypatch, tmp_path_factory, base):
    project.write("src/library.py", "print('a b')")
    project.write_adapter(
        LABELS_PREDICT_TEMPLATE.format(
            source="subprocess.check_output([sys.executable, '-m', 'library']).split()"
        )
    )
    monkeypatch.setenv("PYTHONPATH", str(project.directory / "src"))
    repository.commit()
    project.write("src/library.py", "print('a')")
    worktree = tmp_path_factory.mktemp("worktree")
    repository.git("worktree", "add", "--quiet", "--detach", str(worktree))
    assert (
        repository.check(base="HEAD" if base == "revision" else worktree / "nlpbench.toml").verdict
        == "regression"
    )


def test_base_cannot_overwrite_untracked_weights(project, repository):
    project.write_adapter(
        "def load(self, context): Path('weights.bin').write_text('base')\n" + PERFECT_PREDICT
    )
    project.write_suite('artifacts = ["weights.bin"]')
    repository.commit()
    project.write_adapter(PERFECT_PREDICT)
    weights = project.write("weights.bin", "head")
    assert repository.check().verdict == "pass"
    assert weights.read_text() == "head"


def test_built_in_system_without_its_extra_is_undecided(project, repository, tmp_path_factory, monkeypatch):
    site_directory = tmp_path_factory.mktemp("site")
    (site_directory / "sitecustomize.py").write_text("import sys; sys.modules['flair'] = None")
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    project.write_suite('[systems.flair]\nadapter = "flair"\ncorpora = ["tiny"]')
    repository.commit()
    result = repository.check()
    assert (result.verdict, result.exit_status) == ("undecided", 3)
    rows = {row.system: row for row in project.run().rows}
    assert (rows["mine"].status, rows["flair"].status) == ("ok", "skipped")
    assert "uv sync --all-extras" in rows["flair"].reason


def test_package_removed_from_both_sides_is_undecided(project, repository):
    project.write_adapter(f"packages = ['absent']\n{PERFECT_PREDICT}")
    project.write("requirements.txt", "absent")
    repository.commit()
    assert repository.check().verdict == "skipped"
    project.write("requirements.txt", "")
    result = repository.check()
    assert result.verdict == "undecided"
    assert "both sides run in one environment" in result.notes[0]


def test_nondeterministic_outputs_get_confidence_interval(project, repository):
    project.write("test.conll", build_conll_text(300, "Test"))
    random_template = (
        "def predict(self, batch): return [[(0, 1, 'PER')] * (os.urandom(1)[0] < %d) for _ in batch]"
    )
    project.write_adapter(random_template % 240)
    repository.commit()
    project.write_adapter(random_template % 30)
    (finding,) = repository.check().cells[0].findings
    assert finding.verdict == "regression"
    assert finding.interval[0] < finding.change < finding.interval[1]
