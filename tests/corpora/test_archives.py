"""Nested archives, and the archive that DUC and Gigaword share."""

import gzip
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from nlpbench_corpora import archives
from nlpbench_corpora.errors import CorpusMissingError, InputError
from nlpbench_corpora.locate import list_user_corpora, open_corpus
from tests.corpora.archive_builder import CNEC_FILES, build_zip

SENTENCE = "Ann\tB-PER\n"
EXPECTED_ARTICLES = {
    "duc2003": {"test": ("DUC2003 input", [f"DUC2003 reference {index}" for index in range(4)])},
    "duc2004": {"test": ("DUC2004 input", [f"DUC2004 reference {index}" for index in range(4)])},
    "gigaword": {
        "train": ("train article", ["train title"]),
        "dev": ("valid article", ["valid title"]),
        "test": ("Giga input", ["Giga reference 0"]),
    },
}


def read_test_tokens(name):
    return [sentence.input for sentence in open_corpus(name).splits["test"]]


def test_open_corpus_reads_nested_zip(data_directory, write):
    write(
        data_directory / "cnec2.0/all.zip",
        build_zip({"cnec.zip": build_zip(CNEC_FILES), "README": "Read me"}),
    )
    assert read_test_tokens("cnec2.0") == [["Ann", "etest"]]


def test_open_corpus_unpacks_archive_named_after_split(data_directory, write):
    write(data_directory / "mine.zip", build_zip({"test.zip": build_zip({"test.conll": SENTENCE})}))
    assert read_test_tokens("mine") == [["Ann"]]


def test_open_corpus_skips_nested_archive_if_outer_has_test_split(data_directory, write):
    write(data_directory / "mine.zip", build_zip({"test.conll": SENTENCE, "backup.zip": "damaged"}))
    assert read_test_tokens("mine") == [["Ann"]]


def test_open_corpus_reports_corrupt_nested_archive_with_outer_path(data_directory, write):
    write(data_directory / "mine.zip", build_zip({"inner/corpus.zip": "damaged"}))
    with pytest.raises(InputError, match=r"mine\.zip/inner/corpus\.zip: cannot be unpacked"):
        open_corpus("mine")


def test_open_corpus_limits_archive_nesting_depth(data_directory, write):
    archive = build_zip({"b.zip": build_zip({"c.zip": build_zip({"test.conll": SENTENCE})})})
    write(data_directory / "shallow.zip", archive)
    write(data_directory / "deep.zip", build_zip({"a.zip": archive}))
    assert read_test_tokens("shallow") == [["Ann"]]
    with pytest.raises(InputError, match="nested more than 3 deep"):
        open_corpus("deep")


@pytest.mark.parametrize("limit_name", ["MAX_ARCHIVED_FILES", "MAX_UNPACKED_BYTES"])
def test_open_corpus_limits_total_size_of_nested_archives(data_directory, write, monkeypatch, limit_name):
    members = {f"{split}.zip": build_zip({f"{split}.conll": SENTENCE * 100}) for split in ("train", "test")}
    write(data_directory / "mine.zip", build_zip(members))
    byte_count = sum(map(len, members.values())) + 200 * len(SENTENCE)
    total = 4 if limit_name == "MAX_ARCHIVED_FILES" else byte_count
    monkeypatch.setattr(archives, limit_name, total - 1)
    for _ in range(2):  # the second attempt finds two of the three archives in the cache
        with pytest.raises(InputError, match=r"mine\.zip: unpacks to more than"):
            open_corpus("mine")
    monkeypatch.setattr(archives, limit_name, total)
    assert list(open_corpus("mine").splits) == ["train", "test"]


def test_open_corpus_supports_concurrent_unpacking(data_directory, write, monkeypatch):
    write(data_directory / "mine.zip", build_zip({"test.conll": SENTENCE}))
    barrier = Barrier(2, timeout=60)
    extract_members = archives._extract_members

    def extract_and_wait(*arguments):
        extract_members(*arguments)
        barrier.wait()

    monkeypatch.setattr(archives, "_extract_members", extract_and_wait)
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(read_test_tokens, ["mine", "mine"])) == [[["Ann"]], [["Ann"]]]


@pytest.fixture
def sumdata(write, tmp_path):
    for directory, reference_count in [("DUC2003", 4), ("DUC2004", 4), ("Giga", 1)]:
        write(f"release/sumdata/{directory}/input.txt", f"{directory} input\n")
        for index in range(reference_count):
            write(f"release/sumdata/{directory}/task1_ref{index}.txt", f"{directory} reference {index}\n")
    for field in ("article", "title"):
        write(f"release/sumdata/train/train.{field}.txt.gz", gzip.compress(f"train {field}\n".encode()))
        write(f"release/sumdata/train/valid.{field}.filter.txt", f"valid {field}\n")
    return tmp_path / "release/sumdata"


def install_sumdata(sumdata, path):
    if path.name.endswith(".tar.gz"):
        shutil.make_archive(str(path).removesuffix(".tar.gz"), "gztar", sumdata.parent)
    else:
        shutil.copytree(sumdata, path)


def read_articles(name):
    splits = open_corpus(name).splits
    return {key: (article.input, list(article.gold)) for key, split in splits.items() for article in split}


@pytest.mark.parametrize(
    "location", ["sumdata", "sumdata/sumdata", "sumdata.tar.gz", "sumdata/summary.tar.gz"]
)
def test_open_corpus_reads_three_corpora_from_one_sumdata_copy(sumdata, data_directory, location):
    install_sumdata(sumdata, data_directory / location)
    assert {name: read_articles(name) for name in EXPECTED_ARTICLES} == EXPECTED_ARTICLES
    assert list_user_corpora() == []


@pytest.mark.parametrize("location", ["{}", "{}/sumdata", "{}.tar.gz", "{}/summary.tar.gz"])
@pytest.mark.parametrize("name", EXPECTED_ARTICLES)
def test_open_corpus_selects_files_from_sumdata_in_corpus_directory(sumdata, data_directory, name, location):
    install_sumdata(sumdata, data_directory / location.format(name))
    assert read_articles(name) == EXPECTED_ARTICLES[name]


@pytest.mark.parametrize("location", ["sumdata", "duc2004"])
def test_open_corpus_does_not_substitute_another_sumdata_corpus(sumdata, data_directory, location):
    shutil.rmtree(sumdata / "DUC2004")
    shutil.rmtree(sumdata / "Giga")
    install_sumdata(sumdata, data_directory / location)
    with pytest.raises(CorpusMissingError, match="put the sumdata archive into"):
        open_corpus("duc2004")


def test_open_corpus_prefers_corpus_directory_to_sumdata(sumdata, data_directory, write):
    install_sumdata(sumdata, data_directory / "sumdata")
    write(data_directory / "gigaword/input.txt", "my input\n")
    write(data_directory / "gigaword/task1_ref0.txt", "my reference\n")
    assert read_articles("gigaword") == {"test": ("my input", ["my reference"])}


def test_open_corpus_distinguishes_user_corpus_named_sumdata_from_duc(data_directory, write):
    write(data_directory / "sumdata/input.txt", "my input\n")
    write(data_directory / "sumdata/task1_ref0.txt", "my reference\n")
    assert list_user_corpora() == ["sumdata"]
    with pytest.raises(CorpusMissingError):
        open_corpus("duc2004")
