"""Reads static word vectors: fastText, word2vec and GloVe files."""

import codecs
import struct
from collections.abc import Iterator
from contextlib import suppress
from io import SEEK_CUR
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from nlpbench_corpora.errors import InputError, create_line_error
from nlpbench_corpora.formats.text_files import get_uncompressed_name, open_file

Matrix = NDArray[np.float32]

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_TEXT_CHUNK_ROWS = 4096
_READ_CHUNK_BYTES = 1 << 24


def read_vectors(file: str, limit: int) -> tuple[list[str], Matrix]:
    """Return the words of the first `limit` rows, which are the most frequent, and their vectors.

    A word that occurs twice keeps its first vector.
    """
    path = Path(file)
    read_file = _read_binary if get_uncompressed_name(path).endswith(".bin") else _read_text
    words, matrix = read_file(path, limit)
    if not matrix.size:
        raise InputError(f"{path}: the file has no word vectors.")
    if len(invalid_rows := np.flatnonzero(~np.isfinite(matrix.sum(axis=1)))):
        raise InputError(f"{path}: the vector of {words[invalid_rows[0]]!r} has a NaN or infinite value.")
    first_rows: dict[str, int] = {}
    for row, word in enumerate(words):
        first_rows.setdefault(word, row)
    return list(first_rows), matrix if len(first_rows) == len(words) else matrix[list(first_rows.values())]


def _decode_word(word: bytes, location: str) -> str:
    """word2vec truncates long words at a byte offset, so an incomplete last character becomes U+FFFD."""
    try:
        text, byte_count = codecs.utf_8_decode(word, "strict", False)
    except UnicodeDecodeError:
        raise InputError(f"{location}: the word {word!r} is not UTF-8. Convert the file to UTF-8.") from None
    return text if byte_count == len(word) else f"{text}\ufffd"


def _parse_header(line: bytes) -> tuple[int, int] | None:
    """Return the word count and the dimension, or None if `line` is not a word2vec header."""
    fields = line.split()
    return (int(fields[0]), int(fields[1])) if len(fields) == 2 and all(map(bytes.isdigit, fields)) else None


def _read_text(path: Path, limit: int) -> tuple[list[str], Matrix]:
    with open_file(path, "rb") as stream:
        all_lines = chain([stream.readline().removeprefix(codecs.BOM_UTF8)], stream)
        lines = ((number, line) for number, line in enumerate(all_lines, 1) if line and not line.isspace())
        if not (first_line := next(lines, None)):
            return [], np.empty(0, np.float32)
        if header := _parse_header(first_line[1]):
            dimension = header[1]
            rows = islice(lines, min(limit, header[0]))
        else:  # GloVe
            dimension = len(_split_row(first_line[1])[1].split())
            rows = islice(chain([first_line], lines), limit)
        words: list[str] = []
        values = bytearray()  # concatenating arrays would double the peak memory
        while chunk := list(islice(rows, _TEXT_CHUNK_ROWS)):
            values += _parse_rows(path, chunk, dimension).tobytes()
            words += [_decode_word(_split_row(line)[0], f"{path}, line {number}") for number, line in chunk]
        if header and len(words) < limit and (count := len(words) + sum(1 for _ in lines)) != header[0]:
            raise InputError(f"{path}: the header declares {header[0]} words, but the file has {count}.")
    return words, np.frombuffer(values, np.float32).reshape(len(words), dimension)


def _split_row(line: bytes) -> tuple[bytes, bytes]:
    """Return the word, which may be empty or contain whitespace other than the separator, and its numbers."""
    line = line.rstrip()
    word, _, numbers = line.partition(b" " if b" " in line else b"\t")
    return word, numbers


def _parse_rows(path: Path, lines: list[tuple[int, bytes]], dimension: int) -> Matrix:
    fields = [_split_row(line)[1] for _, line in lines]
    with suppress(ValueError):
        if all(fields):
            return np.loadtxt(fields, np.float32, comments=None, ndmin=2).reshape(len(lines), dimension)
    if len(lines) > 1:  # parse row by row, to name the invalid line
        return np.concatenate([_parse_rows(path, [line], dimension) for line in lines])
    ((number, line),) = lines
    expected = f"{dimension} numbers" if dimension else "its numbers"
    excerpt = line[:60].decode(errors="replace").rstrip()
    if b"\0" in line:
        raise InputError(
            f"{path}: the file is not text. Extract it if it is an archive, or give it the suffix .bin "
            "if it has binary vectors."
        )
    raise create_line_error(
        path, number, f"expected a word and {expected}, separated by spaces, but found {excerpt!r}."
    )


