"""The built-in suites: planned in full, or reduced to a few training steps on a tiny corpus."""

import gzip
import tomllib
from pathlib import Path

import pytest

import nlpbench
from nlpbench.records.store import read_records
from nlpbench.runner.plan import Plan, PlanOptions
from nlpbench.suite.loader import BUILT_IN_SUITE_DIRECTORY, Suite

pytest.importorskip("spacy")

PUBLISHED_DIRECTORY = Path(__file__).parents[3] / "results/leaderboard"
IS_FORWARD_BY_FLAIR_FILE = {
    "lm-cs-opus-large-forward-v0.1.pt": True,
    "lm-cs-opus-large-backward-v0.1.pt": False,
}


@pytest.fixture
def thesis_downloads(flair, project, monkeypatch):
    """Stub embedding files with the formats and names of the real downloads."""
    from flair.data import Dictionary
    from flair.models import LanguageModel

    for language in ("cs", "en"):
        Path(f"cc.{language}.300.vec.gz").write_bytes(gzip.compress(b"2 3\nv 1 0 1\na 0 1 0\n"))
    monkeypatch.setenv("FLAIR_CACHE_ROOT", str(project.directory))
    Path("embeddings").mkdir()
    characters = Dictionary()
    characters.add_item("a")
    for name, is_forward in IS_FORWARD_BY_FLAIR_FILE.items():
        LanguageModel(characters, is_forward, hidden_size=4, nlayers=1).save(Path("embeddings", name))


@pytest.mark.parametrize("path", sorted(BUILT_IN_SUITE_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_plan_accepts_every_system_of_built_in_suite(thesis_downloads, path):
    suite = Suite(path.stem)
    assert {spec.system.name for spec in Plan(suite, PlanOptions(runs=1, devices=["cpu"])).specs} == set(
        suite.config.systems
    )


def test_thesis_suite_trains_and_times_whole_dev_split(project, thesis_downloads):
    table = tomllib.loads((BUILT_IN_SUITE_DIRECTORY / "thesis.toml").read_text(encoding="utf-8"))
    systems = {name: table["systems"][name] for name in ("spacy", "flair")}
    for system in systems.values():
        system["corpora"] = ["tiny"]
        system["options"]["steps"] = 2
    table["systems"] = systems
    table["corpora"] = {"tiny": {split: f"{split}.conll" for split in ("train", "dev", "test")}}
    rows = {
        row.system: row for row in nlpbench.run(Suite("reduced.toml", table), runs=1, progress=False).rows
    }
    assert {(row.status, row.timed_split, row.timed_documents) for row in rows.values()} == {
        ("ok", "dev", 40)
    }
    assert rows["spacy"].embeddings == "cc.cs.300.vec.gz (static)"
    assert rows["flair"].embeddings == "cc.cs.300.vec.gz (static) + cs-forward + cs-backward (frozen)"


def test_published_records_match_leaderboard_suite():
    config = Suite("leaderboard").config
    records = read_records(PUBLISHED_DIRECTORY)
    assert records
    for record in records:
        system = config.systems[record.system.name]
        assert (record.system.adapter, record.system.options) == (system.adapter, system.options)
        assert record.corpus.name in system.corpora
        assert (record.settings.runs, record.settings.timed_documents) == (10, config.timed_documents)
