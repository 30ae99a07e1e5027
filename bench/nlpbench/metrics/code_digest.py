"""Computes the digest of the code that a plug-in metric runs."""

import ast
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path

from nlpbench.worker import NLPBENCH_PACKAGES
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest

_IGNORED_NAMES = sys.stdlib_module_names | set(NLPBENCH_PACKAGES)

# The file digest of each imported module. A reload replaces the module's spec, which invalidates its entry.
_imported_digests: dict[Path, tuple[ModuleSpec, str]] = {}


def compute_code_digest(metric_class: type) -> str:
    """Hash the top-level packages or modules of `metric_class` and its bases, and their sibling imports.

    An imported module counts with the content that it had at the first call after its import, because a
    later edit does not affect the running code. So call this whenever the plug-in may have imported one.
    """
    names = [base.__module__.partition(".")[0] for base in metric_class.__mro__]
    module_names: dict[Path, str] = {}
    for name in set(names) - _IGNORED_NAMES:
        module = sys.modules.get(name)
        locations = getattr(module, "__path__", None) or filter(None, [getattr(module, "__file__", None)])
        for location in map(Path, locations):
            _add_modules(location, module_names, plugin_package=names[0])
    return compute_digest(sorted(_compute_module_digest(*item) for item in module_names.items()))


def _add_modules(location: Path, module_names: dict[Path, str], *, plugin_package: str) -> None:
    """Add the top-level module or package at `location` to `module_names`, and the siblings that it imports.

    The packages of other distributions than that of `plugin_package` are not followed.
    """
    directory = location.parent
    external_names = _list_external_names(directory, plugin_package)
    pending = [location]
    visited = set()
    while pending:
        if (top_level := pending.pop()) in visited:
            continue
        visited.add(top_level)
        is_package = top_level.is_dir()
        for path in filter(Path.is_file, top_level.rglob("*.py") if is_package else [top_level]):
            module_name = ".".join(path.relative_to(directory).with_suffix("").parts)
            module_names[path] = module_name.removesuffix(".__init__")
            if path.suffix != ".py" or (is_package and top_level.name in external_names):
                continue
            for name in _list_imported_names(path.read_bytes()):
                pending.append(directory / f"{name}.py")
                if name not in external_names and name not in _IGNORED_NAMES:
                    pending.append(directory / name)


@cache
def _list_external_names(directory: Path, plugin_package: str) -> frozenset[str]:
    """Return the top-level names of the distributions in `directory` that lack `plugin_package`."""
    external_names: set[str] = set()
    for record_path in directory.glob("*.dist-info/RECORD"):
        lines = record_path.read_text(encoding="utf-8", errors="replace").splitlines()
        names = {line.partition(",")[0].partition("/")[0].removesuffix(".py") for line in lines}
        if plugin_package not in names:
            external_names |= names
    return frozenset(external_names)


@cache
def _list_imported_names(source: bytes) -> frozenset[str]:
    """Return the top-level names of the absolute imports. A relative import stays inside its package."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a template or a test fixture, which cannot be imported
        return frozenset()
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)


def _compute_module_digest(path: Path, module_name: str) -> str:
    spec = getattr(sys.modules.get(module_name), "__spec__", None)
    if spec is None:
        return compute_file_digest(path)
    if path not in _imported_digests or _imported_digests[path][0] is not spec:
        _imported_digests[path] = spec, compute_file_digest(path)
    return _imported_digests[path][1]
