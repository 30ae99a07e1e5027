"""Input over the size limits is rejected in a process whose memory and CPU limits prevent reading it."""

import gzip
import sys
import tarfile
import zipfile

import pytest

from tests.support import run_cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux resource limits")


def run_expecting_error(*arguments):
    def set_resource_limits():
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    process = run_cli(*arguments, preexec_fn=set_resource_limits)
    assert (process.returncode, process.stderr[:6]) == (2, "Error:"), process.stderr
    return process.stderr


@pytest.fixture(autouse=True)
def _limit_blas_threads(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.mark.parametrize(
    ("name", "prefix", "repeated_text", "message"),
    [
        ("a.txt", "<PER Ann>\n", "a ", "line 2: the line has more than 10,000,000 characters"),
        ("a.conll", "", "a\tO\n", "line 1: this sentence has more than 100,000 tokens"),
        ("a.csv", 'text,headline\n"', "a" * 99 + "\n", "line 2: a quoted field is malformed"),
        ("a.tmt", "", "<a>\n", "line 2001: elements are nested more than 2,000 deep"),
    ],
    ids=lambda value: value[:8],
)
def test_reader_rejects_decompression_bomb(write, data_directory, name, prefix, repeated_text, message):
    block = gzip.compress(repeated_text.encode() * (4_000_000 // len(repeated_text)))
    write(data_directory / "mine" / f"test-{name}.gz", gzip.compress(prefix.encode()) + block * 500)
    assert message in run_expecting_error("corpora", "describe", "mine")


BILLION_LAUGHS_ENTITIES = "".join(f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(10))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "<P " * 1_000_000, "more than 100 deep"),
        ("a.xml", "<doc>" + '<ne type="P">' * 100_000, "more than 100 deep"),
        (
            "a.xml",
            f'<!DOCTYPE doc [<!ENTITY e0 "ha ">{BILLION_LAUGHS_ENTITIES}]><doc>&e10;</doc>',
            "declares an entity",
        ),
        ("a.conll", "a\t" + "B-P|" * 100_000 + "O\n", "more than 100 deep"),
        ("a.jsonl", "[" * 1_000_000, "nested too deeply"),
        (
            "a.jsonl",
            f'{{"text": "a", "label": {[[0, 1, str(index)] for index in range(99_999)]}}}'.replace("'", '"'),
            "100 deep",
        ),
    ],
    ids=lambda value: value[:8],
)
def test_reader_rejects_excessive_nesting(write, name, content, message):
    path = write(name, content)
    error = run_expecting_error("score", "ner", path, path)
    assert "line 1" in error
    assert message in error


def test_describe_rejects_archive_over_size_or_file_count_limit(data_directory):
    member = tarfile.TarInfo("test.conll")
    member.size = 10**12
    zeros = gzip.compress(bytes(10_000_000))
    (data_directory / "large.tar.gz").write_bytes(gzip.compress(member.tobuf()) + zeros * 2000)
    with zipfile.ZipFile(data_directory / "many.zip", "w") as archive:
        for index in range(100_001):
            archive.writestr(str(index), "")
    for name in ("large", "many"):
        assert "unpacks to more than 50 GB or 100,000 files" in run_expecting_error(
            "corpora", "describe", name
        )
