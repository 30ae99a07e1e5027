"""Lists the working tree's untracked files, copies them to a checkout, and detects reads of the copies."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from nlpbench.gate.baseline.git import iterate_submodules, list_files
from nlpbench.suite.loader import Relocation
from nlpbench_corpora.util.directories import get_cache_directory

MAX_COPIED_BYTES = 256_000_000
"""For all files together. The largest files become symbolic links if the total would exceed it."""
_SKIPPED_NAMES = (".git", "__pycache__")
_PACKAGE_DIRECTORY_NAMES = ("site-packages", "node_modules")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
# Older than any modification time, so that a file system mounted with `relatime` records the next read.
_UNREAD_ATIME_NS = 1_000_000_000
_BACKDATED_MTIME_NS = 946_684_800 * 10**9  # 2000-01-01, which every file system and archive format can store


@dataclass
class FileTree:
    files: dict[Path, os.stat_result] = field(default_factory=dict)
    """Regular files and symbolic links, with the result of `lstat`."""
    directories: set[Path] = field(default_factory=set)
    environments: list[Path] = field(default_factory=list)
    """Directories of third-party packages, which are not scanned."""

    def add_path(self, path: Path, excluded_directory: Path | None = None) -> None:
        """Add `path` recursively. Sockets, pipes and unreadable directories are left out."""
        if path.name in _SKIPPED_NAMES or path == excluded_directory:
            return
        with suppress(OSError):
            if path.is_dir() and _is_environment(path):
                self.environments.append(path)
            elif path.is_symlink() or path.is_file():
                self.files[path] = path.lstat()
            elif path.is_dir():
                self.directories.add(path)
                for child in path.iterdir():
                    self.add_path(child, excluded_directory)

    def find_changes(self, earlier: FileTree) -> set[Path]:
        """Return the files that were created or written since the scan `earlier`."""
        return {
            path
            for path, status in self.files.items()
            if path not in earlier.files or _get_version(status) != _get_version(earlier.files[path])
        }


def _get_version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _is_environment(directory: Path) -> bool:
    return directory.name in _PACKAGE_DIRECTORY_NAMES or any(
        (directory / marker).exists() for marker in _ENVIRONMENT_MARKERS
    )


def scan_directory(directory: Path) -> FileTree:
    tree = FileTree()
    for child in directory.iterdir():
        tree.add_path(child)
    return tree


def scan_untracked(root: Path) -> FileTree:
    """Return the untracked files of the repository `root` and of its submodules, whether ignored or not."""
    tree = FileTree()
    cache_directory = get_cache_directory()
    for path in _iterate_untracked(root):
        tree.add_path(path, cache_directory)
    return tree


def _iterate_untracked(repository: Path) -> Iterator[Path]:
    yield from (repository / name for name in list_files(repository, "--others", "--directory"))
    for name, _ in iterate_submodules(repository):
        if (repository / name / ".git").exists():
            yield from _iterate_untracked(repository / name)


def scan_formerly_ignored(relocation: Relocation) -> FileTree:
    """Return the tracked files of the working tree that only the base's `.gitignore` files exclude."""
    root = relocation.working_tree
    tree = FileTree()
    options = ("--cached", "--ignored", "--exclude-standard")
    git_directory = str(root / ".git")
    ignored_by_base = list_files(
        relocation.checkout, *options, GIT_DIR=git_directory, GIT_WORK_TREE=str(relocation.checkout)
    )
    for name in set(ignored_by_base).difference(list_files(root, *options)):
        tree.add_path(root / name)
    return tree


@contextmanager
def backdate_files(paths: Iterable[Path]) -> Iterator[None]:
    """Give `paths` an old modification time, and restore it on exit for those that were not written."""
    originals = {}
    try:
        for path in paths:
            if path.is_symlink():  # its target may be a source file
                continue
            with suppress(OSError):  # another user's file
                originals[path] = path.stat()
                os.utime(path, ns=(originals[path].st_atime_ns, _BACKDATED_MTIME_NS))
        yield
    finally:
        for path, status in originals.items():
            with suppress(OSError):
                if path.stat().st_mtime_ns == _BACKDATED_MTIME_NS:
                    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