def _read_binary(path: Path, limit: int) -> tuple[list[str], Matrix]:
    with open_file(path, "rb") as stream:
        is_fasttext = stream.read(4) == _FASTTEXT_MAGIC
        stream.seek(0)
        read_stream = _read_fasttext if is_fasttext else _read_word2vec
        words, matrix = read_stream(stream, limit)
    return [_decode_word(word, f"{path}, word {number}") for number, word in enumerate(words, 1)], matrix


def _read_word(stream: IO[bytes], terminator: bytes) -> bytes:
    word = bytearray()
    while (byte := stream.read(1)) != terminator:
        if not byte:
            raise EOFError("the file is truncated")
        word += byte
    return bytes(word)


def _read_bytes(stream: IO[bytes], size: int) -> bytearray:
    """Read in chunks, so that a corrupt `size` fails at the end of the file and not in the allocator."""
    content = bytearray()
    while len(content) < size:
        if not (chunk := stream.read(min(size - len(content), _READ_CHUNK_BYTES))):
            raise EOFError("the file is truncated")
        content += chunk
    return content


def _read_word2vec(stream: IO[bytes], limit: int) -> tuple[list[bytes], Matrix]:
    if not (header := _parse_header(stream.readline(100))):
        raise OSError("it starts with neither word2vec's header nor fastText's magic number")
    word_count, dimension = header
    words = []
    values = bytearray()
    for _ in range(min(limit, word_count)):
        words.append(_read_word(stream, b" ").lstrip(b"\n"))
        values += _read_bytes(stream, 4 * dimension)
    return words, np.frombuffer(values, "<f4").reshape(len(words), dimension)


def _read_struct(stream: IO[bytes], layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _read_bytes(stream, struct.calcsize(layout)))


def _read_fasttext(stream: IO[bytes], limit: int) -> tuple[list[bytes], Matrix]:
    """A word's vector is the mean of its row and the rows of its character n-grams."""
    dimension, bucket_count, min_length, max_length = _read_struct(stream, "<8x i 28x 3i 12x")
    word_count, label_count, pruned_count = _read_struct(stream, "<4x 2i 8x q")
    if label_count or pruned_count >= 0:
        raise OSError("it is a supervised or quantized fastText model. Use its .vec file")
    words = []
    for _ in range(word_count):
        words.append(_read_word(stream, b"\0"))
        stream.read(9)  # frequency and entry type
    del words[limit:]
    (row_count,) = _read_struct(stream, "<x q 8x")

    def read_rows(count: int) -> Matrix:
        return np.frombuffer(_read_bytes(stream, 4 * count * dimension), "<f4").reshape(count, dimension)

    matrix = read_rows(len(words))
    if bucket_count and max_length:
        stream.seek(4 * (word_count - len(words)) * dimension, SEEK_CUR)
        buckets = read_rows(row_count - word_count)
        for vector, word in zip(matrix, words, strict=True):
            indices = [value % bucket_count for value in _hash_ngrams(word, min_length, max_length)]
            vector += buckets[indices].sum(axis=0)
            vector /= len(indices) + 1
    return words, matrix


def _hash_ngrams(word: bytes, min_length: int, max_length: int) -> Iterator[int]:
    """Yield fastText's hash, 32-bit FNV-1a over signed bytes, of each character n-gram of `<word>`."""
    characters: list[list[int]] = []
    for byte in memoryview(b"<" + word + b">").cast("b"):
        if byte & 0xC0 != 0x80:  # not a UTF-8 continuation byte
            characters.append([])
        characters[-1].append(byte)
    for start in range(len(characters)):
        value = 2166136261
        for length, character in enumerate(characters[start : start + max_length], 1):
            for byte in character:
                value = (value ^ byte) * 16777619 & 0xFFFFFFFF
            if length >= min_length and (length > 1 or 0 < start < len(characters) - 1):
                yield value
