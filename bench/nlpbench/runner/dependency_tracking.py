"""Records an adapter's dependencies without absolute paths, and checks later whether they have changed."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from importlib import metadata
from pathlib import Path

from nlpbench.records.schema import Dependencies
from nlpbench.runner.harness_digest import compute_content_digest
from nlpbench.runner.system import System
from nlpbench.worker.messages import DependencyReport
from nlpbench_adapters.common.hidden_packages import FRAMEWORKS
from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest

EXTERNAL_PREFIX = "elsewhere:"
# Scripts, bytecode and metadata differ between two installations of the same wheel.
_INSTALLER_FILE = re.compile(r"^\.\./|\.dist-info/|\.pyc$")


@lru_cache(maxsize=8)
def _map_packages_to_distributions(
    directories: tuple[str, ...], modification_times: tuple[int, ...]
) -> Mapping[str, list[metadata.Distribution]]:
    """Map each top-level package in `directories` to the distributions that provide it.

    `modification_times` is only part of the cache key, so that an installation invalidates the result.
    """
    providers = defaultdict(list)
    for distribution in metadata.distributions(path=list(directories)):
        listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
        for package in set(re.findall(r"(?m)^(\w+)(?:[/.]|$)", listing)):
            providers[package].append(distribution)
    return providers


class DependencyTracker:
    """Names a file by its path relative to the suite's directory or to an entry of the import path.

    Any other file gets a name with `EXTERNAL_PREFIX`, which the cache maps to its absolute path.
    """

    def __init__(self, system: System) -> None:
        self._roots = [Path(entry) for entry in system.description.import_path] + [system.suite.directory]
        self._import_path = system.description.import_path
        self._relocation = system.suite.relocation

    def find_distribution(self, name: str) -> metadata.Distribution | None:
        return next(iter(metadata.distributions(name=name, path=self._import_path)), None)

    def get_version(self, name: str) -> str | None:
        distribution = self.find_distribution(name)
        return distribution.version if distribution else None

    def compute_build_digest(self, name: str) -> str | None:
        """Return a digest of a distribution's files if it was installed from a file or a URL, else None."""
        distribution = self.find_distribution(name)
        if not distribution or not distribution.read_text("direct_url.json"):
            return None
        files = sorted(file for file in distribution.files or () if not _INSTALLER_FILE.search(str(file)))
        return compute_digest(
            [
                [str(file), file.hash.value if file.hash else compute_file_digest(Path(file.locate()))]
                for file in files
            ]
        )

    def take_snapshot(self, report: DependencyReport, ignored_directories: Collection[Path]) -> Dependencies:
        """Record the current state of the dependencies in `report`, except under `ignored_directories`."""
        paths = [
            path
            for path in map(Path, report["files"])
            if not any(map(path.is_relative_to, ignored_directories))
        ]
        directories = tuple(
            entry for entry in self._import_path if entry.endswith("-packages") and Path(entry).exists()
        )
        providers = _map_packages_to_distributions(
            directories, tuple(Path(directory).stat().st_mtime_ns for directory in directories)
        )
        distributions = {
            distribution.name for package in report["packages"] for distribution in providers.get(package, ())
        } - {"nlpbench"}
        return Dependencies(
            files={
                self._get_portable_name(path): compute_content_digest(path) for path in paths if path.exists()
            },
            packages={name: self.get_version(name) or "" for name in sorted(distributions, key=str.lower)},
            frameworks=sorted(FRAMEWORKS.intersection(report["packages"])),
            builds={
                name: build for name in sorted(distributions) if (build := self.compute_build_digest(name))
            },
        )

    def build_file_dependencies(self, digests: Mapping[str, str]) -> Dependencies:
        """`digests` maps the paths of files that were read on another machine to their digests."""
        return Dependencies(
            files={self._get_portable_name(Path(path)): digest for path, digest in digests.items()}
        )

    def find_changed_file(self, dependencies: Dependencies, *, must_exist: bool = True) -> str | None:
        for name, recorded_digest in dependencies.files.items():
            path = self.locate_file(name)
            if path and path.exists():
                if compute_content_digest(path) != recorded_digest:
                    return name
            elif must_exist:
                return name
        return None

    def are_unchanged(self, dependencies: Dependencies) -> bool:
        same_versions = all(
            self.get_version(name) == version for name, version in dependencies.packages.items()
        )
        same_builds = all(
            self.compute_build_digest(name) == build for name, build in dependencies.builds.items()
        )
        return same_versions and same_builds and self.find_changed_file(dependencies) is None

    def _get_portable_name(self, path: Path) -> str:
        # The cache may be under the working directory, but its files must be found from any other too.
        cache = get_cache_directory()
        roots = [root for root in self._roots if root.is_relative_to(cache) or not path.is_relative_to(cache)]
        names = [path.relative_to(root).as_posix() for root in roots if path.is_relative_to(root)]
        for name in sorted(names, key=len):
            if ".." not in name and self.locate_file(name) == path:
                return name
        key = compute_digest(str(path))
        write_atomically(get_cache_directory() / "paths" / key, str(path))
        return f"{EXTERNAL_PREFIX}{key}/{path.name}"

    def locate_file(self, name: str) -> Path | None:
        if name.startswith(EXTERNAL_PREFIX):
            pointer = get_cache_directory() / "paths" / name.removeprefix(EXTERNAL_PREFIX).partition("/")[0]
            path = Path(pointer.read_text(encoding="utf-8")) if pointer.is_file() else None
            return self._relocation(path) if path and self._relocation else path
        return next((root / name for root in self._roots if (root / name).exists()), None)


def merge_dependencies(parts: Iterable[Dependencies]) -> Dependencies:
    merged = Dependencies()
    for part in parts:
        merged = Dependencies(
            files=merged.files | part.files,
            packages=merged.packages | part.packages,
            frameworks=sorted({*merged.frameworks, *part.frameworks}),
            builds=merged.builds | part.builds,
        )
    return merged
