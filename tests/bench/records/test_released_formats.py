"""Records and model archives of released versions must load in this version."""

import csv
import lzma
import shutil

import pytest

from nlpbench_corpora.util.directories import get_cache_directory
from tests.support import run_cli

FORMAT_1_SCORES = {
    "crf": 80.52,
    "spacy": 42.57,
    "flair": 50.98,
    "stanza": 41.92,
    "forest": 26.18,
    "transformer": 30.64,
}


@pytest.fixture
def format_1_directory(shared, tmp_path):
    directory = tmp_path / "format-1"
    shutil.copytree(shared / "released/format-1", directory, copy_function=shutil.copyfile)
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o700)
    return directory


def run_command(directory, *arguments):
    result = run_cli(*arguments, cwd=directory)
    assert result.returncode == 0, result.stdout + result.stderr


def read_scores(directory):
    with (directory / "leaderboard.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["system"]: float(row["score"]) for row in csv.DictReader(file)}


def test_format_1_records_report_their_scores(format_1_directory):
    run_command(format_1_directory, "report", "results")
    assert read_scores(format_1_directory / "results") == pytest.approx(FORMAT_1_SCORES, abs=0.005)


def test_format_1_models_import_and_score_without_training(format_1_directory):
    def read_manifests():
        return {path: path.read_bytes() for path in get_cache_directory().glob("models/*/manifest.json")}

    archive = lzma.decompress((format_1_directory / "models.tar.xz").read_bytes())
    (format_1_directory / "models.tar").write_bytes(archive)
    run_command(format_1_directory, "models", "import", "models.tar", "suite.toml")
    imported_manifests = read_manifests()
    assert len(imported_manifests) == len(FORMAT_1_SCORES)
    run_command(format_1_directory, "run", "suite.toml", "--out", "new")
    assert read_manifests() == imported_manifests
    assert read_scores(format_1_directory / "new") == pytest.approx(FORMAT_1_SCORES, abs=0.005)
