"""The openly licensed built-in corpora, and users' directories that have their names."""

import json

import pytest

from nlpbench.suite.loader import Suite
from nlpbench_corpora.locate import open_corpus
from tests.corpora.archive_builder import build_zip
from tests.support import run_cli

LANGUAGES = {"poner": "cs", "wnut17": "en", "uner-sk-snk": "sk"}
USER_DIRECTORIES = {
    "columns": ({f"{split}.conll": "Ann B-PER\n" for split in ("train", "dev", "test")}, {}),
    "other-names": ({"a/my_training.txt": "<PER Ann>\n", "b/eng.testb": "Bob\tB-PER\n"}, {}),
    "archive": ({"copy.zip": build_zip({"valid.iob": "Ann\tB-PER\n", "test.iob": "Bob\tB-PER\n"})}, {}),
    "column-settings": (
        {"test.conll": "x\tŽofie\tB-PER\tB-LOC\n".encode("cp1250")},
        {"token_column": 2, "label_column": 3, "encoding": "cp1250", "language": "cs"},
    ),
    "row-settings": (
        {"test.jsonl": '{"forms": ["Ann"], "gold": [1]}\n'},
        {"source": "forms", "target": "gold", "tag_names": ["O", "B-PER"]},
    ),
    "summaries": ({"test.jsonl": '{"abstract": "A lead.", "headline": "A title"}\n'}, {}),
}


@pytest.mark.parametrize("name", LANGUAGES)
@pytest.mark.parametrize(("files", "settings"), USER_DIRECTORIES.values(), ids=USER_DIRECTORIES)
def test_open_corpus_reads_user_directory_with_built_in_name(data_directory, write, name, files, settings):
    for directory in (name, "mine"):
        for path, content in files.items():
            write(data_directory / directory / path, content)
    systems = {"crf": {"adapter": "crf", "corpora": [name]}}
    suite = Suite(
        data_directory / "suite.toml", {"corpora": {name: settings, "mine": settings}, "systems": systems}
    )
    corpus = suite.open_corpus(name)
    expected = suite.open_corpus("mine")
    assert corpus.task == expected.task
    assert {key: list(split) for key, split in corpus.splits.items()} == {
        key: list(split) for key, split in expected.splits.items()
    }
    if corpus.task == "ner":
        assert corpus.language == settings.get("language", LANGUAGES[name])
        assert "differs from the release" in corpus.describe_difference("test")
    else:
        assert (corpus.language, corpus.describe_difference("test")) == ("und", None)


def test_open_corpus_verifies_renamed_release_file(data_directory, shared, write, monkeypatch):
    write(data_directory / "wnut17/test.conll", (shared / "data/wnut17/emerging.test.annotated").read_bytes())
    monkeypatch.setenv("NLPBENCH_DATA", str(data_directory))
    assert open_corpus("wnut17").is_verified("test")


def test_listing_shows_each_corpus_once_and_credits_only_built_in_ones(data_directory, write):
    write(data_directory / "wnut17/test.conll", "Ann\tB-PER\n")
    write(data_directory / "poner/test.jsonl", '{"text": "A text.", "headline": "A title"}\n')
    listing = json.loads(run_cli("corpora", "--json").stdout)
    rows = [
        (item["name"], item["licence"], item["splits"], item["downloadable"])
        for item in listing
        if item["name"] in (*LANGUAGES, "conll2003")
    ]
    assert rows == [
        ("conll2003", "Reuters text, not open", [], False),
        ("poner", None, ["test"], False),
        ("wnut17", "CC BY 4.0", ["test"], True),
        ("uner-sk-snk", "CC BY-SA 4.0", [], True),
    ]


def test_describe_does_not_credit_suite_files_to_built_in_corpus(data_directory, write):
    path = write(data_directory / "wnut17/test.conll", "Ann\tB-PER\n")
    suite = write(
        "suite.toml",
        f"[corpora.wnut17]\ntest = '{path}'\n[systems.crf]\nadapter = 'crf'\ncorpora = ['wnut17']\n",
    )
    assert "CC BY 4.0" in run_cli("corpora", "describe", "wnut17").stdout
    assert run_cli("corpora", "describe", "wnut17", "--suite", suite).stdout.startswith("wnut17\n")


def test_open_corpus_selects_release_files_in_source_repository(data_directory, write):
    names = [
        "wnut17train.conll",
        "emerging.dev.conll",
        "emerging.test.annotated",
        "emerging.test",
        "source/a.test",
    ]
    write(data_directory / "wnut17/copy.zip", build_zip(dict.fromkeys(names, "Ann\tB-PER\n")))
    assert [split.files[0].name for split in open_corpus("wnut17").splits.values()] == names[:3]


def test_open_corpus_skips_nested_archives_if_test_split_is_unpacked(data_directory, write):
    write(data_directory / "mine/test.conll", "Ann\tB-PER\n")
    write(data_directory / "mine/extras.zip", build_zip({"docs.zip": "corrupt"}))
    assert list(open_corpus("mine").splits) == ["test"]
