"""Imports an adapter from source, and hides the frameworks that would distort its measurements."""

import importlib
import importlib.util
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from nlpbench_corpora.errors import InputError, format_suggestion
from nlpbench_corpora.util.paths import is_installed_file


class _SourceLoader(SourceFileLoader):
    """Skips cached bytecode, which misses an edit made within the second that keeps the file's size."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class AdapterFinder:
    """Replaces `PathFinder`, and reports the packages in `hidden_packages` as not installed."""

    def __init__(self) -> None:
        self.hidden_packages: Collection[str] = ()
        self.user_directories: tuple[str, ...] = ()
        sys.meta_path[sys.meta_path.index(PathFinder)] = self

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = None if name in self.hidden_packages else PathFinder.find_spec(name, path, target)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            is_in_user_directory = spec.origin.startswith(self.user_directories)
            if is_in_user_directory and not is_installed_file(spec.origin):
                spec.loader = _SourceLoader(name, spec.origin)
        return spec

    def find_distributions(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        # Otherwise spaCy would load the entry points of hidden plugins. The public `name` parses a file.
        distributions = PathFinder.find_distributions(*args, **kwargs)
        return (
            distribution
            for distribution in distributions
            if getattr(distribution, "_normalized_name", "") not in self.hidden_packages
        )

    def invalidate_caches(self) -> None:
        PathFinder.invalidate_caches()

    def add_user_directory(self, directory: Path) -> None:
        sys.path.insert(0, str(directory))
        self.user_directories += (str(directory),)


def _import_file(path: Path, finder: AdapterFinder) -> ModuleType:
    finder.add_user_directory(path.parent)
    is_name_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    name = f"user_{path.stem}" if is_name_taken else path.stem
    spec = importlib.util.spec_from_file_location(name, path, loader=_SourceLoader(name, str(path)))
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_class(reference: str, finder: AdapterFinder) -> Any:
    """Import the class that `reference` names, as `file.py:Class` or `package.module:Class`."""
    module_name, _, name = reference.rpartition(":")
    if module_name.endswith(".py"):
        module = _import_file(Path(module_name).resolve(), finder)
    elif is_importable(module_name):
        module = importlib.import_module(module_name)
    else:
        raise InputError(
            f"there is no module {module_name!r}. Install it, or specify a file as path/to/file.py:{name}."
        )
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{module_name} has no class {name!r}. {format_suggestion(name, classes)}")
    return getattr(module, name)


def is_importable(name: str) -> bool:
    parent = name.rpartition(".")[0]
    return (not parent or is_importable(parent)) and importlib.util.find_spec(name) is not None
