"""Checks out a git revision in the cache. The working tree and its index are only read."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nlpbench.gate.baseline.git import iterate_submodules, run_git
from nlpbench.suite.loader import Relocation
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest

_MIRRORED_PARENT_COUNT = 2
"""How many levels above the repository a relative path such as `../models` can reach in the checkout."""


class Checkout:
    def __init__(self, root: Path, commit: str, directory: Path) -> None:
        """Check out `commit` of the repository `root`, with its submodules, below `directory`."""
        self._directory = directory
        self.commit = commit
        self.relocation = Relocation(root, directory.joinpath(*root.parts[1:][-_MIRRORED_PARENT_COUNT:]))
        self.missing_submodules: list[Path] = []
        """Working-tree paths of the submodules that the change removed and that this clone cannot supply."""
        self.reset_files()

    def reset_files(self) -> None:
        """Restore the checkout to exactly the files of its commit."""
        shutil.rmtree(self._directory, ignore_errors=True)
        self.missing_submodules.clear()
        self._extract_commit(self.relocation.working_tree, self.commit)

    def link_siblings(self) -> None:
        """Make relative paths that leave the repository resolve to the same files as in the working tree."""
        for source, target in zip(*(tree.parents for tree in self.relocation), strict=False):
            if not target.is_relative_to(self._directory):
                break
            with suppress(OSError):  # an unreadable directory, or no permission to create symbolic links
                for sibling in source.iterdir():
                    if not os.path.lexists(link := target / sibling.name):
                        link.symlink_to(sibling)

    def _extract_commit(self, repository: Path, commit: str) -> None:
        target = self.relocation.checkout / repository.relative_to(self.relocation.working_tree)
        target.mkdir(parents=True, exist_ok=True)
        index_path = target / ".nlpbench-index"
        # Unlike `git archive`, this keeps files marked export-ignore. Filters such as LFS run.
        variables = {"GIT_INDEX_FILE": str(index_path), "GIT_WORK_TREE": str(target)}
        settings = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
        run_git(repository, *settings, "read-tree", "--no-recurse-submodules", commit, **variables)
        run_git(repository, "checkout-index", "--all", "--force", **variables)
        index_path.unlink()
        for path, pinned_commit in iterate_submodules(repository, commit):
            if (repository / path / ".git").exists():
                self._validate_commit(repository / path, pinned_commit)
                self._extract_commit(repository / path, pinned_commit)
            elif path not in dict(iterate_submodules(repository)):  # else neither side has it initialized
                self.missing_submodules.append(repository / path)

    def _validate_commit(self, submodule: Path, commit: str) -> None:
        try:
            run_git(submodule, "cat-file", "-e", f"{commit}^{{commit}}")
        except InputError:
            name = os.path.relpath(submodule)
            raise InputError(
                f"The base pins the submodule {name} at commit {commit[:10]}, which this clone does not "
                f"have, as happens in a shallow clone. Fetch it: git -C {shlex.quote(name)} fetch origin "
                f"{commit}"
            ) from None


@contextmanager
def create_checkout(root: Path, commit: str) -> Iterator[Checkout]:
    # One directory for each repository, so that the next check removes what a killed one left.
    directory = get_cache_directory() / "checkouts" / compute_digest(str(root))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        try:
            yield Checkout(root, commit, directory)
        finally:
            shutil.rmtree(directory, ignore_errors=True)
