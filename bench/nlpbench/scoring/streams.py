"""Copies pipes to temporary files, because format detection reads each input more than once."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nlpbench_corpora.errors import InputError


@contextmanager
def spool_streams(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield `paths` with each non-regular file replaced by a temporary copy.

    An InputError raised in the block names the original path instead of the copy.
    """
    streams = [path for path in paths if path.exists() and not (path.is_file() or path.is_dir())]
    if not streams:
        yield list(paths)
        return
    with TemporaryDirectory(prefix="nlpbench-") as directory:
        copies = {path: Path(directory, str(index), path.name) for index, path in enumerate(streams)}
        for path, copy in copies.items():
            try:
                copy.parent.mkdir()
                with path.open("rb") as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
            except OSError as error:
                raise InputError(f"{path}: cannot be copied to a temporary file: {error.strerror}") from None
        try:
            yield [copies.get(path, path) for path in paths]
        except InputError as error:
            message = str(error)
            for path, copy in copies.items():
                message = message.replace(str(copy), str(path))
            raise InputError(message) from None
