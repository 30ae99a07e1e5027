"""Lists the files of a corpus, in a directory or in archives."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from nlpbench_corpora.errors import InputError
from nlpbench_corpora.limits import MAX_ARCHIVE_DEPTH, MAX_ARCHIVED_FILES, MAX_UNPACKED_BYTES
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.file_cache import get_file_state
from nlpbench_corpora.util.hashing import compute_digest

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
# zipfile raises RuntimeError for a password or an unknown compression method.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    EOFError,
    RuntimeError,
    lzma.LZMAError,
    zlib.error,
)


@dataclass
class _UnpackedSize:
    """The running totals of the files unpacked from a top-level archive and its nested archives."""

    top_level_archive: Path
    byte_count: int = 0
    file_count: int = 0

    def validate_members(self, sizes: Iterable[int]) -> None:
        """Raise InputError if adding members with `sizes` would exceed a limit.

        Stops at the first member over the limit, since listing a compressed tar file decompresses it.
        """
        for file_count, byte_count in enumerate(accumulate(sizes, initial=self.byte_count), self.file_count):
            if byte_count > MAX_UNPACKED_BYTES or file_count > MAX_ARCHIVED_FILES:
                raise InputError(
                    f"{self.top_level_archive}: unpacks to more than {MAX_UNPACKED_BYTES / 1e9:.0f} GB or "
                    f"{MAX_ARCHIVED_FILES:,} files. Unpack the corpus files manually."
                )

    def add_directory(self, directory: Path) -> None:
        for path in directory.rglob("*"):
            self.file_count += 1
            self.byte_count += path.stat().st_size if path.is_file() else 0


@dataclass(frozen=True)
class _Archive:
    path: Path
    location: str
    """For error messages: the path of the top-level archive, followed by the names of nested ones."""
    unpacked_size: _UnpackedSize


def list_files(directory: Path) -> list[Path]:
    """Return all files under `directory` except hidden ones, such as the `._name` files of macOS."""
    return [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]


def iterate_archive_levels(directory: Path) -> Iterator[list[Path]]:
    """Yield the files of the archives in `directory` or beside it under its name, then of nested archives.

    Each list is one nesting level, which is unpacked only when it is requested.
    """
    candidates = [directory.with_name(directory.name + suffix) for suffix in _SUFFIXES]
    candidates += sorted(directory.glob("*"))
    archives = [_Archive(path, str(path), _UnpackedSize(path)) for path in candidates if _is_archive(path)]
    depth = 0
    while archives:
        depth += 1
        if depth > MAX_ARCHIVE_DEPTH:
            raise InputError(
                f"{archives[0].location}: archives are nested more than {MAX_ARCHIVE_DEPTH} deep. "
                "Unpack the corpus files manually."
            )
        level_paths = []
        nested_archives = []
        for archive in archives:
            unpacked_directory = _unpack_archive(archive)
            archive.unpacked_size.add_directory(unpacked_directory)
            paths = list_files(unpacked_directory)
            level_paths += paths
            nested_archives += [
                _Archive(
                    path, f"{archive.location}/{path.relative_to(unpacked_directory)}", archive.unpacked_size
                )
                for path in paths
                if _is_archive(path)
            ]
        yield level_paths
        archives = nested_archives


def is_archive_name(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def _is_archive(path: Path) -> bool:
    return is_archive_name(path) and path.is_file()


def _unpack_archive(archive: _Archive) -> Path:
    # Unpack into the cache directory, since data directories are often read-only.
    target_directory = get_cache_directory() / "unpacked" / compute_digest(get_file_state(archive.path))
    if target_directory.exists():
        return target_directory
    target_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target_directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "files")
        staging_directory.mkdir()
        try:
            _extract_members(archive, staging_directory)
        except _CORRUPTION_ERRORS as error:
            raise InputError(
                f"{archive.location}: cannot be unpacked ({error}). Download it again."
            ) from None
        try:
            staging_directory.rename(target_directory)
        except OSError:
            if not target_directory.exists():  # otherwise a concurrent process has unpacked the same archive
                raise
    return target_directory


def _extract_members(archive: _Archive, directory: Path) -> None:
    if archive.path.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive.path) as zip_file:
            archive.unpacked_size.validate_members(member.file_size for member in zip_file.infolist())
            zip_file.extractall(directory)
    else:
        with tarfile.open(archive.path) as tar_file:
            archive.unpacked_size.validate_members(member.size for member in tar_file)
            tar_file.extractall(directory, filter="data")
