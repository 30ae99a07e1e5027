"""Writes files atomically, so that neither a concurrent reader nor a crash exposes partial content."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Set `path` as the filename of an OSError, because that of a failed write has none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_atomically(path: Path, text: str) -> None:
    """Write `text` to a temporary file, then rename it to `path`. Create missing parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with add_path_to_errors(path):
            with temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files that a process killed in `write_atomically` left in `directory`.

    No other process may be writing to `directory`.
    """
    for temporary_path in directory.glob(f".{'[0-9a-f]' * 32}.tmp"):
        temporary_path.unlink()
