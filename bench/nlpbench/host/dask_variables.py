"""Finds the environment variables that Dask sets in its worker processes and in a nanny's parent."""

import os
import sys

_CONFIG_KEYS = ("distributed.nanny.pre-spawn-environ", "distributed.nanny.environ")
_NANNY_HASH_SEED = "6640"
_INTERNAL_VARIABLES = ("__DASK_PARENT_PID", "DASK_INTERNAL_INHERIT_CONFIG")


def find_dask_variables() -> set[str]:
    """Return the names that hold a value from Dask. A nanny keeps a value that the user has exported."""
    if "distributed" not in sys.modules:
        return set()
    import dask.config

    injected = [("PYTHONHASHSEED", _NANNY_HASH_SEED)]
    for key in _CONFIG_KEYS:
        injected += dask.config.get(key, {}).items()
    return {*_INTERNAL_VARIABLES, *(name for name, value in injected if os.environ.get(name) == str(value))}
