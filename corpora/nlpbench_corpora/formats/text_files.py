"""Opens plain or compressed text files and reads their lines, with user-facing errors."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from nlpbench_corpora.errors import InputError, create_line_error
from nlpbench_corpora.limits import MAX_LINE_CHARACTERS

_DECOMPRESSORS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


def get_uncompressed_name(path: Path) -> str:
    """Return the file name of `path` in lower case, without a compression suffix."""
    return (path.stem if path.suffix.lower() in _DECOMPRESSORS else path.name).lower()


def get_format_suffix(path: Path) -> str:
    return Path(get_uncompressed_name(path)).suffix


@contextmanager
def open_file(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Open `path`, decompressing by its suffix. An I/O error in the block becomes an InputError."""
    try:
        with _DECOMPRESSORS.get(path.suffix.lower(), open)(path, mode, **options) as file:
            yield file
    except UnicodeDecodeError:
        raise  # only the caller knows the line number
    except (OSError, EOFError, LookupError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def read_numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the text of each line, without its line terminator.

    Unlike in `str.splitlines`, Unicode separators such as U+2028 do not end a line.
    """
    number = 0
    try:
        with open_file(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS and line[-1] != "\n":
                    problem = (
                        f"the line has more than {MAX_LINE_CHARACTERS:,} characters. "
                        "Write one document per line."
                    )
                    raise create_line_error(path, number, problem)
                # Files joined with `cat` have byte-order marks in the middle too.
                yield number, line.removeprefix("\ufeff").removesuffix("\n")
    except UnicodeDecodeError as error:
        line_number = number + 1 + error.object[: error.start].count(b"\n")
        problem = f"this is not {encoding} text. Save the file as UTF-8, or specify its encoding."
        raise create_line_error(path, line_number, problem) from None
