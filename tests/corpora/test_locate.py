"""How `open_corpus` finds the files of built-in and user-defined corpora."""

import shutil
import tarfile
import zipfile

import pytest

from nlpbench_corpora.errors import CorpusMissingError, InputError
from nlpbench_corpora.locate import open_corpus


@pytest.fixture
def release_archive(write, tmp_path):
    """A zip archive with the directory layout of CNEC."""
    for split in ("train", "dtest", "etest"):
        write(f"release/cnec/data/plain/named_ent_{split}.txt", f"<pf Ann> {split}\n")
        write(f"release/cnec/data/html/named_ent_{split}.html", "<html>")
    (tmp_path / "site").mkdir()
    return shutil.make_archive(tmp_path / "site/cnec", "zip", tmp_path / "release")


def test_open_corpus_gives_manual_instructions_without_download_source(data_directory):
    with pytest.raises(CorpusMissingError, match=r"clips\.uantwerpen\.be.*eng\.testb") as error_info:
        open_corpus("conll2003")
    assert str(data_directory / "conll2003") in str(error_info.value)


@pytest.mark.parametrize("relative_path", ["cnec1.1.zip", "cnec1.1/any name.zip"])
def test_open_corpus_reads_archive_and_reports_difference_from_release(
    release_archive, data_directory, relative_path
):
    (data_directory / relative_path).parent.mkdir(exist_ok=True)
    shutil.copy(release_archive, data_directory / relative_path)
    corpus = open_corpus("cnec1.1")
    assert list(corpus.splits) == ["train", "dev", "test"]
    assert "1 documents, not about 587" in corpus.describe_difference("test")


@pytest.mark.parametrize("archive_format", ["zip", "tar"])
def test_open_corpus_prevents_archive_path_traversal(data_directory, write, archive_format):
    outside_path = data_directory / "escaped.txt"
    name = "../" * 30 + str(outside_path).lstrip("/")
    if archive_format == "zip":
        with zipfile.ZipFile(data_directory / "mine.zip", "w") as archive:
            archive.writestr(name, "x")
    else:
        with tarfile.open(data_directory / "mine.tar", "w") as archive:
            archive.add(write("x", "x"), name)
    with pytest.raises(InputError):
        open_corpus("mine")
    assert not outside_path.exists()


def test_open_corpus_reads_user_directory_and_note(data_directory):
    (data_directory / "mine").mkdir()
    for name in ("my_train.conll", "valid.conll", "test.conll"):
        (data_directory / "mine" / name).write_text("Ann\tB-PER\n")
    (data_directory / "mine/NOTE.txt").write_text("Half of\nthe real thing.\n")
    corpus = open_corpus("mine")
    assert (corpus.task, list(corpus.splits), corpus.note) == (
        "ner",
        ["train", "dev", "test"],
        "Half of the real thing.",
    )
    (data_directory / "mine/test.old.conll").write_text("Bob\tB-PER\n")
    with pytest.raises(InputError, match="could be the test split"):
        open_corpus("mine")


def test_open_corpus_suggests_closest_name():
    with pytest.raises(CorpusMissingError, match="Did you mean 'conll2003'"):
        open_corpus("conll03")
