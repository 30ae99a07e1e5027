"""Finds the environment variables that the user's code reads, so that a change to one retrains the model."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from nlpbench.worker import NLPBENCH_PACKAGES
from nlpbench_corpora.util.paths import is_installed_file

_QUOTED_NAME = re.compile(rb"""(?:["'](?=[A-Z0-9_]+["'])|\$\{?)([A-Z][A-Z0-9_]+)""")
_SCRIPT_SUFFIXES = (".py", ".sh")
_ENVIRON_MODULES = ("os", "posixpath", "ntpath", "collections.abc", "_collections_abc", __name__)


class VariableTracker:
    """Records reads of `os.environ`. It slows them, so timed workers have none."""

    def __init__(self, adapter_package: str) -> None:
        """`adapter_package` is the user's code even if it is installed."""
        self._adapter_package = adapter_package
        self._user_names: set[str] = set()
        self._indirect_names: set[str] = set()
        self._iteration_site: tuple[int, int] | None = None
        self.script_paths: set[Path] = set()
        """The arguments of child processes' command lines, interpreted as paths. Most do not exist."""
        sys.addaudithook(self._record_scripts)
        environ_class: Any = type(os.environ)
        get_item, iterate = environ_class.__getitem__, environ_class.__iter__

        def get_tracked_item(environ: Any, name: Any) -> Any:
            caller = self._find_user_caller()
            is_direct = caller and (id(caller.f_code), caller.f_lineno) != self._iteration_site
            if isinstance(name, str | bytes):
                (self._user_names if is_direct else self._indirect_names).add(os.fsdecode(name))
            return get_item(environ, name)

        def iterate_tracked(environ: Any) -> Iterator[Any]:
            if caller := self._find_user_caller():
                self._iteration_site = id(caller.f_code), caller.f_lineno
            yield from iterate(environ)

        environ_class.__getitem__, environ_class.__iter__ = get_tracked_item, iterate_tracked

    def _record_scripts(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record the user's scripts in a child process's command line, as a path or after `python -m`."""
        if event in ("subprocess.Popen", "os.system"):
            command = arguments[1 if event == "subprocess.Popen" else 0]
            parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
            for argument in " ".join(map(os.fsdecode, parts)).split():
                names = (argument, argument.replace(".", os.sep) + ".py")
                self.script_paths.update(
                    Path(name).absolute() for name in names if not is_installed_file(name)
                )

    def _is_user_module(self, namespace: dict[str, Any]) -> bool:
        package, file = str(namespace.get("__name__")).partition(".")[0], namespace.get("__file__")
        if package in NLPBENCH_PACKAGES or package in sys.stdlib_module_names or not isinstance(file, str):
            return False
        return package == self._adapter_package or not is_installed_file(file)

    def _find_user_caller(self) -> FrameType | None:
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__name__") in _ENVIRON_MODULES:
            frame = frame.f_back
        return frame if frame and self._is_user_module(frame.f_globals) else None

    def list_names(self) -> list[str]:
        """Return the variables that the user's code read by name.

        If a library or a child process may have read a variable, or the user's code copied the whole
        environment, it counts where the user's source quotes its name. Counting them all would retrain
        in every new shell.
        """
        namespaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        modules = [Path(namespace["__file__"]) for namespace in namespaces if self._is_user_module(namespace)]
        quoted_names = _find_quoted_names(modules)
        has_pool = any(name.startswith("multiprocessing.popen_") for name in list(sys.modules))
        if not (self._iteration_site or has_pool):
            quoted_names &= self._indirect_names
        return sorted(self._user_names | quoted_names | _find_quoted_names(self.script_paths))


def _find_quoted_names(paths: Iterable[Path]) -> set[str]:
    names: set[bytes] = set()
    for path in paths:
        if path.suffix in _SCRIPT_SUFFIXES:
            with suppress(OSError):  # most arguments of a command line are not files
                names.update(_QUOTED_NAME.findall(path.read_bytes()))
    return {name.decode() for name in names}