class Mirror:
    """Copies of working-tree files in a checkout, so that the base cannot write to the originals.

    Access times show which copies were read, even by native code or by a child process.
    """

    def __init__(self, relocation: Relocation, artifacts: Collection[Path]) -> None:
        """Files below the working-tree paths `artifacts` are copied whatever their size."""
        self._relocation = relocation
        self._artifacts = artifacts
        self._remaining_bytes = MAX_COPIED_BYTES
        self.modification_times: dict[Path, int] = {}
        """Maps the working-tree path of each mirrored file to its `st_mtime_ns` before the check."""
        self._targets: dict[Path, tuple[Path, int]] = {}

    def add_files(self, tree: FileTree, paths: Iterable[Path], *, link_large_files: bool = True) -> None:
        """Mirror the `paths` of `tree` that the checkout lacks, the smallest first."""
        for path in sorted(paths, key=lambda path: tree.files[path].st_size):
            status = tree.files[path]
            target = self._get_target(path)
            is_copied = status.st_size <= self._remaining_bytes or any(
                map(path.is_relative_to, self._artifacts)
            )
            if not (is_copied or link_large_files) or not self._reserve_path(target):
                continue
            if path.is_symlink():
                target.symlink_to(self._relocation(path.parent.resolve() / path.readlink()))
            elif is_copied and os.access(path, os.R_OK):
                shutil.copy2(path, target)
                self._remaining_bytes -= status.st_size
            else:
                target.symlink_to(path)
            self.modification_times[path] = status.st_mtime_ns
            self._targets[path] = target, target.lstat().st_mtime_ns

    def remove_files(self, paths: Iterable[Path]) -> None:
        """Delete the copies of `paths`, if they have any."""
        for path in self._targets.keys() & paths:
            self._targets.pop(path)[0].unlink(missing_ok=True)
            del self.modification_times[path]

    def adopt_modified_files(self) -> set[Path]:
        """Stop treating the copies that were written to as copies, and return their working-tree paths."""
        paths = self.find_modified_files()
        for path in paths:
            del self._targets[path], self.modification_times[path]
        return paths

    def link_directories(self, directories: Iterable[Path]) -> None:
        for directory in directories:
            if self._reserve_path(target := self._get_target(directory)):
                target.symlink_to(directory, target_is_directory=True)

    def reset_access_times(self) -> None:
        for _, target, status in self._iterate_unmodified():
            if status.st_atime_ns != _UNREAD_ATIME_NS:
                with suppress(NotImplementedError):  # Windows has no `follow_symlinks=False`
                    os.utime(target, ns=(_UNREAD_ATIME_NS, status.st_mtime_ns), follow_symlinks=False)

    def find_read_files(self) -> set[Path]:
        """Return the files whose copies were read, and not written, since `reset_access_times`."""
        if os.utime not in os.supports_follow_symlinks:
            return set()
        return {
            path
            for path, target, status in self._iterate_unmodified()
            if status.st_atime_ns != _UNREAD_ATIME_NS
            # Writing to a large log through its link also sets the link's access time.
            and not (target.is_symlink() and self._is_original_modified(path))
        }

    def _is_original_modified(self, path: Path) -> bool:
        return not os.path.lexists(path) or path.lstat().st_mtime_ns != self.modification_times[path]

    def find_modified_files(self) -> set[Path]:
        """Return the files whose copies were written or deleted."""
        return self._targets.keys() - {path for path, _, _ in self._iterate_unmodified()}

    def _iterate_unmodified(self) -> Iterator[tuple[Path, Path, os.stat_result]]:
        for path, (target, modification_time) in self._targets.items():
            try:
                status = target.lstat()
            except OSError:
                continue
            if status.st_mtime_ns == modification_time:
                yield path, target, status

    def _get_target(self, path: Path) -> Path:
        return self._relocation.checkout / path.relative_to(self._relocation.working_tree)

    def _reserve_path(self, target: Path) -> bool:
        """Create the parent directories of `target`. Return False if the checkout occupies its path."""
        # A parent can be a symbolic link of the base's, which may lead out of the checkout.
        if os.path.lexists(target) or not target.parent.resolve().is_relative_to(self._relocation.checkout):
            return False
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except FileExistsError, NotADirectoryError:
            return False
        return True
