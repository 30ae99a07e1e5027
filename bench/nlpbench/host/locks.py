"""File locks that keep concurrent runs from affecting each other's timings or files."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from nlpbench.console.progress import ProgressReporter
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.hashing import compute_digest

_DIRECTORY_VARIABLE = "NLPBENCH_LOCK_DIRECTORY"
_SYSTEM_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")
_MACHINE_RESOURCE = "this machine"


def _get_lock_directory() -> Path:
    """Return a host-local directory. Only NLPBENCH_LOCK_DIRECTORY changes it: not TMPDIR, HOME or XDG_*."""
    if override := os.environ.get(_DIRECTORY_VARIABLE):
        return Path(override).expanduser()
    if sys.platform == "win32":  # the path comes from the Known Folders API
        return platformdirs.user_runtime_path("nlpbench", appauthor=False)
    for directory in _SYSTEM_DIRECTORIES:
        if os.access(directory, os.W_OK):
            return Path(directory)
    raise InputError(
        f"Cannot create a lock file: none of {', '.join(_SYSTEM_DIRECTORIES)} is writable. "
        f"Set {_DIRECTORY_VARIABLE} to a writable directory, the same for every run on this machine."
    )


def get_lock_path(resource: str) -> Path:
    user_id = 0 if sys.platform == "win32" else os.getuid()
    return _get_lock_directory() / f"nlpbench-{compute_digest([user_id, resource])}.lock"


@contextmanager
def _hold_lock(path: Path, resource: str, reporter: ProgressReporter) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        reporter.print_message(f"Waiting for another nlpbench run that is using {resource}.")
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()


def lock_resource(resource: str, reporter: ProgressReporter) -> AbstractContextManager[None]:
    """Wait until no other run of this user holds `resource`. The OS releases it if the process dies."""
    return _hold_lock(get_lock_path(resource), resource, reporter)


@contextmanager
def lock_machine(reporter: ProgressReporter) -> Iterator[None]:
    """Lock the machine exclusively: for timings, and for any work that could affect another run's."""
    machine_path = get_lock_path(_MACHINE_RESOURCE)
    with lock_resource(_MACHINE_RESOURCE, reporter):
        for job_path in list(machine_path.parent.glob(f"{machine_path.stem}.*.job")):
            with _hold_lock(job_path, _MACHINE_RESOURCE, reporter):
                pass
            _remove_job_lock(job_path)
        yield


@contextmanager
def share_machine(reporter: ProgressReporter) -> Iterator[None]:
    """Exclude holders of `lock_machine`, but not other callers: for a host's parallel cluster jobs."""
    job_path = get_lock_path(_MACHINE_RESOURCE).with_suffix(f".{uuid.uuid4().hex}.job")
    with ExitStack() as stack:
        stack.callback(_remove_job_lock, job_path)
        with lock_resource(_MACHINE_RESOURCE, reporter):
            stack.enter_context(FileLock(job_path))
        yield


def _remove_job_lock(path: Path) -> None:
    with suppress(OSError):  # already removed, or still open on Windows
        path.unlink()
