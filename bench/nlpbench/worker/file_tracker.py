"""Finds the code and files that an adapter depends on, so that a change to any of them is detected."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

import nlpbench_corpora
from nlpbench.worker.messages import AccessReport
from nlpbench_corpora.util.paths import is_installed_file

_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/lib/", "/usr/share/")
# The runner has a digest of its own code.
_HARNESS_DIRECTORIES = tuple(
    f"{directory}{os.sep}" for directory in (Path(__file__).parents[1], *nlpbench_corpora.__path__)
)
_EXCLUDED_DIRECTORIES = _SYSTEM_DIRECTORIES + _HARNESS_DIRECTORIES
_STARTUP_MODULES = set(sys.modules)
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_NO_READ_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty", "os.spawn")
# `multiprocessing` and joblib import one of these to start a process, which raises none of those events.
_PROCESS_LAUNCHER_MODULE = re.compile(r"(^multiprocessing|loky\.backend)\.popen_")
# These run programs such as `uname`, `ldconfig` and `lscpu`, which only describe the host.
_SYSTEM_PROBE_MODULE = re.compile(r"^(platform|uuid|ctypes\.util)$|loky\.backend\.context$")


class FileTracker:
    """Records the files that Python code opens. It slows the process, so timed workers have none."""

    def __init__(self) -> None:
        self._read_paths: set[str] = set()
        self._written_paths: set[str] = set()
        self._listed_directories: set[str] = set()
        self._suite_directory = f"{Path.cwd()}{os.sep}"
        self._first_reads: dict[str, int | None] = {}
        """Maps each path to its `st_mtime_ns` when first opened for reading, or None if it was missing."""
        self._native_reads: set[str] = set()
        """Files passed to a child process or to a native library, whose own reads raise no audit event."""
        self._command_arguments: set[str] = set()
        self._has_child_processes = False
        self._initial_modules = set(sys.modules)
        sys.addaudithook(self._handle_audit_event)

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            _add_absolute_path(
                self._written_paths if arguments[2] & _WRITE_FLAGS else self._read_paths, arguments[0]
            )
            if _may_read(arguments[0], arguments[2]):
                self._record_read(arguments[0])
        elif event == "os.rename":
            _add_absolute_path(self._written_paths, arguments[1])
        elif event in ("os.listdir", "os.scandir"):
            _add_absolute_path(self._listed_directories, arguments[0])
        elif event == "sqlite3.connect":
            self._record_native_reads([arguments[0], _parse_file_uri(arguments[0])])
        elif event == "ctypes.dlopen":
            self._record_native_reads([arguments[0]])
        elif event in _PROCESS_EVENTS and not _is_system_probe(sys._getframe(1)):
            self._has_child_processes = True
            if event == "subprocess.Popen":
                self._command_arguments |= self._record_native_reads(
                    _split_command(arguments[1]), arguments[2]
                )
            elif event == "os.system":
                self._command_arguments |= self._record_native_reads(_split_command(arguments[0]))

    def _record_read(self, name: Any) -> None:
        if isinstance(name, str | bytes | os.PathLike):
            path = str(Path(os.fsdecode(name)).absolute())
            if path not in self._first_reads and not is_installed_file(path):
                self._first_reads[path] = _get_modification_time(path)

    def _record_native_reads(self, names: list[Any], directory: Any = None) -> set[str]:
        """Record and return those of `names`, relative to `directory`, that are existing files."""
        candidates = (
            Path(os.fsdecode(directory or ""), os.fsdecode(name))
            for name in names
            if isinstance(name, str | bytes | os.PathLike)
        )
        # Unlike `Path.is_file` before Python 3.14, this accepts an argument that is too long for a path.
        paths = {str(path.absolute()) for path in candidates if os.path.isfile(path)}  # noqa: PTH113
        for path in paths:
            self._record_read(path)
        self._native_reads |= paths
        return paths

    def _find_native_inputs(self) -> set[str]:
        """Return the suite's files that were passed to native code and, unlike its outputs, not changed."""
        return {
            path
            for path in self._native_reads
            if path.startswith(self._suite_directory)
            and not path.startswith(sys.prefix + os.sep)
            and self._first_reads.get(path) == _get_modification_time(path)
        }

    def get_accesses(self) -> AccessReport:
        """Return all that the gate needs to tell whether two revisions used the same files.

        Unlike `list_inputs`, `files` includes those that were read and then written, such as a disk cache.
        """
        # A child process may have overwritten its argument without reading it.
        files = self._first_reads | {path: _get_modification_time(path) for path in self._command_arguments}
        for name, file in _list_module_files():
            if name not in self._initial_modules:
                files.setdefault(file, _get_modification_time(file))
        return {
            "files": {
                path: time
                for path, time in files.items()
                if time is not None
                and not is_installed_file(path)
                and not path.startswith(_SYSTEM_DIRECTORIES)
                and not path.endswith(".pyc")
            },
            "modules": sorted({name.partition(".")[0] for name in list(sys.modules)}),
            "has_child_processes": self._has_child_processes
            or any(map(_PROCESS_LAUNCHER_MODULE.search, sys.modules.keys() - self._initial_modules)),
        }

    def list_inputs(self, adapter_package: str | None, *, includes_downloads: bool = False) -> list[str]:
        """List the files read and the modules imported, except those that a package's version identifies.

        A file that the adapter also writes is its log or its cache, unless `includes_downloads`.
        """
        files = self._read_paths.copy() if includes_downloads else self._read_paths - self._written_paths
        files |= self._find_native_inputs() - self._written_paths
        adapter_files: set[str] = set()
        for name, file in _list_module_files():
            (adapter_files if name.partition(".")[0] == adapter_package else files).add(file)
        files = {
            file
            for file in files
            if not is_installed_file(file) and not file.startswith(_EXCLUDED_DIRECTORIES)
        }
        files = {file for file in files | adapter_files if not file.endswith(".pyc") and Path(file).is_file()}
        return sorted(files | self._find_data_directories(files))

    def _find_data_directories(self, files: set[str]) -> set[str]:
        """Return the suite's directories that the adapter listed and read from: a new file is a new input."""
        excluded = {
            str(Path(file).parent)
            for file in self._written_paths | {file for file in files if file.endswith(".py")}
        }
        excluded.update(sys.path)  # Python lists these to find packages
        candidates = {
            directory
            for directory in self._listed_directories - excluded
            if directory.startswith(self._suite_directory)
        }
        return {
            directory
            for directory in candidates
            if any(file.startswith(directory + os.sep) for file in files)
        }


