"""Prepares both sides of a check, and finds the unversioned files that they read."""

import filecmp
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from nlpbench.console.progress import ProgressReporter
from nlpbench.gate.baseline.checkout import Checkout
from nlpbench.gate.baseline.git import has_changes, list_files
from nlpbench.gate.baseline.untracked_files import (
    FileTree,
    Mirror,
    backdate_files,
    scan_directory,
    scan_formerly_ignored,
    scan_untracked,
)
from nlpbench.gate.baseline.write_attribution import TimeIntervals
from nlpbench.runner.prepare_hook import run_prepare_command
from nlpbench.suite.loader import Suite
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.directories import get_cache_directory

FileReads = Mapping[Path, int | None]
"""Maps a path to the `st_mtime_ns` that its file had when it was first read, or None if that is unknown."""


@dataclass(frozen=True, kw_only=True)
class _PrepareResult:
    """One run of the base's `prepare`. The paths are translated to the working tree."""

    outputs: set[Path]
    existing_files: set[Path]
    created_directories: set[Path]
    error: InputError | None


class Workspace:
    """The working tree, and the directory that a base suite runs in."""

    def __init__(
        self, base: Suite, head: Suite, shared: Sequence[str], *, checkout: Checkout | None = None
    ) -> None:
        """`shared` is `[check] shared`. `checkout` is None unless the base is a git revision."""
        self.base = base
        self.head = head
        self._checkout = checkout
        self.shared = list(shared)
        self._shared_patterns = [
            _normalize_path(head.directory / Path(entry).expanduser()) for entry in self.shared
        ]
        self.mirror = self._create_mirror(checkout) if checkout else None
        self._untracked: dict[Path, int] = {}
        """Maps each untracked file to its `st_mtime_ns` after `prepare`."""
        self._prepare_outputs: set[Path] = set()
        self._prepare_inputs: set[Path] = set()
        self._head_prepare_intervals = TimeIntervals()
        self.stale_outputs: set[Path] = set()
        """Outputs of the base's `prepare` that the changed working tree has but did not rebuild."""

    def prepare_sides(self, reporter: ProgressReporter) -> None:
        """Run both `prepare` commands, and give a checkout the untracked files that its own did not build."""
        # The base goes first, so that a directory which both write to ends as the working tree has it.
        if not (self._checkout and self.mirror):
            is_same_directory = self.base.directory == self.head.directory
            if not is_same_directory or self.base.config.prepare != self.head.config.prepare:
                run_prepare_command(self.base, reporter)
                self._prepare_head(reporter)
            else:
                run_prepare_command(self.head, reporter)
            return
        relocation = self._checkout.relocation
        untracked = scan_untracked(relocation.working_tree)
        base_outputs = self._prepare_base(untracked, reporter) if self.base.config.prepare else set()
        head_outputs: set[Path] = set()
        if self.head.config.prepare:
            earlier = scan_untracked(relocation.working_tree)
            self._prepare_head(reporter)
            untracked = scan_untracked(relocation.working_tree)
            head_outputs = untracked.find_changes(earlier)
            skipped = {
                path
                for path in (base_outputs & untracked.files.keys()) - head_outputs
                if not self.is_shared(path) and not _is_package_metadata(path)
            }
            if skipped and not self.is_unchanged:  # an earlier revision may have built them
                head_outputs |= self._rebuild_outputs(skipped, untracked, reporter)
                untracked = scan_untracked(relocation.working_tree)
                self.stale_outputs = (skipped & untracked.files.keys()) - head_outputs
        self._untracked = {path: status.st_mtime_ns for path, status in untracked.files.items()}
        self._prepare_outputs = base_outputs | head_outputs if self.head.config.prepare else set()
        untracked.files |= scan_formerly_ignored(relocation).files
        # A base that builds its own weights must not find the head's beside them.
        excluded_files = head_outputs if base_outputs else set()
        self.mirror.remove_files(excluded_files)
        self.mirror.add_files(untracked, untracked.files.keys() - excluded_files)
        self.mirror.link_directories(untracked.environments)
        self._checkout.link_siblings()

    def _prepare_head(self, reporter: ProgressReporter) -> None:
        if self.head.config.prepare:
            with self._head_prepare_intervals.record_interval():
                run_prepare_command(self.head, reporter)

    def _rebuild_outputs(
        self, paths: set[Path], untracked: FileTree, reporter: ProgressReporter
    ) -> set[Path]:
        """Backdate the working tree's `paths`, run `prepare` again, and return the files that it wrote.

        A build tool such as make then rebuilds them, but a command that only tests for existence does not.
        """
        assert self._checkout
        root = self._checkout.relocation.working_tree
        reporter.print_message(
            "The working tree is prepared again, to rebuild the outputs that it already had."
        )
        directories = untracked.directories & {parent for path in paths for parent in path.parents}
        with backdate_files(paths | directories):  # a make target can be a directory
            earlier = scan_untracked(root)
            self._prepare_head(reporter)
            return scan_untracked(root).find_changes(earlier)

    def _prepare_base(self, untracked: FileTree, reporter: ProgressReporter) -> set[Path]:
        """Return the working-tree paths of the files that the base's `prepare` built.

        It first runs without the undeclared untracked files, or it could skip an output that the working
        tree already has. If any are left over, they may be its inputs, so it runs again with them.
        """
        assert self._checkout
        first_result = self._run_base_prepare(untracked, set(), reporter)
        candidates = untracked.files.keys() - first_result.existing_files
        result = first_result
        if candidates:
            reporter.print_message(
                "The base is prepared again, with the working tree's untracked files as inputs."
            )
            self._reset_checkout()
            # After a failure the candidates include its outputs, and it would write through a link to one.
            result = self._run_base_prepare(
                untracked, candidates, reporter, link_large_files=first_result.error is None
            )
            # A command may also skip its work, or fail, if its output directory exists.
            blocked = candidates if result.error else first_result.outputs - result.outputs
            directories = first_result.created_directories & {
                parent for path in blocked for parent in path.parents
            }
            remaining = {path for path in candidates if directories.isdisjoint(path.parents)}
            if not first_result.error and remaining != candidates:
                reporter.print_message(
                    "The base is prepared again, without the files in its output directories."
                )
                self._reset_checkout()
                result = self._run_base_prepare(untracked, remaining, reporter)
        if result.error:
            raise result.error
        return result.outputs

    def _run_base_prepare(
        self,
        untracked: FileTree,
        inputs: set[Path],
        reporter: ProgressReporter,
        *,
        link_large_files: bool = True,
    ) -> _PrepareResult:
        """Run the base's `prepare` with the shared files and with `inputs`, and record which it read."""
        assert self.mirror
        assert self._checkout
        directory = self._checkout.relocation.checkout
        self.mirror.add_files(untracked, filter(self.is_shared, untracked.files))
        self.mirror.add_files(untracked, inputs, link_large_files=link_large_files)
        self.mirror.reset_access_times()
        initial = scan_directory(directory)
        error = None
        try:
            run_prepare_command(self.base, reporter)
        except InputError as prepare_error:
            error = prepare_error
        prepared = scan_directory(directory)
        self._prepare_inputs |= self.mirror.find_read_files()
        created_files = map(self._map_to_working_tree, prepared.files.keys() - initial.files.keys())
        return _PrepareResult(
            outputs=self.mirror.adopt_modified_files().union(created_files),
            existing_files=set(map(self._map_to_working_tree, prepared.files)),
            created_directories=set(
                map(self._map_to_working_tree, prepared.directories - initial.directories)
            ),
            error=error,
        )

    def _reset_checkout(self) -> None:
        assert self._checkout
        self._checkout.reset_files()
        self.mirror = self._create_mirror(self._checkout)

    @cached_property
    def is_unchanged(self) -> bool:
        """Whether the base is a git revision whose files equal the working tree's tracked files."""
        checkout = self._checkout
        return bool(checkout and not has_changes(checkout.relocation.working_tree, checkout.commit))

    def _create_mirror(self, checkout: Checkout) -> Mirror:
        names = (name for system in self.base.config.systems.values() for name in system.artifacts)
        return Mirror(checkout.relocation, [_normalize_path(self.head.directory / name) for name in names])

    def is_shared(self, path: Path) -> bool:
        """Whether an entry of `[check] shared`, as a path or a glob, matches `path` or one of its parents."""
        return any(
            path.is_relative_to(pattern)
            or any(fnmatchcase(str(path), f"{pattern}{suffix}") for suffix in ("", f"{os.sep}*"))
            for pattern in self._shared_patterns
        )

    def find_undeclared_submodules(self) -> list[Path]:
        """Return the submodules that the base lacks, except those that `[check] shared` lists."""
        missing = self._checkout.missing_submodules if self._checkout else []
        return [path for path in missing if not self.is_shared(path)]

    def find_overwritten_files(self) -> set[Path]:
        """Return both paths of each mirrored file whose copy the base wrote to or deleted."""
        if not (self.mirror and self._checkout):
            return set()
        paths = self.mirror.find_modified_files()
        return paths | {self._checkout.relocation(path) for path in paths}

    def find_unversioned_inputs(self, base_reads: FileReads, head_reads: FileReads) -> set[Path]:
        """Return the files read that may differ between the revisions, but exist in only one version here."""
        inputs = self._prepare_inputs | (self.mirror.find_read_files() if self.mirror else set())
        for path, modification_time in _iterate_aliases(head_reads):
            is_built = path in self._prepare_outputs
            if not is_built and _is_unmodified(self._untracked.get(path), modification_time):
                inputs.add(path)
        if self.base.directory != self.head.directory:
            for path, modification_time in _iterate_aliases(base_reads):
                if self._is_working_tree_version(path, modification_time):
                    inputs.add(self._map_to_working_tree(path))
        return {path for path in inputs if not _is_package_metadata(path)}

    def _is_working_tree_version(self, path: Path, modification_time: int | None) -> bool:
        """Whether the base, in reading `path`, got the working tree's version of that file."""
        relocation = self.base.relocation
        if relocation and path.is_relative_to(relocation.checkout):
            mirrored = self.mirror.modification_times if self.mirror else {}
            return _is_unmodified(mirrored.get(self._map_to_working_tree(path)), modification_time)
        if path.is_relative_to(get_cache_directory()) or not path.is_file():
            return False
        if _is_unmodified(self._untracked.get(path), modification_time):
            return True
        if path.stat().st_ctime_ns in self._head_prepare_intervals:
            return True  # the head's `prepare` replaced what the base's wrote
        if not relocation or (counterpart := relocation(path)) == path or not self._is_tracked(path):
            return False
        # The base reached the head's version of a tracked file, through an absolute path.
        return not (counterpart.is_file() and filecmp.cmp(path, counterpart, shallow=False))

    def _is_tracked(self, path: Path) -> bool:
        try:
            return bool(list_files(path.parent, "--", f":(literal){path.name}"))
        except InputError:  # `path` is inside a .git directory
            return False

    def _map_to_working_tree(self, path: Path) -> Path:
        relocation = self.base.relocation
        if relocation and path.is_relative_to(relocation.checkout):
            return relocation.working_tree / path.relative_to(relocation.checkout)
        return path


def _normalize_path(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _iterate_aliases(reads: FileReads) -> Iterator[tuple[Path, int | None]]:
    """Yield each file read, each symbolic link on its path, and the file that the links resolve to."""
    for path, modification_time in reads.items():
        yield from ((alias, modification_time) for alias in {_normalize_path(path), path.resolve()})
        yield from ((_normalize_path(link), None) for link in (path, *path.parents) if link.is_symlink())


def _is_unmodified(time_before_check: int | None, time_when_read: int | None) -> bool:
    """Whether a read saw content from before the check, and not a file that the adapter had just written."""
    return time_before_check is not None and time_when_read in (None, time_before_check)


def _is_package_metadata(path: Path) -> bool:
    """An editable install leaves `*.egg-info` in the source tree, and every entry-point lookup reads it."""
    return path.parent.suffix == ".egg-info"
