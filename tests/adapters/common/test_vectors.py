import gzip
import lzma
import struct

import numpy as np
import pytest

from nlpbench import InputError
from nlpbench_adapters.common.vectors import read_vectors
from tests.support import GENSIM_DIRECTORY, GENSIM_RESULTS

TEXT = b"2 2\nwe 1 2\nsaw 3 -4e-1\n"


def build_word2vec_binary(words):
    rows = (word + b" " + struct.pack("<2f", index, 1) + b"\n" for index, word in enumerate(words))
    return f"{len(words)} 2\n".encode() + b"".join(rows)


def build_word2vec_text(words):
    return b"".join(word + f" {index} 1\n".encode() for index, word in enumerate(words))


@pytest.mark.parametrize("limit", [3, 1000])
@pytest.mark.parametrize(
    ("suffix", "compress"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)]
)
@pytest.mark.parametrize("name", GENSIM_RESULTS["vectors"])
def test_read_vectors_matches_gensim(write, name, suffix, compress, limit):
    path = write(name + suffix, compress((GENSIM_DIRECTORY / name).read_bytes()))
    expected = GENSIM_RESULTS["vectors"][name]
    words, matrix = read_vectors(str(path), limit)
    assert words == list(expected)[:limit]
    np.testing.assert_allclose(matrix, list(expected.values())[:limit], atol=1e-7)
    assert (matrix.dtype, matrix.flags.writeable) == (np.float32, True)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + TEXT,
        b"\xef\xbb\xbf" + TEXT[4:],
        TEXT.replace(b"\n", b"\r\n"),
        TEXT.replace(b"\n", b" \n"),
        TEXT.replace(b"\n", b"\n\n"),
        TEXT.replace(b" ", b"\t"),
        TEXT.replace(b" ", b"  "),
        TEXT.rstrip(),
    ],
    ids=[
        "bom",
        "bom-without-header",
        "crlf",
        "trailing-spaces",
        "blank-lines",
        "tabs",
        "two-spaces",
        "no-final-newline",
    ],
)
def test_read_vectors_ignores_whitespace_and_byte_order_mark(write, content):
    words, matrix = read_vectors(str(write("vectors.txt", content)), 10)
    assert words == ["we", "saw"]
    np.testing.assert_allclose(matrix, [[1, 2], [3, -0.4]])


@pytest.mark.parametrize(
    ("name", "build"), [("a.bin", build_word2vec_binary), ("a.txt", build_word2vec_text)]
)
def test_truncated_utf8_word_does_not_shadow_its_prefix(write, name, build):
    content = build(["kůň".encode()[:-1], "ků".encode(), b"#", "ků".encode(), "\x85".encode()])
    words, matrix = read_vectors(str(write(name, content)), 10)
    assert words == ["ků\ufffd", "ků", "#", "\x85"]
    assert matrix[:, 0].tolist() == [0, 1, 2, 4]


def test_word_may_be_empty_or_contain_whitespace(write):
    words = [b"we", b"", b"\x0c", b"a\tb"]
    assert read_vectors(str(write("a.txt", build_word2vec_text(words))), 10)[0] == ["we", "", "\x0c", "a\tb"]


def test_read_vectors_spans_several_chunks(write):
    expected = [f"word{index}" for index in range(10_000)]
    words, matrix = read_vectors(str(write("a.txt", build_word2vec_text([*map(str.encode, expected)]))), 9000)
    assert (words, matrix[:, 0].tolist()) == (expected[:9000], list(range(9000)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.vec", b"", "has no word vectors"),
        ("a.vec", TEXT.replace(b"3 -4e-1", b"3"), "line 3: expected a word and 2 numbers"),
        ("a.vec", b"2 2\nwe 1 2 3\nsaw 4\n", "line 2: expected a word and 2 numbers"),
        ("a.vec", TEXT.replace(b"-4e-1", b"0,4"), "line 3: expected a word and 2 numbers"),
        ("a.vec", b"we\nsaw\n", "line 1: expected a word and its numbers"),
        ("a.vec", TEXT.replace(b"-4e-1", b"nan"), "vector of 'saw' has a NaN"),
        ("a.vec", b"3" + TEXT[1:], "declares 3 words, but the file has 2"),
        ("a.vec", b"1" + TEXT[1:], "declares 1 words, but the file has 2"),
        ("a.vec", "kůže 1 2\n".encode("cp1250"), "line 1: the word .* is not UTF-8"),
        ("a.vec.gz", gzip.compress(TEXT)[:-12], "cannot be read"),
        ("a.bin", build_word2vec_binary([b"we", b"saw"])[:-3], "truncated"),
        ("a.bin", (GENSIM_DIRECTORY / "fasttext.bin").read_bytes()[:400], "truncated"),
        ("a.vec", build_word2vec_binary([b"we", b"saw"]), "not text"),
        ("a.bin", b"PK\x03\x04", "neither word2vec's header nor fastText's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_vectors_rejects_invalid_file(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_vectors(str(write(name, content)), 10)
