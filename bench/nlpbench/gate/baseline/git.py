"""Read-only queries of a git repository."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nlpbench_corpora.errors import InputError

_SUBMODULE_MODE = "160000"
# A git hook sets these for its own repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def run_git(directory: Path, *arguments: str, **variables: str) -> str:
    """Return the standard output of `git arguments`, run with the additional environment `variables`."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=directory, env=environment | variables, capture_output=True
        )
    except FileNotFoundError:
        raise InputError("git is not installed, so the base cannot be a revision.") from None
    if result.returncode:
        raise InputError(f"git {arguments[0]}: {os.fsdecode(result.stderr).strip()}")
    return os.fsdecode(result.stdout).rstrip("\n")


def list_files(repository: Path, *options: str, **variables: str) -> list[str]:
    """Return the entries that `git ls-files options` prints."""
    return list(filter(None, run_git(repository, "ls-files", "-z", *options, **variables).split("\0")))


def iterate_submodules(repository: Path, commit: str | None = None) -> Iterator[tuple[str, str]]:
    """Yield the path and the pinned commit of each submodule of `commit`, by default of the index."""
    listing = ("ls-tree", "-r", "--full-tree", commit) if commit else ("ls-files", "--stage")
    for entry in run_git(repository, listing[0], "-z", *listing[1:]).split("\0"):
        if entry.startswith(f"{_SUBMODULE_MODE} "):
            details, _, path = entry.partition("\t")
            yield path, details.split()[2 if commit else 1]


def has_changes(repository: Path, commit: str) -> bool:
    """Whether the tracked files of `repository` differ from `commit`."""
    # Unlike `git diff`, this never writes the index. `--patch` omits files whose timestamps alone changed.
    return bool(run_git(repository, "diff-index", "--patch", "--ignore-submodules=untracked", commit, "--"))


def find_repository(directory: Path) -> Path | None:
    with suppress(InputError):
        return Path(run_git(directory, "rev-parse", "--show-toplevel")).resolve()
    return None


def find_commit(directory: Path, reference: str) -> tuple[Path, str]:
    """Return the root of the repository that contains `directory`, and the commit that `reference` names."""
    message = f"The base {reference} is not a suite file, a directory of records or a git revision"
    try:
        root = Path(run_git(directory, "rev-parse", "--show-toplevel")).resolve()
    except InputError as error:
        raise InputError(f"{message} ({error}).") from None
    try:
        return root, run_git(root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    except InputError:
        raise InputError(
            f"{message} of {root}. A shallow clone must fetch it first: git fetch origin BRANCH"
        ) from None
