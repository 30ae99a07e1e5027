"""An on-disk cache of values computed from files. Modifying a file invalidates its entries."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory

# A second write within the file system's timestamp resolution would not change `get_file_state`.
_MIN_FILE_AGE_SECONDS = 2
_ENTRY_NAME_LENGTH = 24


def get_file_state(path: Path) -> list[object]:
    """Return JSON-serializable metadata of `path` that changes whenever the file is modified."""
    stat = path.stat()
    return [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]


def get_or_compute(cache_key: object, paths: Sequence[Path], compute: Callable[[], Any]) -> Any:
    """Return the result of `compute()`, cached under `cache_key` until one of `paths` is modified.

    `cache_key` and the result must be JSON-serializable. The result is not cached if one of `paths` was
    modified in the last `_MIN_FILE_AGE_SECONDS`.
    """
    entry_path = _get_entry_path(cache_key, paths)
    if entry_path.exists():
        return json.loads(entry_path.read_text(encoding="utf-8"))
    is_cacheable = all(time.time() - path.stat().st_mtime > _MIN_FILE_AGE_SECONDS for path in paths)
    value = compute()
    if is_cacheable:
        write_atomically(entry_path, json.dumps(value))
    return value


def _get_entry_path(cache_key: object, paths: Sequence[Path]) -> Path:
    # Uses hashlib directly, since the `hashing` module depends on this one.
    serialized_key = json.dumps([cache_key, [get_file_state(path) for path in paths]], sort_keys=True)
    entry_name = hashlib.sha256(serialized_key.encode()).hexdigest()[:_ENTRY_NAME_LENGTH]
    return get_cache_directory() / "facts" / f"{entry_name}.json"
