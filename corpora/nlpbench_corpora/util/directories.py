"""Resolves the data and cache directories from environment variables and platform defaults."""

import os
from pathlib import Path


def _resolve_directory(environment_variable: str, platformdirs_attribute: str) -> Path:
    import platformdirs  # lazy: a worker imports this module, and its environment may lack platformdirs

    default_directory = getattr(
        platformdirs.PlatformDirs("nlpbench", appauthor=False), platformdirs_attribute
    )
    return Path(os.environ.get(environment_variable) or default_directory).expanduser().resolve()


def get_data_directory() -> Path:
    return _resolve_directory("NLPBENCH_DATA", "user_data_path")


def get_cache_directory() -> Path:
    return _resolve_directory("NLPBENCH_CACHE", "user_cache_path")
