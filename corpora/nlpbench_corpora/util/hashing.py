"""Truncated SHA-256 digests of JSON values, files, directory trees and source code."""

import hashlib
import json
from pathlib import Path

from nlpbench_corpora.util.file_cache import get_or_compute

DIGEST_LENGTH = 24
_MIN_CACHED_FILE_BYTES = 1_000_000
_IGNORED_NAMES = ("__pycache__", ".git")


def compute_digest(value: object) -> str:
    """Return the digest of a JSON-serializable `value`. The order of dictionary keys has no effect."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def compute_file_digest(path: Path) -> str:
    """Return the digest of the content of `path`. Digests of large files are cached."""

    def hash_content() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]

    if path.stat().st_size < _MIN_CACHED_FILE_BYTES:
        return hash_content()
    return str(get_or_compute("digest", [path], hash_content))


def compute_tree_digest(path: Path) -> str:
    """Return the digest of a file, or of the names and contents under a directory. Follow symlinks."""
    if path.is_file():
        return compute_file_digest(path)
    children = (child for child in sorted(path.iterdir()) if child.name not in _IGNORED_NAMES)
    return compute_digest(
        [[child.name, compute_tree_digest(child)] for child in children if child.is_file() or child.is_dir()]
    )


def compute_source_digest(*directories: Path) -> str:
    """Return the digest of the contents of all `.py` files under `directories`."""
    paths = (path for directory in directories for path in sorted(directory.rglob("*.py")))
    return compute_digest([compute_file_digest(path) for path in paths])
