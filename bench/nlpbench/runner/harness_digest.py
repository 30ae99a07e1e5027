"""Digests of nlpbench's own code, which ignore comments, docstrings and formatting."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from nlpbench.host.worker_client import PACKAGE_DIRECTORIES
from nlpbench_corpora.util.file_cache import get_or_compute
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest

ADAPTERS_PACKAGE = "nlpbench_adapters"

# Exclusions rather than inclusions, so that new or moved code counts by default.
_PACKAGES_WITHOUT_EFFECT_ON_RECORDS = ("analysis", "cli", "console", "gate", "reports")
_STATEMENT_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


def _iterate_statements(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for field in _STATEMENT_FIELDS:
        for child in getattr(node, field, ()):
            yield from _iterate_statements(child)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def _analyze_source(source: bytes) -> tuple[str, list[str]]:
    """Return the digest of the syntax tree of `source`, and the dotted names that it imports."""
    tree = ast.parse(source)
    imported_names: list[str] = []
    for node in _iterate_statements(tree):
        if isinstance(node, ast.Import):
            imported_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported_names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif body := getattr(node, "body", None):
            body[:] = [child for child in body if not _is_docstring(child)]
    return compute_digest(ast.dump(tree)), imported_names


def compute_content_digest(path: Path) -> str:
    """Return a digest of a file's content, of a directory's listing, or of a built-in adapter's code."""
    if path.is_dir():
        return compute_digest(sorted(entry.name for entry in path.iterdir()))
    if path.suffix == ".py" and ADAPTERS_PACKAGE in path.parts:
        return _analyze_source(path.read_bytes())[0]
    return compute_file_digest(path)


def _resolve_import(name: str, package_directory: Path) -> Iterator[Path]:
    """Yield the files of the package in `package_directory` that importing the dotted `name` executes."""
    package, *parts = name.split(".")
    if package == package_directory.name:
        for length in range(1, len(parts) + 1):
            stem = package_directory.joinpath(*parts[:length])
            yield from filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))


def list_harness_files() -> list[Path]:
    """List the modules that read corpora, run adapters and score outputs, and those that they import."""
    bench, adapters, corpora = PACKAGE_DIRECTORIES
    pending = [*corpora.rglob("*.py")]
    for path in bench.rglob("*.py"):
        if path.relative_to(bench).parts[0] not in _PACKAGES_WITHOUT_EFFECT_ON_RECORDS:
            pending.append(path)
    paths = set()
    while pending:
        if (path := pending.pop()) not in paths:
            paths.add(path)
            for name in _analyze_source(path.read_bytes())[1]:
                pending += _resolve_import(name, adapters)
    return sorted(paths)


@cache
def compute_harness_digest() -> str:
    def hash_sources() -> str:
        return compute_digest(sorted(_analyze_source(path.read_bytes())[0] for path in list_harness_files()))

    sources = sorted(path for directory in PACKAGE_DIRECTORIES for path in directory.rglob("*.py"))
    return str(get_or_compute("harness", sources, hash_sources))
