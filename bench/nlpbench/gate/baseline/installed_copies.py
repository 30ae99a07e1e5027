"""Rejects a comparison in which both sides would import one installed copy of the repository's own code."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from nlpbench.gate.baseline.git import list_files
from nlpbench.runner.system import System
from nlpbench.suite.loader import Relocation
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.paths import is_installed_file

_SETUP_NAME = re.compile(r"""\bsetup\(.*?\bname\s*=\s*["']([\w.-]+)["']""", re.DOTALL)


class SharedCodeError(InputError):
    pass


class InstalledCopyDetector:
    def __init__(self, relocation: Relocation, copied_files: Collection[Path]) -> None:
        """`copied_files` are the untracked files of the working tree that the base got a copy of."""
        self._relocation = relocation
        self._copied_files = copied_files

    def validate_separate_code(self, base: System, head: System, imported: Collection[str] | None) -> None:
        """`imported` has the top-level modules that either side imported, or is None if it may be any."""
        base_directories = {Path(entry).resolve() for entry in base.description.import_path}
        directories = [
            entry
            for entry in head.description.import_path
            if is_installed_file(entry) and Path(entry).resolve() in base_directories
        ]
        for distribution in self._iterate_copies(
            directories, is_built_per_side=bool(head.config.requirements)
        ):
            if any(
                (imported is None or module in imported)
                and not all(_is_shadowed(module, system) for system in (base, head))
                for module in _list_modules(distribution)
            ):
                raise SharedCodeError(
                    f"{distribution.name} is installed as a copy of this repository, so both sides would run "
                    "the same code. Install it with pip install --editable (in tox, package = editable)."
                )

    def _iterate_copies(
        self, directories: list[str], *, is_built_per_side: bool
    ) -> Iterator[metadata.Distribution]:
        for name in self._project_names:  # a wheel from an index or from --find-links records no origin
            for distribution in metadata.distributions(name=name, path=directories):
                if not _read_origin(distribution).get("url", "").startswith("file:"):
                    yield distribution
        for distribution in metadata.distributions(path=directories):
            origin = _read_origin(distribution)
            if not origin.get("url", "").startswith("file:") or origin.get("dir_info", {}).get("editable"):
                continue
            source = self._map_to_working_tree(Path(url2pathname(urlparse(origin["url"]).path)).resolve())
            if "archive_info" in origin and is_built_per_side and self._has_base_version(source):
                continue
            if (
                _normalize_name(distribution.name) in self._project_names
                or not self._source_modules.isdisjoint(_list_modules(distribution))
                or ("dir_info" in origin and any(path.is_relative_to(source) for path in self._tracked_files))
            ):
                yield distribution

    def _map_to_working_tree(self, path: Path) -> Path:
        root, checkout = self._relocation
        return root / path.relative_to(checkout) if path.is_relative_to(checkout) else path

    def _has_base_version(self, archive: Path) -> bool:
        """Whether the base has `archive` from git or from its `prepare` command."""
        return self._relocation(archive) != archive and archive not in self._copied_files

    @cached_property
    def _tracked_files(self) -> list[Path]:
        root = self._relocation.working_tree
        return [root / name for name in list_files(root)]

    @cached_property
    def _project_names(self) -> set[str]:
        return {_normalize_name(name) for path in self._tracked_files if (name := _read_project_name(path))}

    @cached_property
    def _source_modules(self) -> set[str]:
        """The repository's top-level packages, which identify a project whose name is computed."""
        packages = {path.parent for path in self._tracked_files if path.name == "__init__.py"}
        return {package.name for package in packages if package.parent not in packages} - {"tests", "test"}


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _read_origin(distribution: metadata.Distribution) -> dict[str, Any]:
    return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))


def _read_project_name(path: Path) -> str | None:
    """Return the distribution name that `path` declares, if it is a valid project file."""
    with suppress(OSError, ValueError, KeyError, configparser.Error):
        if path.name == "pyproject.toml":
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            return str(table.get("project", {}).get("name") or table["tool"]["poetry"]["name"])
        if path.name == "setup.cfg":
            parser = configparser.RawConfigParser()
            parser.read(path, encoding="utf-8-sig")
            return parser["metadata"]["name"]
        if path.name == "setup.py" and (match := _SETUP_NAME.search(path.read_text(encoding="utf-8-sig"))):
            return match[1]
    return None


def _list_modules(distribution: metadata.Distribution) -> set[str]:
    """Return the top-level modules and packages that `distribution` installs."""
    record = distribution.read_text("RECORD") or ""
    return set(re.findall(r"(?m)^(\w+)(?:/|\.py,|\.(?:[\w-]+\.)?(?:so|pyd),)", record)) - {"__pycache__"}


def _is_shadowed(module: str, system: System) -> bool:
    """Whether `system` finds `module` in a source directory before the installed copy."""
    for entry in system.description.import_path:
        if Path(entry, module, "__init__.py").is_file() or Path(entry, f"{module}.py").is_file():
            return not is_installed_file(entry)
    return False