def _add_absolute_path(paths: set[str], name: Any) -> None:
    if isinstance(name, str | bytes | os.PathLike):
        paths.add(str(Path(os.fsdecode(name)).absolute()))  # resolved early, since the adapter may call chdir


def _may_read(name: Any, flags: int) -> bool:
    """Whether opening `name` with `flags` can read earlier content. That excludes logs and lock files."""
    if flags & _NO_READ_FLAGS:
        return False
    if flags & os.O_RDWR:
        with suppress(OSError, ValueError):
            return os.stat(name).st_size > 0  # noqa: PTH116, since `name` can be a file descriptor
    return True


def _get_modification_time(path: str) -> int | None:
    with suppress(OSError, ValueError):
        return Path(path).stat().st_mtime_ns
    return None


def _parse_file_uri(name: Any) -> str | None:
    """Return the path in an SQLite URI such as `file:names.db?mode=ro`, or None if `name` is not one."""
    if isinstance(name, str | bytes | os.PathLike) and (uri := os.fsdecode(name)).startswith("file:"):
        with suppress(ValueError):
            return re.sub(r"^/(?=[A-Za-z]:)", "", unquote(urlsplit(uri).path))  # /C:/data on Windows
    return None


def _is_system_probe(frame: FrameType) -> bool:
    """Whether the process that `frame` starts was requested by a `_SYSTEM_PROBE_MODULE`."""
    while frame.f_back and frame.f_globals.get("__name__") in ("subprocess", "os"):
        frame = frame.f_back
    return bool(_SYSTEM_PROBE_MODULE.search(str(frame.f_globals.get("__name__"))))


def _split_command(command: Any) -> list[Any]:
    """Return the arguments of `command` that may be paths, also inside `sh -c "..."` and `--option=value`."""
    arguments = list(command) if isinstance(command, list | tuple) else [command]
    texts = [os.fsdecode(argument) for argument in arguments if isinstance(argument, str | bytes)]
    return arguments + [word for text in texts for word in re.findall(r"""[^\s'"=<>|;&]+""", text)]


def _list_module_files() -> list[tuple[str, str]]:
    files = (
        (name, getattr(module, "__dict__", {}).get("__file__")) for name, module in list(sys.modules.items())
    )
    return [(name, file) for name, file in files if isinstance(file, str)]


def list_imported_packages() -> list[str]:
    """List the packages imported since the worker started. Earlier imports are start-up hooks."""
    return sorted(
        {name.partition(".")[0] for name in sys.modules.keys() - _STARTUP_MODULES} - sys.stdlib_module_names
    )
